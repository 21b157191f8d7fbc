"""Selecting categories by name or synset id."""

import pytest

from pointmend.errors import InputError
from tests.data.helpers import build_small_data


def test_categories_accept_name_in_any_case_and_quoted_id():
    data = build_small_data(categories=["Lamp", "03001627"])
    assert data.dataset("val").categories == ["chair", "lamp"]


@pytest.mark.parametrize(
    ("category", "message"),
    [(0o3001627, "quote the id"), ("stool", "'stool' is not one of airplane")],
)
def test_unquoted_id_or_unknown_category_raises(category, message):
    with pytest.raises(InputError, match=message):
        build_small_data(categories=[category])
