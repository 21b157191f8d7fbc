"""Graphs of toy networks. ``benchmarks.exports`` checks the published networks."""

import json
import re
import sys
from pathlib import Path

import onnx
import pytest
import torch
from torch import nn
from torch.testing import assert_close

from pointmend import ops
from pointmend.cli.main import main
from pointmend.deployment import export, export_graph
from pointmend.deployment.comparison import compute_relative_distance
from pointmend.deployment.formats import GRAPH_FORMATS
from pointmend.errors import InputError
from pointmend.networks import FC, CompletionNetwork
from pointmend.networks.checkpoint import load_network
from pointmend.ops.dispatch import use_cpu_backend

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.slow


class FunctionNetwork(CompletionNetwork):
    input_points = 16

    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, partial):
        return self.function(partial)


def search_and_sort(partial):
    """Call the operators whose results depend on the order of ties, or on a tiny constant."""
    centers = ops.gather(partial, ops.farthest_point_sample(partial, 6))
    neighbors = ops.gather(partial, ops.knn(centers, partial, 3)[1].flatten(1))
    order = neighbors[..., 0].argsort(dim=1, descending=True, stable=True)
    zeros = centers[:, :1] - partial[:, :1]
    return ops.gather(neighbors, order) + zeros / (zeros + 1e-8)


def run_documented_example(suffix):
    """Run the example of docs/deployment.md that loads a file with ``suffix``."""
    page = (ROOT / "docs/deployment.md").read_text()
    blocks = re.findall(r"```python title=.*?\n(.*?)```", page, re.DOTALL)
    (code,) = (block for block in blocks if f"model{suffix}" in block)
    variables = {}
    exec(code.replace("2048", str(FunctionNetwork.input_points)), variables)
    return variables["points"]


@pytest.fixture
def fc_path(tmp_path):
    network = FC(8, (4,), (4,), (4,), output_points=5)
    export(network, tmp_path / "fc.safetensors")
    return tmp_path / "fc.safetensors"


@pytest.mark.parametrize("suffix", GRAPH_FORMATS)
def test_export_graph_with_tied_distances_matches_at_any_batch_size(suffix, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    network = FunctionNetwork(search_and_sort)
    path = Path(f"model{suffix}")

    summary = export_graph(network, path)

    assert summary == (None, 16, 18, 0)
    assert network.training
    graph_format = GRAPH_FORMATS[suffix]()
    contents = path.read_bytes()
    scans = torch.randint(3, (5, 16, 3)) / 4
    with use_cpu_backend("torch"):
        assert torch.equal(graph_format.load_function(contents)(scans), network(scans))
    assert graph_format.is_exported(path)
    assert str(ROOT).encode() not in contents
    assert b"ops.pointmend" not in contents
    assert run_documented_example(suffix).shape == (1, 18, 3)
    if suffix == ".onnx":
        model = onnx.load(path)
        assert {node.domain for node in model.graph.node} == {""}
        assert [node.op_type for node in model.graph.node].count("Loop") == 1
        assert model.graph.input[0].type.tensor_type.shape.dim[0].dim_param == "batch"
        assert json.loads(model.metadata_props[0].value)["input_points"] == 16


def test_export_command_with_batch_size_writes_fixed_graph(fc_path, capsys):
    path = fc_path.with_suffix(".PT2")
    assert main(["export", str(fc_path), str(path), "--batch-size", "3"]) == 0
    assert "partial (3, 8, 3) -> points (3, 5, 3)" in capsys.readouterr().out
    scans = torch.rand(3, 8, 3)
    run_graph = GRAPH_FORMATS[".pt2"]().load_function(path.read_bytes())
    assert_close(run_graph(scans), load_network(fc_path).predict(scans))
    with pytest.raises(InputError, match="not a pointmend checkpoint"):
        load_network(path)


def test_export_graph_with_len_of_batch_fixes_batch_size_to_one(tmp_path):
    network = FunctionNetwork(lambda partial: partial.view(len(partial), -1, 3) * 2)
    assert export_graph(network, tmp_path / "a.pt2").batch_size == 1


def test_export_graph_with_random_numbers_skips_comparison(tmp_path):
    random_state = torch.get_rng_state()
    summary = export_graph(FunctionNetwork(torch.randn_like), tmp_path / "a.pt2")
    assert summary.distance is None
    assert torch.equal(torch.get_rng_state(), random_state)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda partial: partial + torch.compiler.is_exporting(), "differs from its network"),
        (lambda partial: torch.from_numpy(partial.numpy()), "cannot trace its network"),
        (lambda partial: partial / 0, "output is not finite"),
        (
            lambda partial: partial + ops.emd(partial, partial)[:, None, None],
            "solve_assignment.*no standard form",
        ),
    ],
)
def test_export_graph_with_unsupported_network_writes_nothing(function, message, tmp_path):
    with pytest.raises(InputError, match=f"^FunctionNetwork: .*{message}.*$"):
        export_graph(FunctionNetwork(function), tmp_path / "a.pt2")
    assert not list(tmp_path.iterdir())


def test_export_graph_with_conditioned_network_names_conditions(tmp_path):
    network = FunctionNetwork(nn.Identity())
    network.conditions = ("image",)
    with pytest.raises(InputError, match="needs image"):
        export_graph(network, tmp_path / "a.onnx")


@pytest.mark.parametrize("suffix", GRAPH_FORMATS)
def test_export_command_keeps_foreign_file(suffix, fc_path, run_failing_command):
    path = fc_path.with_suffix(suffix)
    path.write_text("notes")
    assert "add --overwrite" in run_failing_command("export", fc_path, path)
    assert path.read_text() == "notes"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a.pt2 --points 9", "always returns 5 points, not 9"),
        ("a.pt2 --batch-size 0", "batch_size must be an integer"),
        ("a.safetensors --points 9", "apply only to an .onnx or a .pt2"),
        ("a.pt", "must end in .safetensors, .onnx or .pt2"),
        ("a.onnx", "a.onnx: needs onnxscript; install pointmend[onnx]"),
    ],
)
def test_export_command_with_invalid_arguments_prints_one_line(
    arguments, message, fc_path, monkeypatch, run_failing_command
):
    monkeypatch.chdir(fc_path.parent)
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    assert message in run_failing_command("export", fc_path, *arguments.split())


def test_relative_distance_ignores_order_and_scale():
    expected = torch.tensor([[[0.0, 0, 0], [4, 0, 0]]])
    actual = expected.flip(1) + torch.tensor([0, 0.5, 0])
    assert compute_relative_distance(actual, expected) == 0.125
    assert compute_relative_distance(8 * actual, 8 * expected) == 0.125
    assert compute_relative_distance(actual * torch.nan, expected) == torch.inf
