"""Redraw the image of a generated scene.

Run it from the repository root: python -m docs.pictures.scene [MODEL]
"""

import sys
from pathlib import Path

import pointmend
from pointmend.synthetic.scenes import table_scene
from pointmend.viz import draw_scene, save_figure

scene = table_scene(1003)
completed = pointmend.load(*sys.argv[1:]).complete_scene(scene.cloud)
save_figure(draw_scene(completed, scene.up), Path(__file__).with_suffix(".png"))
