"""Writes docs/codes.md from the table of codes. `make codes` runs it."""

from pathlib import Path

from evalferry.codes import CODES

PAGE = Path(__file__).parents[2] / "docs/codes.md"
HEAD = """\
# Codes

<!-- Made from src/evalferry/codes.py by `make codes`. Edit that table, not this page. -->

Each warning and error has a code, such as `[NO_EFFECT]`. A code keeps its name from release to release, so a program
can rely on it; a message's wording may change. [Files and errors](files.md#messages-and-exit-status) says how they are
printed.

| Code | Meaning | What to do |
|---|---|---|
"""


def page():
    return HEAD + "".join(f"| `{name}` | {code.meaning} | {code.remedy} |\n" for name, code in sorted(CODES.items()))


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
