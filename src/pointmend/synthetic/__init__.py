"""Procedurally generated shapes, simulated sensors, and labeled scenes."""

from pointmend.synthetic.shapes.families import FAMILIES, generate_shape

__all__ = ["FAMILIES", "generate_shape"]
