"""Data types that the other packages exchange: clouds, meshes, boxes, cameras and transforms."""

from pointmend.structures.box import Box
from pointmend.structures.camera import Camera
from pointmend.structures.cloud import PointCloud
from pointmend.structures.distortion import Distortion
from pointmend.structures.mesh import Mesh
from pointmend.structures.similarity import Similarity

__all__ = ["Box", "Camera", "Distortion", "Mesh", "PointCloud", "Similarity"]
