"""The CSV that `table` writes by column, against Python's csv module."""

import io
import random
from typing import NamedTuple

import pytest

from evalferry.render.tidy import WRITERS, csv_text


class Row(NamedTuple):
    text: str | None
    number: float | None
    count: int | None
    flag: bool | None


PIECES = [*"ab é=+-@,\"'\r\n\t\0\xa0\u2028\uff1d\uff0b\uff0d\uff20", "null"]
EDGES = [0.0, -0.0, 1.0, 1e-4, 9.9e-5, 1e-5, 10.00001, 1e15, 1e16, 1e17, 1e21, 1e22, 5e-324, 1.7976931348623157e308]


@pytest.mark.parametrize("size", [1, 2, 3, 50])
def test_columns_are_written_as_the_csv_module_writes_rows(size):
    draw = random.Random(size)

    def row():
        text = "".join(draw.choices(PIECES, k=draw.randrange(4)))
        number = draw.choice([draw.choice(EDGES), draw.uniform(-1, 1) * 10 ** draw.randint(-25, 25), draw.random()])
        cells = text, number, draw.randint(-2, 2), draw.random() < 0.5
        return Row(*(None if draw.random() < 0.05 else cell for cell in cells))

    batches, file = [[row() for _ in range(size)] for _ in range(500)], io.BytesIO()
    WRITERS[".csv"](Row, (dict(zip(Row._fields, zip(*rows, strict=True), strict=True)) for rows in batches), file)
    assert file.getvalue().decode("utf-8-sig") == csv_text([Row._fields, *(one for rows in batches for one in rows)])
