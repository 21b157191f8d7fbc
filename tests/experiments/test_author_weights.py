"""The arguments that an authors' checkpoint takes from the dataset of an evaluation."""

from pathlib import Path

import pytest

from pointmend.experiments import evaluate
from pointmend.experiments.config.composition import compose
from pointmend.networks import AdaPoinTr
from pointmend.networks.checkpoint import ModelFile
from pointmend.networks.checkpoint.description import describe_network

SMALL_ARGUMENTS = {"queries": 24, "width": 24, "code_width": 32, "depths": [1, 1]}


@pytest.mark.parametrize(
    ("patch_points", "is_imported", "overrides", "expected"),
    [
        (16, True, [], (256, 1)),
        (16, True, ["model=adapointr", "model.scale=3"], (256, 3)),
        (16, False, [], (512, 2)),
        (32, True, [], (512, 2)),
    ],
)
def test_evaluate_applies_arguments_of_dataset_only_to_imported_weights_that_fit(
    monkeypatch, tmp_path, patch_points, is_imported, overrides, expected
):
    stored = AdaPoinTr(**SMALL_ARGUMENTS, patch_points=patch_points, scale=2)
    description = describe_network(stored) | {"imported": is_imported}
    model_file = ModelFile(Path("a.pth"), description, stored.state_dict(), {})
    monkeypatch.setattr(evaluate, "read_cached_model", lambda _: model_file)
    dataset = ["data=projected_shapenet", f"data.root={tmp_path}"]
    config = compose("evaluate", ["ckpt=a.pth", *dataset, *overrides])

    network, _ = evaluate.instantiate_method_and_data(config)

    arguments = describe_network(network)["arguments"]
    assert (arguments["sampled"], arguments["scale"]) == expected
