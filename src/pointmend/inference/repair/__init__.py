"""Closing the holes of a mesh, without changing its own triangles."""

from pointmend.inference.repair.open_mesh import OpenMesh
from pointmend.inference.repair.result import RepairedMesh

__all__ = ["OpenMesh", "RepairedMesh"]
