import dataclasses

from hypothesis import given
from hypothesis import strategies as st

from trainers.data.cells import ABSENT, Row, cell
from trainers.data.examples import TableExample
from trainers.data.tables.packing import packed, packed_by_name

CELLS = st.just(ABSENT) | st.one_of(st.text(), st.floats(), st.none(), st.lists(st.text(), max_size=2)).map(cell)


@given(st.lists(st.lists(CELLS, max_size=4), max_size=5))
def test_cells_keep_their_text_and_their_type(rows):
    for before, (_, after) in zip(rows, packed(Row(1, cells) for cells in rows), strict=True):
        assert [(each, type(each)) for each in after] == [(each, type(each)) for each in before]
        assert (after[-1:], [after[at] for at in range(len(after))]) == (before[-1:], before)


def test_named_cells_are_the_mapping_that_they_stand_for_in_any_block():
    rows = [{"a": str(at), "b": None if at % 3 else ""} for at in range(3000)]
    found = list(packed_by_name((row.values() for row in rows), ["a", "b"]))
    assert found == rows
    example = TableExample(found[2999], "x")
    assert (example.inputs, dataclasses.asdict(example)["cells"]) == (("2999", None), rows[2999])
