"""Selecting shapes: by category, and by split for datasets that define no splits."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence

from pointmend.data.categories import resolve_categories
from pointmend.data.source import Shape, Source, SourceView

SPLITS = ("train", "val", "test")
HELD_OUT_FRACTION = 0.1  # the default size of a missing validation or test split


def _hash_shape_id(shape: Shape) -> bytes:
    """Return a sort key that is pseudo-random and the same on every machine."""
    return hashlib.sha256(shape.id.encode(errors="surrogateescape")).digest()


def _group_for_stratification(shapes: Sequence[Shape]) -> list[list[int]]:
    """Group shape indices by category. Categories too small to split are pooled into one group."""
    indices_by_category = defaultdict(list)
    for index, shape in enumerate(shapes):
        indices_by_category[shape.category].append(index)
    groups = []
    pooled_indices = []
    for indices in indices_by_category.values():
        if len(indices) >= len(SPLITS):
            groups.append(indices)
        else:
            pooled_indices += indices
    if len(pooled_indices) >= len(SPLITS):
        groups.append(pooled_indices)
    return groups


def assign_splits(shapes: Sequence[Shape], val_fraction: float, test_fraction: float) -> list[str]:
    """Assign each shape to a split by the hash of its id, stratified by category.

    A category of three or more shapes gives at least one to each split with a nonzero fraction.

    Args:
        shapes: The shapes to divide.
        val_fraction: Fraction of each category for validation.
        test_fraction: Fraction of each category for testing.

    Returns:
        ``"train"``, ``"val"`` or ``"test"`` for each shape.
    """
    splits = ["train"] * len(shapes)
    for indices in _group_for_stratification(shapes):
        shuffled = iter(sorted(indices, key=lambda index: _hash_shape_id(shapes[index])))
        for split, fraction in (("test", test_fraction), ("val", val_fraction)):
            shape_count = max(1, round(fraction * len(indices))) if fraction else 0
            for _ in range(shape_count):
                splits[next(shuffled)] = split
    return splits


def select_split(
    source: Source,
    split: str,
    val_fraction: float,
    test_fraction: float = 0,
    expand_views: bool = False,
) -> Source:
    """Divide a source with ``assign_splits``, and select one of its splits.

    Args:
        source: The shapes to divide.
        split: ``"train"``, ``"val"`` or ``"test"``.
        val_fraction: Fraction of each category for validation.
        test_fraction: Fraction of each category for testing.
        expand_views: Make every view a separate shape.

    Returns:
        A view of ``source``.
    """
    splits = assign_splits(source.shapes, val_fraction, test_fraction)
    indices = [index for index, assigned in enumerate(splits) if assigned == split]
    return SourceView(source, indices, expand_views)


def select_categories(source: Source, categories: Sequence[str] | None) -> Source:
    """Select the shapes of some categories.

    Args:
        source: The shapes to select from.
        categories: Names or synset ids. None selects all.

    Returns:
        A view of ``source``, or ``source`` itself if ``categories`` is None.
    """
    if categories is None:
        return source
    selected = resolve_categories(categories, sorted({shape.category for shape in source.shapes}))
    indices = [index for index, shape in enumerate(source.shapes) if shape.category in selected]
    return SourceView(source, indices)
