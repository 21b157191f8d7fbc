"""Checkpoints as the networks' authors save them. All files here are imitations."""

import json
import os
import sys
import types

import numpy as np
import pytest
import torch
from torch import nn

import pointmend
from pointmend import io
from pointmend.cli.main import main
from pointmend.errors import InputError
from pointmend.networks import PCN, authors
from pointmend.networks.checkpoint import load_network, read_model
from pointmend.training import CompletionModule
from tests.golden import get_golden_directory
from tests.helpers import TINY_DATA

PCN_ARGUMENTS = {
    "input_points": 32,
    "point_widths": [4, 4],
    "code_widths": [4, 4],
    "decoder_widths": [4],
    "coarse_points": 8,
    "fold_widths": [4],
}
in_both_formats = pytest.mark.parametrize("is_zip", [True, False])


@pytest.fixture
def network(monkeypatch):
    """A tiny PCN, with a filter for fictional authors who put ``net.`` before each key."""
    monkeypatch.setattr(authors, "_FILTERS", dict(authors._FILTERS))

    @authors.register_checkpoint_filter("pcn", marker="net.decoder.layers.0.weight")
    def convert_weights(weights):
        return PCN_ARGUMENTS, authors.renamed(weights, [(r"^net\.", ""), ("^unused", None)])

    return PCN(**PCN_ARGUMENTS).eval()


def make_author_weights(network, prefix="module."):
    """Imitate the authors' state dict, with 1D convolutions for linear layers."""
    state_dict = network.state_dict() | {"unused.weight": torch.ones(2)}
    return {
        f"{prefix}net.{key}": tensor[..., None] if tensor.ndim == 2 else tensor
        for key, tensor in state_dict.items()
    }


def make_foreign_object(patch, module_name, class_name, *bases):
    """Instantiate a new class that pickle can find under a fictional module's name."""
    for name in (module_name.partition(".")[0], module_name):
        patch.setitem(sys.modules, name, sys.modules.get(name, types.ModuleType(name)))
    foreign_class = type(class_name, bases, {"__module__": module_name})
    setattr(sys.modules[module_name], class_name, foreign_class)
    return foreign_class()


def assert_same_weights(actual, expected):
    torch.testing.assert_close(actual.state_dict(), expected.state_dict(), rtol=0, atol=0)


def run_command(*arguments):
    assert main([str(argument) for argument in arguments]) == 0


@in_both_formats
@pytest.mark.parametrize("entry", ["model", "base_model", "state_dict", None])
@pytest.mark.parametrize("prefix", ["module.", ""])
def test_load_network_finds_weights_under_any_usual_entry(network, tmp_path, is_zip, entry, prefix):
    weights = make_author_weights(network, prefix)
    checkpoint = {"epoch": 3, entry: weights, "metrics": {"CDL1": 6.5}} if entry else weights
    path = tmp_path / "best.pth.tar"
    torch.save(checkpoint, path, _use_new_zipfile_serialization=is_zip)
    rng_state = torch.get_rng_state()
    assert_same_weights(load_network(path), network)
    assert torch.equal(rng_state, torch.get_rng_state())


@pytest.mark.filterwarnings("ignore:Couldn't retrieve source code")
def test_load_network_skips_pickled_score_objects_of_pointr(network, tmp_path):
    with pytest.MonkeyPatch.context() as patch:
        scores = make_foreign_object(patch, "utils.metrics", "Metrics")
        scores._values = [7.0, 0.2]
        scores._items = [
            {"eval_object": make_foreign_object(patch, "extensions.chamfer_dist", name, nn.Module)}
            for name in ("ChamferDistanceL1", "ChamferDistanceL2")
        ]
        checkpoint = {"base_model": make_author_weights(network), "best_metrics": scores}
        torch.save(checkpoint, tmp_path / "zip.pth")
        torch.save(checkpoint, tmp_path / "legacy.pth", _use_new_zipfile_serialization=False)
    with pytest.raises(InputError, match="holds whole modules"):
        read_model(tmp_path / "legacy.pth")
    safe_globals = torch.serialization.get_safe_globals()
    assert_same_weights(load_network(tmp_path / "zip.pth"), network)
    assert set(torch.serialization.get_safe_globals()) == set(safe_globals)


