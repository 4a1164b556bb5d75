"""--invert for a judge: its flags stay as it raised them, and mean the opposite."""

from evalferry.evalport.model import ResultStream
from evalferry.evalport.result_map import with_metadata
from evalferry.options import FlagMeans
from evalferry.sources.agentlens import keys


def opposite(flag_means: object) -> FlagMeans:
    return "bad" if flag_means == "good" else "good"


def with_opposite_meaning(stream: ResultStream) -> ResultStream:
    return with_metadata(stream, {keys.FLAG_MEANS: opposite((stream.head.metadata or {}).get(keys.FLAG_MEANS))})
