"""Text that is safe on a terminal, and numbers as every format shows them."""

import io
import re
import textwrap
from collections.abc import Sequence

WIDTH = 80
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Control characters are spelled out, so that data cannot move the cursor, recolour or reorder a line."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def grid(header: Sequence[str], rows: Sequence[Sequence[str | Sequence[str]]], text_columns: int = 1) -> str:
    """A table within `WIDTH` columns. Only the leading text columns fold; a cell may be a sequence of lines."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, padding=(0, 1))
    for index, title in enumerate(header):
        is_text = index < text_columns
        table.add_column(
            Text(printable(title)), justify="left" if is_text else "right", no_wrap=not is_text, overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text("\n".join(map(printable, [cell] if isinstance(cell, str) else cell))) for cell in row))
    buffer = io.StringIO()
    Console(file=buffer, width=WIDTH, color_system=None, force_jupyter=False, legacy_windows=False).print(table)
    return "\n".join(line.rstrip() for line in buffer.getvalue().splitlines())


def number(value: float | None, digits: int = 3) -> str:
    """Never rounds to exactly 0 or 1 a rate that is neither."""
    if value is None:
        return "n/a"
    while digits < 6 and value not in (0, 1) and abs(round(value, digits)) in (0, 1):
        digits += 1
    return f"{value:.{digits}f}"


def wrapped(text: str) -> str:
    return textwrap.fill(printable(text), WIDTH, subsequent_indent="  ", break_on_hyphens=False)
