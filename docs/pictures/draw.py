"""Redraw the images in this directory, and the example scan, from held-out generated shapes.

Run it in the checkout's root: python -m docs.pictures.draw
"""

from pathlib import Path

import numpy as np

import pointmend
from benchmarks.accuracy import compute_chamfer_score, sample_target_points
from benchmarks.solids import iterate_held_out_pairs
from pointmend import io
from pointmend.data import GeneratedDataModule, VariedDataModule
from pointmend.viz import save_figure
from pointmend.viz.tiles import FILLED_COLOR, MEASURED_COLOR, Tile, draw_tiles

IMAGE_DIRECTORY = Path(__file__).parent
TARGET_COLOR = (0.6, 0.6, 0.6)
EXAMPLE_INDICES = (0, 2, 3, 4, 7)  # the first test shapes of five categories
CHAIR_INDEX = 3


def make_tile(caption, points, color, faces=None):
    return Tile(caption, 1.2 * points, np.tile(color, (len(points), 1)), 1, faces)


def make_column(scan, mesh):
    return [
        make_tile("scan", scan, MEASURED_COLOR),
        make_tile("completed", mesh.vertices, FILLED_COLOR, mesh.faces),
    ]


def save_columns(columns, file_name):
    rows = list(zip(*columns, strict=True))
    save_figure(draw_tiles(rows, inches=2), IMAGE_DIRECTORY / file_name)


def draw_examples(model):
    dataset = GeneratedDataModule().dataset("test")
    io.write_points(IMAGE_DIRECTORY.parent / "chair_scan.ply", dataset[CHAIR_INDEX].scan)
    scans = [dataset[index].scan for index in EXAMPLE_INDICES]
    columns = [make_column(scan, model.complete_mesh(scan)) for scan in scans]
    save_columns(columns, "before_after.png")


def draw_failures(model):
    """Draw the five worst of 100 completions."""
    scored_columns = []
    for scan, target in iterate_held_out_pairs(VariedDataModule(), "test", 100):
        mesh = model.complete_mesh(scan)
        target_points = sample_target_points(target)
        score = compute_chamfer_score(sample_target_points(mesh), target_points)
        column = [*make_column(scan, mesh), make_tile("target", target_points, TARGET_COLOR)]
        scored_columns.append((score, column))
    scored_columns.sort(key=lambda entry: -entry[0])
    save_columns([column for _, column in scored_columns[:5]], "failures.png")


if __name__ == "__main__":
    shipped_model = pointmend.load("default")
    draw_examples(shipped_model)
    draw_failures(shipped_model)
