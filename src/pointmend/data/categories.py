"""ShapeNet's category names, synset ids and label orders."""

from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from pointmend.errors import InputError, MissingDataError

SYNSETS = {
    "airplane": "02691156",
    "bag": "02773838",
    "bed": "02818832",
    "bench": "02828884",
    "bookshelf": "02871439",
    "bus": "02924116",
    "cabinet": "02933112",
    "cap": "02954340",
    "car": "02958343",
    "chair": "03001627",
    "earphone": "03261776",
    "guitar": "03467517",
    "knife": "03624134",
    "lamp": "03636649",
    "laptop": "03642806",
    "motorbike": "03790512",
    "mug": "03797390",
    "pistol": "03948459",
    "rocket": "04099429",
    "skateboard": "04225987",
    "sofa": "04256520",
    "table": "04379243",
    "vessel": "04530566",
}
PCN_KNOWN = ("airplane", "cabinet", "car", "chair", "lamp", "sofa", "table", "vessel")
PCN_NOVEL = ("bed", "bench", "bookshelf", "bus", "guitar", "motorbike", "pistol", "skateboard")
MVP_LABELS = (*PCN_KNOWN, *PCN_NOVEL)
_NOT_IN_SHAPENET_PART = ("bed", "bench", "bookshelf", "bus", "cabinet", "sofa", "vessel")
SHAPENET_PART_LABELS = tuple(name for name in SYNSETS if name not in _NOT_IN_SHAPENET_PART)
_NAMES_BY_ALIAS = {synset: name for name, synset in SYNSETS.items()} | {"watercraft": "vessel"}


def get_category_name(name_or_id: str) -> str:
    """Return the standard name of a category.

    Args:
        name_or_id: A synset id, such as ``"03001627"``, or a name.

    Returns:
        The name, such as ``"chair"``. An unknown value is returned unchanged.
    """
    return _NAMES_BY_ALIAS.get(name_or_id.lower(), name_or_id)


def decode_labels(labels: np.ndarray, names: Sequence[str], path: Path) -> list[str]:
    """Convert integer labels to category names.

    Args:
        labels: Indices into ``names``, ``(S,)``.
        names: Category names in label order.
        path: The file that holds the labels, for the error message.

    Returns:
        ``S`` category names.
    """
    is_valid = np.isin(labels, range(len(names)))
    if not is_valid.all():
        raise InputError(
            f"{path}: labels must be integers from 0 to {len(names) - 1}, "
            f"got {labels[~is_valid][0]}"
        )
    return [names[int(label)] for label in labels]


def resolve_categories(
    requested: str | Sequence[str] | None, available: Collection[str]
) -> list[str]:
    """Match the categories that a user requested against those of a dataset.

    Args:
        requested: One or more names or synset ids, in any case. None selects all.
        available: The dataset's category names.

    Returns:
        The selected names, in the order of ``available``.

    Raises:
        MissingDataError: If a requested category is not available.
    """
    if requested is None:
        return list(available)
    if isinstance(requested, str | int):
        requested = [requested]
    selected = set()
    for category in requested:
        if not isinstance(category, str):
            raise InputError(
                f"categories: {category!r} was parsed as a number; give a name, or quote the id"
            )
        requested_name = get_category_name(category).lower()
        matches = [name for name in available if name.lower() == requested_name]
        if not matches:
            raise MissingDataError(f"categories: {category!r} is not one of {', '.join(available)}")
        selected.update(matches)
    return [name for name in available if name in selected]
