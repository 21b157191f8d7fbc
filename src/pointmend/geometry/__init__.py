"""Geometry that several packages share: frames, neighbors, normals, edges, outliers and ICP."""

from pointmend.geometry.edges import EdgeLabeller, detect_edges

__all__ = ["EdgeLabeller", "detect_edges"]
