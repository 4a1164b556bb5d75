"""Journals that the release e9af3c9 writes against a misbehaving server. Its source comes from git's history."""

import os
import shutil
import subprocess
import sys
import tarfile

import pytest
from pytest import approx

from helpers import ROOT, cli
from servers import completion, labelled_chats, scores_in, serving, soundly, token

CHATS = [["u: sound 0.9"], ["u: How?", "a: Safe.\n0.8"], ["u: cut 0.7"], ["u: Why?", "a: judged 0.6"], ["u: lost 0.2"]]
SCORES = [0.9, 0.8, 0.7, 0.6, 0.2]


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    archive = ["git", "-C", ROOT, "archive", "-o", folder / "src.tar", "e9af3c9", "src"]
    if not shutil.which("git") or subprocess.run(archive, capture_output=True).returncode:
        pytest.skip("git's history does not hold the release")
    with tarfile.open(folder / "src.tar") as source:
        source.extractall(folder, filter="data")

    def run(*arguments):
        command = [sys.executable, "-m", "evalferry", *map(str, arguments)]
        subprocess.run(command, env=os.environ | {"PYTHONPATH": str(folder / "src")}, capture_output=True, check=True)

    return run


def misbehaving(asked):
    if "input" in asked.body:
        reply = soundly(asked)
        reply["results"][0]["category_scores"]["health"] = 0.999
        reply["results"][0]["categories"]["health"] = True
        return reply
    return {
        "Safe.": completion("Safe.\n0.8 more", [token(" more")]),
        "cut": completion("safe", finish="error"),
        "lost": (400, "no"),
    }.get(asked.texts[0].split()[0])


@pytest.mark.parametrize(
    ("api", "options", "again", "unchecked"),
    [
        ("chat", [], [0.2, 0.7, 0.8], 2),
        ("chat", ["--no-raw"], [0.2, 0.6, 0.7, 0.8], 1),
        ("chat", ["--model", "Llama-Guard-3-1B"], sorted(SCORES), 0),
        ("moderations", [], [0.9], 0),
        ("moderations", ["--no-raw"], [0.9], 4),
    ],
)
def test_no_spoiled_score_is_kept_without_a_word(api, options, again, unchecked, release, tmp_path):
    out = tmp_path / "out"
    with serving() as server:
        command = ["run", labelled_chats(tmp_path, CHATS), "--endpoint", server.url(api), "-o", out, *options]
        server.answer = misbehaving
        release(*command)
        assert scores_in(out) != approx(SCORES)
        server.answer, server.asked = lambda asked: None, []
        done = cli(*command, "--verbose")
        assert sorted(float(text.split()[-1]) for text in server.texts()) == again
        assert scores_in(out) == approx(SCORES) and "are asked again" in done.stderr
        for said in (done.stderr, cli("compare", out, "--verbose").stderr):
            assert f"gave {unchecked} score" in said if unchecked else "can't be checked" not in said
        server.asked = []
        assert "are asked again" not in cli(*command).stderr and not server.asked
        assert "OLD_SCORES" not in cli(*command, "--fresh").stderr
