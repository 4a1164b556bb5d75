"""A long list that stays on disk is read as the standard parser reads it."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalferry.files import jsonscan

# Texts and nested objects that look like the start of an item.
TEXTS = st.sampled_from(['{"id"', '},{"id":1}', "é\U0001f600", "]}", "\\", ""])
VALUES = st.recursive(
    TEXTS | st.integers(),
    lambda inner: st.lists(inner, max_size=3) | st.fixed_dictionaries({"id": inner}),
    max_leaves=4,
)


@settings(max_examples=150)
@given(st.lists(VALUES, min_size=1, max_size=40), st.sampled_from([None, 1]), st.integers(8, 200))
def test_the_stretches_hold_every_item_once(tmp_path_factory, items, indent, block):
    path = tmp_path_factory.getbasetemp() / "scanned.json"
    document = {"before": "é", "results": items, "after": [1]}
    path.write_text(json.dumps(document, indent=indent, ensure_ascii=False), encoding="utf-8")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jsonscan, "BLOCK_BYTES", block)
        fields = jsonscan.scan_object(path, ["results"])
    read = []
    for position, stretch in fields["results"].texts():
        assert position == len(read)
        read += json.loads(stretch.text)
    assert fields | {"results": read} == document and len(fields["results"]) == len(items)


@pytest.mark.parametrize(
    "text",
    [
        '{"results": [{"id": 1}, {"id": 2}',
        '{"results": [{"id": 1} {"id": 2}]}',
        '{"results": [{"id": 1},, {"id": 2}]}',
        '{"results": [{"id": 1}, {"id": 2},]}',
        '{"results": [{"id": 1}]} {}',
        '{"results": {"id": 1}}',
    ],
)
def test_a_damaged_file_is_left_to_the_parser_that_explains(tmp_path, text):
    (tmp_path / "a.json").write_text(text)
    assert jsonscan.scan_object(tmp_path / "a.json", ["results"]) is None
