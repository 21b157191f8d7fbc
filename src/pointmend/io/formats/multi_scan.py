"""Merging the registered scans of a terrestrial scanner, as E57 and PTX files contain them."""

import numpy as np

from pointmend.io.attributes import Fields, make_unique_name
from pointmend.structures.cloud import PointCloud, convert_colors

POINTS_PER_BLOCK = 100_000


def concatenate_blocks(blocks: list[Fields]) -> Fields:
    """Concatenate blocks of rows.

    Args:
        blocks: At least one block, all with the same fields. They are emptied, to limit memory.

    Returns:
        Each field, ``(N, ...)``.
    """
    return {name: np.concatenate([block.pop(name) for block in blocks]) for name in list(blocks[0])}


def merge_scans(scans: list[PointCloud]) -> PointCloud:
    """Merge scans that are in a common frame.

    Args:
        scans: Any count of scans. They are modified, to limit memory.

    Returns:
        One cloud with z up. With several scans, the attribute ``scan`` indexes them from 0, an
        attribute is zero in scans that lack it, and the viewpoint is set only if all share it.
    """
    if not scans:
        return PointCloud(np.empty((0, 3)), up="z")
    if len(scans) == 1:
        scans[0].up = "z"
        return scans[0]

    colored_scans = [scan for scan in scans if "color" in scan.attributes]
    if len({scan.attributes["color"].dtype for scan in colored_scans}) > 1:
        for scan in colored_scans:
            scan.attributes["color"] = convert_colors(scan.attributes["color"], np.uint16)
    layouts = {
        name: (values.shape[1:], values.dtype)
        for scan in scans
        for name, values in scan.attributes.items()
    }
    attributes = {
        name: np.concatenate(
            [scan.attributes.pop(name, np.zeros((len(scan), *shape), dtype)) for scan in scans]
        )
        for name, (shape, dtype) in layouts.items()
    }
    index_dtype = np.promote_types(np.min_scalar_type(len(scans)), np.uint16)
    scan_indices = np.arange(len(scans), dtype=index_dtype).repeat([len(scan) for scan in scans])
    attributes[make_unique_name("scan", attributes)] = scan_indices

    viewpoints = {None if scan.viewpoint is None else tuple(scan.viewpoint) for scan in scans}
    viewpoint = scans[0].viewpoint if len(viewpoints) == 1 else None
    points = np.concatenate([scan.points for scan in scans])
    return PointCloud(points, attributes, up="z", viewpoint=viewpoint)
