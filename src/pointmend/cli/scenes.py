"""The arguments of ``pointmend complete`` for depth images and scenes."""

import argparse
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from pointmend.errors import InputError

if TYPE_CHECKING:
    from pointmend.inference.scene import Labels, Segmentation
    from pointmend.structures import PointCloud

# Options that name a file for each scan, with their help texts.
_PER_SCAN_OPTIONS = {
    "color": "a color image that is aligned with the depth image",
    "mask": "an image with a label for each object, or an NPY file with one for each point",
    "boxes": "the objects' boxes, as JSON or as a KITTI label file",
}
_ANNOTATION_OPTIONS = ("mask", "boxes", "labels")
_DEPTH_IMAGE_OPTIONS = ("camera", "color", "depth_units")


def add_scene_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options for depth images and scenes.

    Args:
        parser: The parser of ``pointmend complete``.
    """
    group = parser.add_argument_group(
        "scenes", "A scan that shows objects on a floor, a table or a road is treated as a scene."
    )
    override = group.add_mutually_exclusive_group()
    override.add_argument("--scene", action="store_true", help="always treat the scan as a scene")
    override.add_argument("--object", action="store_true", help="always treat it as one object")
    group.add_argument(
        "--camera",
        metavar="FILE",
        help="a depth image's intrinsics: a JSON or text file, or FX,FY,CX,CY "
        "(default: the camera.json beside it)",
    )
    group.add_argument(
        "--depth-units",
        type=float,
        metavar="N",
        help="a depth image's units per meter, such as 1000 (default: the camera's)",
    )
    for name, description in _PER_SCAN_OPTIONS.items():
        help_text = f"{description}; or a directory of such files, named like the scans"
        group.add_argument(f"--{name}", type=Path, metavar="FILE", help=help_text)
    group.add_argument(
        "--labels",
        metavar="NAME",
        help="the attribute that holds the object labels, or none "
        "(default: instance, object or label, if a scene has one)",
    )


def check_scene_arguments(options: argparse.Namespace, scan_count: int) -> None:
    """Reject combinations of options that contradict each other.

    Args:
        options: The parsed arguments.
        scan_count: The number of input scans.

    Raises:
        InputError: If two options conflict, or one file is given for several scans.
    """
    annotation_flags = _list_given_flags(options, _ANNOTATION_OPTIONS)
    if len(annotation_flags) > 1:
        first, second, *_ = annotation_flags
        raise InputError(f"{first} and {second} both define the objects; give only one of them")
    scene_flags = _list_given_flags(options, ["scene"]) + annotation_flags
    object_flags = _list_single_object_flags(options)
    if scene_flags and object_flags:
        raise InputError(
            f"{object_flags[0]} is for one object, and cannot be combined with {scene_flags[0]}"
        )
    for name in _PER_SCAN_OPTIONS:
        path = getattr(options, name)
        if scan_count > 1 and path and not path.is_dir():
            raise InputError(f"{path}: for several scans, --{name} must be a directory")


def list_auxiliary_inputs(options: argparse.Namespace) -> list[Path]:
    """List the input files other than the scans, which no output may replace.

    Args:
        options: The parsed arguments.

    Returns:
        The camera, color, mask and box files. A directory stands for all of its entries.
    """
    files: list[Path] = []
    for name in ("camera", *_PER_SCAN_OPTIONS):
        if getattr(options, name):
            path = Path(getattr(options, name))
            files += path.iterdir() if path.is_dir() else [path]
    return files


def has_scene_flags(options: argparse.Namespace) -> bool:
    """Test for an option that declares the input to be a scene or a depth image.

    Args:
        options: The parsed arguments.

    Returns:
        True if one is given.
    """
    return bool(_list_given_flags(options, ("scene", *_ANNOTATION_OPTIONS, *_DEPTH_IMAGE_OPTIONS)))


def read_scan(scan_path: Path, options: argparse.Namespace) -> "PointCloud":
    """Read a scan as a depth image or as a point file.

    Args:
        scan_path: The scan.
        options: The parsed arguments.

    Returns:
        The cloud. That of a depth image has the attributes from ``--color`` and ``--mask``.
    """
    from pointmend import io

    if _is_depth_image(scan_path, options):
        color_path = _find_matching_file(options.color, scan_path)
        mask_path = _find_matching_file(options.mask, scan_path)
        return io.read_depth(scan_path, options.camera, color_path, mask_path, options.depth_units)
    depth_flags = _list_given_flags(options, _DEPTH_IMAGE_OPTIONS)
    if depth_flags:
        raise InputError(f"{scan_path}: {depth_flags[0]} is for depth images, but this is a cloud")
    return io.read_cloud(scan_path, options.columns)


def segment_scan(
    scan_path: Path, cloud: "PointCloud", options: argparse.Namespace
) -> "Segmentation | None":
    """Call ``segment`` or ``find_scene``, as the options request.

    Args:
        scan_path: The file that ``cloud`` was read from.
        cloud: The result of ``read_scan``.
        options: The parsed arguments.

    Returns:
        The segmentation, or None if the scan is to be completed as one object.
    """
    from pointmend import inference, io

    if options.object or options.frame == "canonical":
        return None
    boxes_path = _find_matching_file(options.boxes, scan_path)
    boxes = io.read_boxes(boxes_path) if boxes_path else None
    labels = _get_labels_argument(scan_path, options)
    try:
        if options.scene or _list_given_flags(options, _ANNOTATION_OPTIONS):
            return inference.segment(cloud, options.up, labels, boxes)
        segmentation = inference.find_scene(cloud, options.up, labels)
    except InputError as error:
        raise InputError(f"{scan_path}: {error}") from error
    object_flags = _list_single_object_flags(options)
    if segmentation and object_flags:
        raise InputError(
            f"{scan_path}: is a scene, and {object_flags[0]} is for one object; "
            "add --object to treat it as one"
        )
    return segmentation


def _get_labels_argument(scan_path: Path, options: argparse.Namespace) -> "Labels":
    """Convert ``--mask`` and ``--labels`` to the ``labels`` argument of ``segment``."""
    import numpy as np

    from pointmend.utils.files import NPY_HEADER_ERRORS, wrap_read_errors

    mask_path = _find_matching_file(options.mask, scan_path)
    if mask_path is None:
        return {None: "auto", "none": None}.get(options.labels, options.labels)
    if _is_depth_image(scan_path, options):
        return "label"  # the attribute in which read_depth stored the mask
    if mask_path.suffix.lower() != ".npy":
        raise InputError(f"{mask_path}: --mask for a cloud must be an NPY file of point labels")
    with wrap_read_errors(mask_path, *NPY_HEADER_ERRORS):
        return np.load(mask_path)


def _list_given_flags(options: argparse.Namespace, names: Iterable[str]) -> list[str]:
    """Return the flags, such as ``--depth-units``, of those options in ``names`` that are set."""
    return [
        "--" + name.replace("_", "-")
        for name in names
        if getattr(options, name) not in (None, False, "none")
    ]


def _list_single_object_flags(options: argparse.Namespace) -> list[str]:
    """Return the given flags that do not apply to a scene."""
    flags = _list_given_flags(options, ("object", "points", "network_only"))
    if options.frame == "canonical":
        flags.append("--frame canonical")
    return flags


def _find_matching_file(path: Path | None, scan_path: Path) -> Path | None:
    """Return ``path``, or if it is a directory, its one file with the stem of ``scan_path``."""
    if path is None or not path.is_dir():
        return path
    matches = [file for file in path.iterdir() if file.stem == scan_path.stem]
    if len(matches) != 1:
        raise InputError(f"{path}: expected one file named {scan_path.stem}, got {len(matches)}")
    return matches[0]


def _is_depth_image(scan_path: Path, options: argparse.Namespace) -> bool:
    """Test for an image format, or for an NPY file that comes with ``--camera``."""
    from pointmend.io import DEPTH_FORMATS

    suffix = scan_path.suffix.lower()
    return suffix in DEPTH_FORMATS or (suffix == ".npy" and options.camera is not None)
