"""The reader and the writer of each file suffix.

Functions are listed as ``"module:function"``, relative to ``pointmend.io.formats``, so that a
format's library is imported only when one of its files is used.
"""

import os
from collections.abc import Callable, Collection
from functools import cache
from pathlib import Path
from pkgutil import resolve_name

from pointmend.errors import InputError

# (path, ReadOptions) -> PointCloud
READERS = {
    ".pcd": "pcd:read_pcd",
    ".ply": "ply.reader:read_ply",
    **dict.fromkeys((".xyz", ".txt", ".csv", ".asc"), "text.reader:read_table"),
    ".pts": "text.reader:read_pts",
    ".npy": "npy:read_npy",
    ".npz": "npy:read_npz",
    **dict.fromkeys((".h5", ".hdf5"), "hdf5:read_hdf5"),
    ".bin": "lidar_bin:read_bin",
    **dict.fromkeys((".las", ".laz"), "las.reader:read_las"),
    ".e57": "e57:read_e57",
    ".ptx": "ptx:read_ptx",
    ".obj": "obj:read_obj",
    ".off": "off:read_off",
    ".stl": "stl:read_stl",
    ".glb": "gltf.reader:read_glb",
}
# (stream, PointCloud) -> warnings
WRITERS = {
    ".pcd": "pcd:write_pcd",
    ".ply": "ply.writer:write_ply",
    **dict.fromkeys((".xyz", ".txt"), "text.writer:write_xyz"),
    ".csv": "text.writer:write_csv",
    ".asc": "text.writer:write_asc",
    ".pts": "text.writer:write_pts",
    ".npy": "npy:write_npy",
    ".npz": "npy:write_npz",
    **dict.fromkeys((".h5", ".hdf5"), "hdf5:write_hdf5"),
    ".las": "las.writer:write_las",
    ".laz": "las.writer:write_laz",
}
# (path, with_attributes) -> Mesh
MESH_READERS = {
    ".obj": "obj:read_obj_mesh",
    ".off": "off:read_off_mesh",
    ".ply": "ply.reader:read_ply_mesh",
    ".stl": "stl:read_stl_mesh",
    ".glb": "gltf.reader:read_glb_mesh",
}
# (stream, Mesh, path) -> warnings
MESH_WRITERS = {
    ".obj": "obj:write_obj_mesh",
    ".off": "off:write_off_mesh",
    ".ply": "ply.writer:write_ply_mesh",
    ".stl": "stl:write_stl_mesh",
    ".glb": "gltf.writer:write_glb_mesh",
}
# (stream, meshes by name, path) -> warnings
SCENE_WRITERS = {".obj": "obj:write_obj_scene", ".glb": "gltf.writer:write_glb_scene"}
MESH_FORMATS = tuple(MESH_READERS)

_DOCUMENTATION_FILES = {
    f"{stem}.txt" for stem in ("readme", "license", "licence", "copying", "credits")
}


@cache
def load_function(name: str) -> Callable:
    """Import a reader or a writer.

    Args:
        name: A value of one of this module's tables.

    Returns:
        The function.
    """
    return resolve_name(f"pointmend.io.formats.{name}")


def is_point_file(name: str, formats: Collection[str] = READERS) -> bool:
    """Check whether a directory search should include a file.

    Args:
        name: File name.
        formats: Accepted suffixes, in lower case.

    Returns:
        True if the suffix is accepted and the file is not documentation, such as README.txt.
    """
    name = name.lower()
    suffix = os.path.splitext(name)[1]  # noqa: PTH122 (faster than Path in large directories)
    return suffix in formats and name not in _DOCUMENTATION_FILES


def check_format(path: Path, formats: Collection[str]) -> str:
    """Raise ``InputError`` unless a file has one of the accepted suffixes.

    Args:
        path: Path of the file, which need not exist.
        formats: Accepted suffixes, in lower case.

    Returns:
        The suffix in lower case.
    """
    suffix = path.suffix.lower()
    if suffix not in formats:
        raise InputError(f"{path}: unknown point format; use one of {', '.join(formats)}")
    return suffix
