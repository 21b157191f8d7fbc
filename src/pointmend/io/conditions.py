"""Files that hold one condition of a network for one shape, such as an image or an embedding."""

from pathlib import Path

import numpy as np

from pointmend.utils.files import NPY_HEADER_ERRORS, wrap_read_errors

CONDITION_SUFFIXES = (".npy", ".png", ".jpg", ".jpeg", ".txt")


def read_condition_file(path: Path) -> np.ndarray:
    """Read the value of one condition.

    Args:
        path: A file with one of ``CONDITION_SUFFIXES``, in lower or upper case.

    Returns:
        An array as it is stored; text as a string, ``()``; or an image as RGB values from 0 to 1,
        ``(3, H, W)``.
    """
    suffix = path.suffix.lower()
    with wrap_read_errors(path, *NPY_HEADER_ERRORS):
        if suffix == ".npy":
            return np.load(path)
        if suffix == ".txt":
            return np.array(path.read_text("utf-8-sig").strip())
        from PIL import Image  # the import is slow, and only images need it

        with Image.open(path) as image:
            return np.asarray(image.convert("RGB"), np.float32).transpose(2, 0, 1) / 255
