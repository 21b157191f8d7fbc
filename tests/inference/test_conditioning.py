"""``Completer`` with networks that need more than coordinates."""

import numpy as np
import pytest
import torch

from pointmend import io
from pointmend.cli.main import main
from pointmend.errors import InputError
from pointmend.inference.completer import Completer
from pointmend.networks.checkpoint import export
from pointmend.structures import PointCloud
from tests.data.conditioned import (
    CATEGORIES,
    ConditionedNetwork,
    compute_attributes,
    declare_inputs,
)


@pytest.fixture
def network():
    network = ConditionedNetwork()
    network.category_names = CATEGORIES
    return network


@pytest.fixture
def sphere_scan():
    """A sphere with z up, far from the origin. Its upper half is white."""
    directions = compute_attributes(np.random.default_rng(0).normal(size=(150, 3)))[0]
    normals = np.concatenate([directions, -directions])
    colors = np.where(normals[:, 2:] > 0, 255, 0).astype(np.uint8).repeat(3, 1)
    return PointCloud(7 * normals + 100, {"normal": normals, "color": colors}, up="z")


def test_complete_passes_attributes_in_network_frame_in_every_pass(network, sphere_scan):
    calls = []
    network.register_forward_pre_hook(
        lambda _, inputs, conditions: calls.append((*inputs, conditions)), with_kwargs=True
    )
    completer = Completer(network, {"category": "lamp"})

    points = completer.complete(sphere_scan, n_points=40, frame="box", keep_scan=False)

    assert (len(points), len(calls)) == (40, 3)
    for partial, conditions in calls:
        expected_normals = torch.nn.functional.normalize(partial[..., :3], dim=2)
        torch.testing.assert_close(partial[..., 3:], expected_normals, atol=1e-4, rtol=0)
        assert torch.equal(conditions["color"][..., 0], (partial[..., 1] > 0).float())
        assert conditions["category"].tolist() == [2]


@pytest.mark.parametrize(
    ("conditions", "missing_attribute", "message"),
    [
        ({}, None, r"--condition category=car\|chair\|lamp"),
        ({"category": "bed"}, None, "car, chair, lamp, got 'bed'"),
        ({"category": 3}, None, "fails on the inputs"),
        ({"category": None}, None, "numbers or text"),
        ({"image": 0}, None, "has no condition 'image'"),
        ({"category": 0}, "normal", "needs 'normals', and the scan has no such attribute"),
    ],
)
def test_complete_without_valid_input_raises(
    network, sphere_scan, conditions, missing_attribute, message
):
    sphere_scan.attributes.pop(missing_attribute, None)
    with pytest.raises(InputError, match=message):
        Completer(network, conditions).complete(sphere_scan)


def test_complete_with_unnamed_channels_raises(sphere_scan):
    with pytest.raises(InputError, match="takes 6 channels"):
        Completer(declare_inputs(input_channels=6)).complete(sphere_scan)


def test_command_reads_condition_from_argument_or_file(network, sphere_scan, tmp_path):
    export(network, tmp_path / "model.safetensors")
    io.write_cloud(tmp_path / "scan.ply", sphere_scan)
    np.save(tmp_path / "label.npy", 1)

    def complete_scan(value):
        arguments = [tmp_path / "scan.ply", "-o", tmp_path / "out.ply", "--network-only"]
        arguments += ["--model", tmp_path / "model.safetensors", "--condition", f"category={value}"]
        assert main(["complete", *map(str, arguments)]) == 0
        return io.read_points(tmp_path / "out.ply")

    expected = complete_scan("chair")

    np.testing.assert_array_equal(complete_scan(tmp_path / "label.npy"), expected)
    assert not np.allclose(complete_scan(0), expected)
