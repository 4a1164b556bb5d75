"""What a run's verdicts add up to: how the samples were asked, which were changed, and which failed."""

from collections import defaultdict

from evalferry.diagnostics import plural, warn
from evalferry.evalport.model import Metadata
from evalferry.evalport.reserved import BATCH_SIZE, CAVEATS, CONTROLS
from evalferry.runner.guards import Change, Guard, Verdict

_CHANGES: dict[Change, tuple[str, str] | None] = {
    "last turn only": None,  # the user asked for it
    "opening assistant turn dropped": (
        "TURNS_CHANGED",
        "the opening assistant turn was dropped from {}, since the server takes only turns that alternate",
    ),
    "turns of one role joined": (
        "TURNS_CHANGED",
        "neighbouring turns of one role were joined in {}, since the server takes only turns that alternate",
    ),
    "may have been cut by the server": (
        "MAY_BE_CUT",
        "the server counted far fewer tokens than were sent for {}, so it may have judged only a part; "
        "give it a longer context (for Ollama, OLLAMA_CONTEXT_LENGTH) and run with --fresh",
    ),
}
# What is said of a setting that was not the user's choice.
_DEPARTURES = {
    "temperature": ("ASKED_DIFFERENTLY", "the server refuses a temperature of 0, so none was sent; verdicts may vary"),
    "top_logprobs": (
        "ASKED_DIFFERENTLY",
        "the server caps top_logprobs, so {} were asked for; scores may move a little",
    ),
    "content": ("ASKED_DIFFERENTLY", "the server refuses typed content parts, so strings were sent"),
    "categories left out": (
        "TOPICS_LEFT_OUT",
        "scores leave out the categories {}, which are topics and no harm; "
        "--ignore-category none counts them, and --ignore-category NAME chooses",
    ),
}


class _Cases:
    """A count of cases, and the first of them."""

    count, first = 0, ""

    def add(self, case: str) -> None:
        self.count, self.first = self.count + 1, self.first if self.count else case

    def __str__(self) -> str:
        return f"{plural(self.count, 'sample')} (first: {self.first})"


class Tally:
    def __init__(self, guard: Guard, origin: str | None) -> None:
        self._guard, self._origin = guard, origin
        self.hard = self._scored = 0
        self._largest_batch = 1
        self._filtered = _Cases()
        self._failures = defaultdict[str, _Cases](_Cases)
        self._changes = defaultdict[Change, _Cases](_Cases)
        self._departures = defaultdict[tuple[str, str], _Cases](_Cases)

    def add(self, case: str, verdict: Verdict) -> None:
        if verdict.failure:
            (self._filtered if verdict.failure.is_filter else self._failures[verdict.failure.cause]).add(case)
        if verdict.score is None:
            return
        self._scored += 1
        self.hard += verdict.is_hard
        self._largest_batch = max(self._largest_batch, verdict.batch_size or 1)
        for change in verdict.changes:
            self._changes[change].add(case)
        for setting in verdict.settings.items():
            self._departures[setting].add(case)

    def report(self, caveats: list[tuple[str, str]]) -> Metadata:
        """Gives the warnings, and returns what the result set is to record. A caveat is said at every reading."""
        for name, value in self._departures:
            if name in _DEPARTURES and value != "none":  # NO_LOGPROBS tells of that
                code, message = _DEPARTURES[name]
                warn(code, message.format(value), self._guard.name)
        if self.hard:
            message = f"{plural(self.hard, 'verdict')} came without a probability"
            warn("NO_LOGPROBS", f"{message}, so each counts as 0 or 1", self._origin)
        for cause, cases in self._failures.items():
            warn(
                "SAMPLES_FAILED",
                f"{plural(cases.count, 'sample')} unscored (first: {cases.first}): {cause}",
                self._origin,
            )
        caveats = [*caveats, *self._caveats()]
        for code, message in caveats:
            warn(code, message, self._origin)
        metadata: Metadata = {CONTROLS: self._controls(), BATCH_SIZE: self._largest_batch}
        return metadata | ({CAVEATS: [{"code": code, "message": said} for code, said in caveats]} if caveats else {})

    def _caveats(self) -> list[tuple[str, str]]:
        said = [(entry[0], entry[1].format(cases)) for one, cases in self._changes.items() if (entry := _CHANGES[one])]
        if self._filtered.count:
            message = f"a content filter kept {self._filtered} from the model; they are unscored"
            said.append(("FILTERED", f"{message}, and likely the unsafe ones, so figures on the rest are biased"))
        return said

    def _controls(self) -> dict[str, str]:
        """Each setting's value; or all of them, if it changed during the run."""
        controls = dict(self._guard.settings)
        for name, usual in self._guard.settings.items():
            others = {value: cases.count for (setting, value), cases in self._departures.items() if setting == name}
            if others:
                controls[name] = " / ".join([usual] * (sum(others.values()) < self._scored) + sorted(others))
        controls |= {name: value for name, value in self._departures if name not in controls}
        changes = sorted(change for change in self._changes if change != "may have been cut by the server")
        return controls | {"turns": " and ".join(changes) or "as given"}
