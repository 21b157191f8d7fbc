"""Fit the regression of ``pointmend.inference.volume_range`` to a model's validation errors.

python -m scripts.fit_volume_range MODEL MESH_DIRECTORY OUTPUT.json
"""

import json
import sys
from pathlib import Path

import numpy as np
from scipy.optimize import minimize

import pointmend
from benchmarks.volumes import iterate_simulated_rows
from pointmend.data import MeshDataModule, VariedDataModule
from pointmend.inference.volume_range import RegressionInputs

SCAN_COUNT = 600  # from each of the two datasets
QUANTILES = np.array([0.05, 0.95])
SMOOTHING = 0.02  # of the pinball loss, so that its gradient is continuous
WEIGHT_DECAY = 1e-3  # on standardized features


def fit_weights(rows):
    """Minimize the pinball loss over pairs of an ``Evidence`` and a true volume: ``(F, 2)``."""
    columns = zip(*(RegressionInputs.from_evidence(evidence) for evidence, _ in rows), strict=True)
    inputs = RegressionInputs(*map(np.stack, columns))
    targets = np.log([[true_volume / evidence.volume] for evidence, true_volume in rows])
    feature_scales = inputs.features.std(0)[:, None]

    def compute_loss(flat_weights):
        weights = flat_weights.reshape(-1, 2)
        residuals = targets - inputs.predict_log_ratios(weights)
        pinball = QUANTILES * residuals + SMOOTHING * np.logaddexp(0, -residuals / SMOOTHING)
        return pinball.mean() + WEIGHT_DECAY * np.square(weights * feature_scales).sum()

    return minimize(compute_loss, np.zeros(2 * len(feature_scales))).x.reshape(-1, 2)


def write_weights(path, weights):
    """Write one row of ``weights`` on each line."""
    lines = ",\n".join(f"  {json.dumps(row)}" for row in weights.round(3).tolist())
    Path(path).write_text(f"[\n{lines}\n]\n")


if __name__ == "__main__":
    model_path, mesh_directory, output_path = sys.argv[1:]
    model = pointmend.load(model_path)
    datasets = (VariedDataModule(val_shapes=SCAN_COUNT), MeshDataModule(mesh_directory))
    rows = [
        row for data in datasets for row in iterate_simulated_rows(model, data, "val", SCAN_COUNT)
    ]
    write_weights(output_path, fit_weights(rows))
