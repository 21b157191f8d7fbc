"""Export a SolidMendNet whose uncertainty bounds the error of 90% of the filled points.

python -m scripts.calibrate CHECKPOINT MESH_DIRECTORY OUTPUT.safetensors
"""

import sys

import numpy as np

import pointmend
from benchmarks.solids import compute_errors_and_bounds, iterate_held_out_pairs
from pointmend.data import MeshDataModule, VariedDataModule
from pointmend.inference import export

COVERAGE = 0.9
SHAPE_COUNT = 100  # validation shapes from each of the two datasets
QUANTILES = np.linspace(0.001, 0.999, 500)


def fit_calibration_factor(model, mesh_directory):
    """Return the ``COVERAGE`` quantile of error / uncertainty on validation shapes."""
    ratios = []
    for data in (VariedDataModule(val_shapes=SHAPE_COUNT), MeshDataModule(mesh_directory)):
        for scan, target in iterate_held_out_pairs(data, "val", SHAPE_COUNT):
            errors, bounds = compute_errors_and_bounds(model.complete_cloud(scan), target)
            # Quantiles give each shape the same weight, whatever its number of filled points.
            ratios.append(np.quantile(errors / bounds, QUANTILES))
    return np.quantile(ratios, COVERAGE)


if __name__ == "__main__":
    checkpoint, mesh_directory, output_path = sys.argv[1:]
    model = pointmend.load(checkpoint)
    factor = fit_calibration_factor(model, mesh_directory)
    model.network.field.calibration *= factor
    print(f"The uncertainty is multiplied by {factor:.3f}")
    export(model.network, output_path)
