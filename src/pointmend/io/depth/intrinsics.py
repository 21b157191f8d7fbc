"""Reading a camera from a file or from numbers, and selecting one among a file's cameras."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pointmend.errors import InputError
from pointmend.io.depth.camera_fields import (
    CameraFields,
    complete_camera,
    convert_values,
    find_intrinsics,
    has_numbers,
    normalize_key,
)
from pointmend.io.depth.camera_files import parse_camera_file, split_numbers
from pointmend.structures import Camera
from pointmend.utils.files import wrap_read_errors

CameraSource = Camera | str | os.PathLike[str] | Sequence[float] | np.ndarray

_MAX_NESTING_DEPTH = 4
_DEPTH_AFFIX = re.compile("^depth(?:camera)?|depth$")
_COLOR_AFFIX = re.compile("^(?:colou?r|rgb)(?:camera)?|(?:colou?r|rgb)$")
_OTHER_PARAMETERS = re.compile("extrinsic|pose|transform|distort")  # may hold a matrix or a k
_FRAME_PATH_KEYS = ("depthfilepath", "depthpath")


def read_camera(source: CameraSource, image: Path | None = None) -> Camera:
    """Read camera intrinsics.

    Args:
        source: A JSON, YAML, XML or text file, a ``Camera``, or fx, fy, cx and cy as numbers or as
            one string.
        image: The depth image. Its name selects the entry of a file that has one per frame.

    Returns:
        The intrinsics, with the image size, the depth unit and the distortion that the source has.

    Raises:
        InputError: The source is missing or is not a valid pinhole camera.
    """
    parsed: Any = (split_numbers(source) or source) if isinstance(source, str) else source
    if isinstance(parsed, str | os.PathLike):
        path = Path(parsed)
        with wrap_read_errors(path, TypeError):  # float() of null, a list or an object
            return _validate_camera(_select_camera(parse_camera_file(path), image))
    try:
        return _validate_camera(parsed if isinstance(parsed, Camera) else convert_values(parsed))
    except (TypeError, ValueError) as error:
        raise InputError(f"the camera: {error}") from error


def find_camera_file(image: Path) -> Path:
    """Find the intrinsics of a depth image for which the user named none.

    Args:
        image: Path of the depth image.

    Returns:
        The ``camera.json`` beside it, or else BOP's ``scene_camera.json`` one directory up.
    """
    directory = image.absolute().parent
    for path in (directory / "camera.json", directory.parent / "scene_camera.json"):
        if path.is_file():
            return path
    raise InputError(
        f"{image}: a depth image needs its camera, and its directory has no camera.json; "
        "add --camera FILE or --camera FX,FY,CX,CY"
    )


def _select_camera(content: Any, image: Path | None) -> Camera:
    """Select the camera of a depth image from the parsed content of a file."""
    if isinstance(content, list) and has_numbers(content):
        return convert_values(content)
    is_bop_scene = isinstance(content, dict) and content and all(map(str.isdecimal, content))
    if is_bop_scene and image and image.stem.isdecimal():
        frame_index = int(image.stem)
        content = {int(key): entry for key, entry in content.items()}.get(frame_index)
        if content is None:
            raise ValueError(f"has no entry for image {frame_index}")
    entries = list(_find_cameras(content, {}, (), image))
    if not entries:
        raise ValueError("lacks fx, fy, cx and cy, and has no intrinsic_matrix or cam_K")
    depth_entries = [(keys, camera) for keys, camera in entries if "depth" in "".join(keys)]
    keys_by_camera = {camera: keys for keys, camera in depth_entries or entries}
    if len(keys_by_camera) > 1:
        if is_bop_scene:
            raise ValueError("has several cameras; name the depth image by its number, as BOP does")
        first, second, *_ = (".".join(keys) for keys in keys_by_camera.values())
        raise ValueError(
            f"has several cameras, such as {first} and {second}; keep only the depth image's"
        )
    return next(iter(keys_by_camera))


def _find_cameras(
    node: Any, outer_fields: CameraFields, keys: tuple[str, ...], image: Path | None
) -> Iterator[tuple[tuple[str, ...], Camera]]:
    """Yield each camera below ``node``, with its ``keys``. It inherits the ``outer_fields``."""
    if len(keys) > _MAX_NESTING_DEPTH or not isinstance(node, dict | list) or has_numbers(node):
        return
    items = node.items() if isinstance(node, dict) else enumerate(node)
    fields = {normalize_key(key): value for key, value in items}
    frame_path = next((str(fields[key]) for key in _FRAME_PATH_KEYS if key in fields), None)
    if keys and image and frame_path and Path(frame_path).stem != image.stem:
        return  # another frame of Nerfstudio's transforms.json
    # One dictionary may have both fx_depth and fx_color, and a depth_width beside a plain fx.
    for affix in (_DEPTH_AFFIX, None, _COLOR_AFFIX):
        selected = _strip_affix(fields, affix) if affix else fields
        camera = find_intrinsics(selected)
        if camera:
            yield keys, complete_camera(camera, {**outer_fields, **fields, **selected})
            return
    inherited_fields = {**outer_fields, **fields} if isinstance(node, dict) else outer_fields
    for key, child in fields.items():
        if _OTHER_PARAMETERS.search(key):
            continue
        child_fields = inherited_fields
        if _DEPTH_AFFIX.search(key):
            child_fields = {**inherited_fields, **_strip_affix(fields, _DEPTH_AFFIX)}
        yield from _find_cameras(child, child_fields, (*keys, key), image)


def _strip_affix(fields: CameraFields, affix: re.Pattern[str]) -> dict[str, Any]:
    """Return the fields whose keys have ``affix``, under their keys without it."""
    return {affix.sub("", key): value for key, value in fields.items() if affix.search(key)}


def _validate_camera(camera: Camera) -> Camera:
    """Return ``camera`` if its intrinsics are finite and its focal lengths positive."""
    if not (np.isfinite(camera[:4]).all() and camera.fx > 0 and camera.fy > 0):
        raise ValueError(f"fx and fy must be positive, and cx and cy finite, got {camera[:4]}")
    return camera
