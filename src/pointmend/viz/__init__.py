"""Figures of point clouds, drawn without a display."""

from pointmend.viz.clouds import draw_clouds, save_figure
from pointmend.viz.scenes import draw_scene
from pointmend.viz.stages import draw_completions

__all__ = ["draw_clouds", "draw_completions", "draw_scene", "save_figure"]
