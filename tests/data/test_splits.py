"""Assigning shapes to splits by the hash of their ids."""

from hypothesis import given
from hypothesis import strategies as st

from pointmend.data import Shape
from pointmend.data.splits import assign_splits


@given(st.lists(st.integers(1, 40), min_size=1, max_size=4))
def test_assign_splits_is_stratified_and_independent_of_order(category_sizes):
    shapes = [
        Shape(str(category), f"{category}-{index}")
        for category, size in enumerate(category_sizes)
        for index in range(size)
    ]
    splits = assign_splits(shapes, 0.1, 0.1)
    assert assign_splits(shapes[::-1], 0.1, 0.1) == splits[::-1]
    assert set(splits) == ({"train", "val", "test"} if len(shapes) >= 3 else {"train"})
    assert splits.count("train") >= 0.8 * len(shapes) - 2 * len(category_sizes)
