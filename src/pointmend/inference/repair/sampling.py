"""Points on a mesh's faces, with its attributes."""

import numpy as np

from pointmend.structures import Mesh, PointCloud

_SEQUENCE_INCREMENTS = (0.7548776662466927, 0.5698402909980532)  # the R2 low-discrepancy sequence


def sample_mesh(mesh: Mesh, point_count: int) -> tuple[PointCloud, np.ndarray]:
    """Sample a mesh evenly by area. The same mesh always gives the same points.

    Args:
        mesh: A mesh with an area.
        point_count: N.

    Returns:
        A cloud with the mesh's metadata and the attributes of each point's nearest corner, and
        each point's face, ``(N,)``.
    """
    steps = np.arange(point_count)
    vertices = mesh.vertices.astype(float)
    areas = Mesh(vertices, mesh.faces).face_areas().cumsum()
    face_indices = areas.searchsorted((steps + 0.5) / max(point_count, 1) * areas[-1])
    faces = mesh.faces[face_indices]
    weights = np.outer(steps + 1, _SEQUENCE_INCREMENTS) % 1
    weights = np.diff(np.sort(weights, 1), axis=1, prepend=0, append=1)
    nearest_indices = faces[steps, weights.argmax(1)]
    cloud = mesh.to_cloud()
    cloud.points = np.einsum("ij,ijk->ik", weights, vertices[faces]).astype(mesh.vertices.dtype)
    cloud.attributes = {name: values[nearest_indices] for name, values in mesh.attributes.items()}
    return cloud, face_indices
