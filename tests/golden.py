"""Golden vectors: what the authors' code computes for fixed weights and inputs.

The files are not part of this project. They are in spec/golden, beside POINTMEND_TEST_DATA.
"""

import json
import runpy
from functools import cached_property

import numpy as np
import pytest
import torch

from pointmend import io
from pointmend.networks.authors import convert_weights


def get_golden_directory(data_directory):
    """Return the directory of the golden vectors, or skip the test if there is none."""
    directory = data_directory.parent / "spec" / "golden"
    if not directory.is_dir():
        pytest.skip("there are no golden vectors beside POINTMEND_TEST_DATA")
    return directory


class Golden:
    """The golden vectors of one network.

    Attributes:
        manifest: The keys and shapes of the authors' weights, and the expected scalar values.
        arrays: The expected output of each stage, in float64.
        input: The partial clouds, (2, 2048, 3), in float64.
        target: The complete clouds, (2, 16384, 3), in float64.
    """

    def __init__(self, model, data_directory):
        self.directory = get_golden_directory(data_directory)
        self.manifest = json.loads((self.directory / f"{model}.json").read_text())
        with np.load(self.directory / f"{model}.npz") as arrays:
            self.arrays = {key: torch.from_numpy(arrays[key]).double() for key in arrays}
        self.input = self.arrays["input"]
        target_directory = data_directory / "pcn_dev" / "test" / "complete"
        targets = [
            io.read_points(target_directory / f"{entry['pair']}.pcd")
            for entry in self.manifest["inputs"]
        ]
        self.target = torch.from_numpy(np.stack(targets)).double()

    @cached_property
    def weights(self):
        """The state dict, with the keys of the authors' checkpoint."""
        generate_tensor = runpy.run_path(self.directory / "weights.py")["tensor"]
        seed = self.manifest["seed"]
        return {
            entry["key"]: torch.from_numpy(generate_tensor(entry["key"], entry["shape"], seed))
            for entry in self.manifest["tensors"]
        }

    def build_network(self):
        """Convert the weights, and return their network in float64 and evaluation mode."""
        network, state_dict = convert_weights(self.weights)
        network.load_state_dict(state_dict)
        return network.double().eval()

    def assert_stages(self, outputs, tolerance=1e-6):
        """Compare the full output of every stage, by name. The first failure locates the bug."""
        for name, stage in self.manifest["stages"].items():
            actual = outputs[name].reshape(stage["shape"])[:, :: stage["row_step"]]
            expected = self.arrays[name]
            error = (actual - expected).abs().max() / expected.abs().max()
            assert error < tolerance, f"{name}: {error:.1e}"

    def assert_losses(self, section, losses):
        """Compare with the manifest's ``"eval_losses"``, per sample, or ``"train_losses"``."""
        for name, expected in self.manifest[section].items():
            actual = losses[name].detach().reshape(np.shape(expected)).tolist()
            assert actual == pytest.approx(expected, rel=1e-6), name

    def assert_gradient_norms(self, network):
        """Compare the gradients after the backward pass of the training loss on sample 0."""
        entries = self.manifest["tensors"]
        # Converting tensors that are filled with their own index reveals each value's source.
        index_weights = {
            entry["key"]: torch.full(entry["shape"], float(index))
            for index, entry in enumerate(entries)
        }
        _, source_indices = convert_weights(index_weights)
        squared_norms = torch.zeros(len(entries)).double()
        for name, parameter in network.named_parameters():
            if parameter.grad is not None:
                indices = source_indices[name].long().flatten()
                squared_norms += indices.bincount(parameter.grad.square().flatten(), len(entries))
        actual_norms = squared_norms.sqrt().tolist()
        expected_norms = [entry.get("grad_norm") or 0 for entry in entries]
        absolute_tolerance = 1e-9 * max(expected_norms)
        for entry, actual, expected in zip(entries, actual_norms, expected_norms, strict=True):
            assert abs(actual - expected) <= 1e-5 * expected + absolute_tolerance, entry["key"]