@in_both_formats
def test_read_model_runs_no_code_from_file(network, tmp_path, is_zip):
    class DirectoryMaker:
        def __reduce__(self):
            return os.makedirs, (str(tmp_path / "ran"),)

    checkpoint = {"model": make_author_weights(network), "extra": DirectoryMaker()}
    torch.save(checkpoint, tmp_path / "a.pth", _use_new_zipfile_serialization=is_zip)
    with pytest.raises(InputError, match=r"a\.pth: .* would run os\.makedirs"):
        read_model(tmp_path / "a.pth")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"net.decoder.layers.1.bias": None}, "pcn, but has missing keys: decoder.layers.1.bias"),
        ({"head.weight": torch.ones(1)}, "has unexpected keys: head.weight"),
        ({"net.decoder.layers.1.weight": torch.ones(4, 24)}, r"\(4, 24\), expected \(24, 4\)"),
        ({"net.decoder.layers.0.weight": None}, "not those of the authors' adapointr, "),
        ({"epoch": 3}, "no weights under model, base_model, state_dict"),
    ],
)
def test_read_model_with_mismatched_weights_names_cause(network, tmp_path, changes, message):
    weights = make_author_weights(network, "") | changes
    weights = {key: value for key, value in weights.items() if value is not None}
    torch.save({"model": weights}, tmp_path / "a.pth")
    with pytest.raises(InputError, match=rf"a\.pth: .*{message}"):
        read_model(tmp_path / "a.pth")


@in_both_formats
def test_read_model_with_truncated_file_raises_input_error(network, tmp_path, is_zip):
    path = tmp_path / "a.pth"
    torch.save(make_author_weights(network), path, _use_new_zipfile_serialization=is_zip)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(InputError, match="corrupt"):
        read_model(path)


@pytest.mark.slow
def test_every_command_accepts_author_checkpoint(network, tmp_path, run_failing_command):
    def evaluate_cd_l1(run_name, *overrides):
        run_directory = tmp_path / run_name
        run_command(
            "evaluate", "data=generated", *TINY_DATA, f"run_dir={run_directory}", *overrides
        )
        return json.loads((run_directory / "metrics.json").read_text())["cd_l1"]

    author_path = tmp_path / "author.pth"
    exported_path = tmp_path / "exported.safetensors"
    torch.save({"model": make_author_weights(network)}, author_path)
    run_command("export", author_path, exported_path)
    for path in (author_path, exported_path):
        assert_same_weights(pointmend.load(path).network, network)
        assert_same_weights(CompletionModule.load_from_checkpoint(path).network, network)
        message = run_failing_command("evaluate", f"ckpt={path}", f"run_dir={tmp_path}/none")
        assert "add data=" in message

    score = evaluate_cd_l1("plain", f"ckpt={author_path}")
    assert score == evaluate_cd_l1("named", f"ckpt={exported_path}", "model=pcn")
    assert score != evaluate_cd_l1(
        "changed", f"ckpt={author_path}", "model=pcn", "model.fold_side=2"
    )

    io.write_points(tmp_path / "scan.ply", np.random.default_rng(0).random((60, 3)))
    run_command(
        "complete", tmp_path / "scan.ply", "-o", tmp_path / "out.ply", "--model", author_path
    )
    assert len(io.read_points(tmp_path / "out.ply")) > 60

    overrides = ("trainer.max_steps=1", "optim.lr=0", f"run_dir={tmp_path}/tuned")
    run_command("train", f"init={author_path}", *TINY_DATA, *overrides)
    assert_same_weights(load_network(tmp_path / "tuned/checkpoints/best.ckpt"), network)


@pytest.mark.parametrize(
    ("model", "layer", "row_count", "arguments"),
    [
        ("pointr", "base_model.coarse_pred.2.", 288, {"queries": 96}),
        ("adapointr", "decode_head.layer.fc2.", 48, {"patch_points": 16}),
    ],
)
def test_read_model_infers_size_and_scale_of_shapenet55_weights(
    model, layer, row_count, arguments, real_data_directory, tmp_path
):
    golden_path = get_golden_directory(real_data_directory) / f"{model}.json"
    weights = {
        f"module.{tensor['key']}": torch.zeros(()).expand(tensor["shape"])
        for tensor in json.loads(golden_path.read_text())["tensors"]
    }
    weights |= {key: value[:row_count] for key, value in weights.items() if layer in key}
    torch.save({"base_model": weights, "optimizer": {}, "epoch": 1}, tmp_path / "a.pth")
    description = read_model(tmp_path / "a.pth").description
    assert description["name"] == model
    assert description["arguments"].items() >= (arguments | {"scale": 2}).items()
