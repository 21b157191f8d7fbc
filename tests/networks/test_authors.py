"""Conversion of synthetic checkpoints that have the keys and shapes of the authors' files."""

import json

import pytest
import torch

import pointmend
from pointmend import ops
from pointmend.errors import InputError
from pointmend.inference import load_network
from pointmend.networks import VEPCN
from pointmend.networks.authors import convert_weights
from pointmend.networks.blocks import sample_farthest_points
from pointmend.utils.serialization import get_constructor_arguments
from tests.golden import Golden, get_golden_directory
from tests.helpers import build_module, sample_chair_clouds
from tests.networks.helpers import record_calls


def test_vepcn_checkpoint_loads_and_enables_input_sampling(real_data_directory, tmp_path):
    key_list = get_golden_directory(real_data_directory) / "vepcn_keys.json"
    original = VEPCN().eval()
    state_dict = original.state_dict()
    author_weights = {
        f"module.{entry['key']}": state_dict[entry["ours"]].reshape(entry["shape"])
        for entry in json.loads(key_list.read_text())["tensors"]
    }
    optimizer_state = {"state": {}, "param_groups": []}
    path = tmp_path / "model_best.pth.tar"
    contents = {"epoch": 3, "state_dict": author_weights, "optimizer": optimizer_state}
    torch.save(contents, path, _use_new_zipfile_serialization=False)

    loaded = load_network(path)

    assert all(torch.equal(tensor, state_dict[key]) for key, tensor in loaded.state_dict().items())
    scan = sample_chair_clouds(1, 100).repeat(1, 2, 1)  # every point has a duplicate
    scan[0, 5] = 0.01  # near the origin
    with torch.no_grad(), record_calls({"grid": loaded.grid}) as calls:
        loaded.predict(scan)
    (grid_input,) = calls["grid"][0].inputs
    assert torch.equal(grid_input, sample_farthest_points(scan, 200))
    assert (grid_input == scan[:, :1]).all(2).sum() >= 100
    assert not original.sample_input


@pytest.mark.parametrize(
    ("model", "weights_key", "metadata", "padding", "output_stage"),
    [
        ("snowflakenet", "model", {"epoch_index": 3, "best_metrics": 7.0}, "cyclic", "p3"),
        ("seedformer", "model", {"epoch_index": 3, "best_metrics": 7.0}, "cyclic", "p3"),
        ("symmcompletion", "base_model", {"epoch": 3, "metrics": {"CDL1": 6.3}}, "zeros", "fine"),
    ],
)
def test_loaded_checkpoint_predicts_golden_points(
    model, weights_key, metadata, padding, output_stage, real_data_directory, tmp_path
):
    golden = Golden(model, real_data_directory)
    weights = {f"module.{key}": tensor for key, tensor in golden.weights.items()}
    torch.save({weights_key: weights, **metadata}, tmp_path / "ckpt-best.pth")

    network = pointmend.load(tmp_path / "ckpt-best.pth").network

    assert get_constructor_arguments(network) == get_constructor_arguments(type(network)())
    assert network.padding == padding
    with torch.no_grad():
        actual = network.predict(golden.input.float())
    expected = golden.arrays[output_stage]
    # In float32, two points may swap their order, or a point's last neighbor may differ.
    for distances in ops.nearest_distances(actual, expected):
        assert distances.quantile(0.99) < 1e-4 * expected.abs().max()


@pytest.mark.parametrize(
    ("model", "key_prefix", "shapenet55_slice", "expected_arguments"),
    [
        ("snowflakenet", "decoder.uppers.2.ps.weight", (..., slice(4)), {"factors": [1, 4, 4]}),
        (
            "seedformer",
            "up_layers.2.uptrans2.attn_mlp.3.weight",
            (..., slice(4), slice(1)),
            {"factors": [1, 4, 4], "scale": 2},
        ),
        (
            "symmcompletion",
            "sgformer_2.fc.4.",
            slice(9),
            {"factors": [2, 3], "append_input": True, "scale": 2},
        ),
    ],
)
def test_convert_weights_infers_shapenet55_arguments_from_shapes(
    model, key_prefix, shapenet55_slice, expected_arguments, real_data_directory
):
    weights = Golden(model, real_data_directory).weights
    resized_keys = [key for key in weights if key.startswith(key_prefix)]
    weights |= {key: weights[key][shapenet55_slice] for key in resized_keys}

    network, _ = convert_weights(weights)

    arguments = get_constructor_arguments(network)
    assert expected_arguments.items() <= arguments.items()
    assert network.output_points == 8192
    if model != "snowflakenet":
        configured = build_module(model, "data=shapenet55").network
        assert get_constructor_arguments(configured) == arguments
    with pytest.raises(InputError, match=f"resembles the authors' {model}"):
        convert_weights({key: tensor for key, tensor in weights.items() if key not in resized_keys})


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        (
            {"foldingnet.folding1.0.weight": (4,)},
            "pointr, but the key base_model.coarse_pred.2.weight is missing",
        ),
        (
            {"decoder.decoder_coarse.ps.weight": (4, 4)},
            r"ps\.weight has shape \(4, 4\), expected at least 3 dimensions",
        ),
        (
            {"lstnet.mlp.0.weight": (4,), "sgformer_1.fc.4.weight": ()},
            r"fc\.4\.weight has shape \(\), expected at least 1 dimensions",
        ),
        (
            {
                "foldingnet.folding1.0.weight": (4,),
                "base_model.coarse_pred.2.weight": (2, 4),
                "base_model.encoder.0.attn.qkv.weight": (),
            },
            "queries must be .*, got 0",
        ),
    ],
)
def test_convert_weights_with_malformed_checkpoint_names_cause(shapes, message):
    with pytest.raises(InputError, match=message):
        convert_weights({key: torch.zeros(shape) for key, shape in shapes.items()})
