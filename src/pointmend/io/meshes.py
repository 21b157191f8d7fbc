"""Reading and writing triangle meshes in any format."""

import os
from collections.abc import Mapping
from pathlib import Path

from numpy.typing import ArrayLike

from pointmend.errors import InputError
from pointmend.io.coordinates import convert_to_array, convert_to_float
from pointmend.io.formats.ply.reader import has_ply_faces
from pointmend.io.registry import (
    MESH_FORMATS,
    MESH_READERS,
    MESH_WRITERS,
    SCENE_WRITERS,
    check_format,
    load_function,
)
from pointmend.structures.appearance import Appearance
from pointmend.structures.mesh import Mesh, merge_labeled_meshes
from pointmend.utils.files import atomic_path, wrap_read_errors


def read_mesh(path: str | os.PathLike[str], with_attributes: bool = True) -> Mesh:
    """Read all parts of a mesh file as one triangle mesh.

    Args:
        path: File with one of the suffixes in ``MESH_FORMATS``.
        with_attributes: Whether to read vertex attributes and the appearance, for which material
            and image files in the mesh's directory are opened.

    Returns:
        A mesh, which unpacks to the vertices, ``(V, 3)``, and the faces, ``(F, 3)``. F is 0 for a
        file without faces.

    Raises:
        InputError: The file is missing or corrupt. The message names it.
    """
    path = Path(path)
    suffix = check_format(path, MESH_FORMATS)
    with wrap_read_errors(path):
        mesh = load_function(MESH_READERS[suffix])(path, with_attributes)
    return mesh.with_appearance(mesh.appearance or Appearance())


def read_mesh_with_faces(path: Path) -> Mesh | None:
    """Read a file as a mesh, unless it is a cloud.

    Args:
        path: A file of any format.

    Returns:
        The result of ``read_mesh``, or None if the file has no faces.
    """
    suffix = path.suffix.lower()
    with wrap_read_errors(path):
        if suffix not in MESH_FORMATS or (suffix == ".ply" and not has_ply_faces(path)):
            return None
    mesh = read_mesh(path)
    return mesh if len(mesh.faces) else None


def write_mesh(path: str | os.PathLike[str], mesh: Mesh | tuple[ArrayLike, ArrayLike]) -> list[str]:
    """Write a mesh atomically, with all colors, materials and metadata that the format can store.

    OBJ and PLY keep materials and images in files beside ``path``, named after it.

    Args:
        path: File with one of the suffixes in ``MESH_FORMATS``.
        mesh: A mesh, or its vertices, ``(V, 3)``, and faces, ``(F, 3)``.

    Returns:
        Warnings about omitted data.

    Raises:
        InputError: The format cannot store the vertices precisely enough.
    """
    path = Path(path)
    suffix = check_format(path, MESH_FORMATS)
    mesh = _validate_mesh(mesh)
    try:
        with atomic_path(path) as temporary_path, temporary_path.open("w+b") as stream:
            return load_function(MESH_WRITERS[suffix])(stream, mesh, path)
    except InputError as error:  # a writer gets a stream, and cannot name the file
        raise InputError(f"{path}: {error}") from error


def write_meshes(path: str | os.PathLike[str], meshes: Mapping[str, Mesh]) -> list[str]:
    """Write several meshes to one file, as ``write_mesh`` does.

    GLB and OBJ store them as named objects. The other formats store one merged mesh, with the
    attribute ``object`` if they can.

    Args:
        path: File with one of the suffixes in ``MESH_FORMATS``.
        meshes: At least one mesh, by name. Names must be printable, without line breaks.

    Returns:
        Warnings about omitted data.
    """
    path = Path(path)
    suffix = check_format(path, MESH_FORMATS)
    if not meshes or not all(name.isprintable() for name in meshes):
        raise InputError(
            f"{path}: meshes needs at least one mesh and printable names, got {list(meshes)}"
        )
    if suffix not in SCENE_WRITERS:
        return write_mesh(path, merge_labeled_meshes(list(meshes.values())))
    with atomic_path(path) as temporary_path, temporary_path.open("w+b") as stream:
        return load_function(SCENE_WRITERS[suffix])(stream, meshes, path)


def _validate_mesh(mesh: Mesh | tuple[ArrayLike, ArrayLike]) -> Mesh:
    """Check the shapes and the indices, and return a mesh of NumPy arrays."""
    vertices = convert_to_float(convert_to_array(mesh[0]))
    faces = convert_to_array(mesh[1])
    if vertices.shape[1:] != (3,) or faces.shape[1:] != (3,) or faces.dtype.kind not in "iu":
        raise ValueError(
            "mesh needs vertices of shape (V, 3) and integer faces of shape (F, 3), "
            f"got {vertices.shape} and {faces.dtype} {faces.shape}"
        )
    if not len(faces) or faces.min() < 0 or faces.max() >= len(vertices):
        raise ValueError(
            f"mesh needs at least one face, with vertex indices from 0 to {len(vertices) - 1}"
        )
    validated = Mesh(vertices, faces)
    if not isinstance(mesh, Mesh):
        return validated
    for name, values in (mesh.appearance or Appearance()).get_arrays().items():
        if len(values) != len(faces):
            raise ValueError(f"{name} needs {len(faces)} rows, one per face, got {len(values)}")
    validated = validated.with_attributes(mesh.attributes).with_metadata(mesh.metadata)
    return validated.with_appearance(mesh.appearance)
