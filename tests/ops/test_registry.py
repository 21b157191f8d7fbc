"""The schemas, fake implementations and FLOP formulas of the registered operators."""

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from pointmend.networks import PCN, VEPCN
from pointmend.ops import dense, registry
from pointmend.ops.backends import reference

pytestmark = pytest.mark.slow

CLOUDS = (torch.rand(2, 9, 3), torch.rand(2, 7, 3))
LOGITS = torch.randn(2, 5, 32)
VALUES = torch.randn(2, 5, 16)
VOLUME = torch.randn(1, 4, 4, 4, 16)
ARGUMENTS = {
    "knn": (*CLOUDS, None, torch.tensor([7, 3]), 2),
    "nearest_both_ways": (*CLOUDS, None, None),
    "ball_query": (*CLOUDS, None, None, 0.5, 4),
    "farthest_point_sample": (CLOUDS[0], None, 4),
    "max_over_rows": (VALUES,),
    "softmax_pool": (LOGITS, VALUES),
    "softmax_pool_backward": (LOGITS[:, 0], LOGITS, VALUES, LOGITS[:, 1]),
    "winograd_convolution": (VOLUME, torch.randn(16, 3, 3, 3, 17), torch.randn(17)),
    "winograd_weight_gradient": (VOLUME, torch.randn(1, 4, 4, 4, 17)),
}
WINOGRAD_OPERATORS = ["winograd_convolution", "winograd_weight_gradient"]


def build_pcn():
    return PCN(coarse_points=16)


def build_vepcn():
    """Build a small VE-PCN whose widest layers still use the Winograd convolution."""
    return VEPCN(
        output_points=64,
        grid_size=16,
        grid_widths=[[4, 8]] * 3,
        edge_widths=[4, 4, 4],
        edge_blocks=1,
        edge_feature_widths=[8, 8],
        encoder_widths=[[16, 16], [8], [8]],
        code_width=8,
        refinement_widths=[8, 16, 16],
    )


def count_training_flops(network, partial):
    """Count the FLOPs of a forward and a backward pass, by operator name."""
    with FlopCounterMode(display=False) as counter:
        network(partial).points.sum().backward()
    counts = counter.get_flop_counts()["Global"]
    return {str(operator): count for operator, count in counts.items()}


@pytest.mark.parametrize("name", ARGUMENTS)
def test_operator_matches_its_schema_and_fake_implementation(name):
    results = torch.library.opcheck(
        getattr(registry, name), ARGUMENTS[name], test_utils=("test_schema", "test_faketensor")
    )
    assert set(results.values()) == {"SUCCESS"}


@pytest.mark.parametrize(
    ("build_network", "operators"),
    [(build_pcn, ["max_pooled_linear_backward"]), (build_vepcn, WINOGRAD_OPERATORS)],
    ids=["pcn", "vepcn"],
)
def test_flop_count_of_training_step_matches_reference_operators(
    monkeypatch, build_network, operators
):
    monkeypatch.setattr(dense, "USE_ONEDNN", False)
    network = build_network()
    partial = torch.rand(2, 128, 3) - 0.5
    actual = count_training_flops(network, partial)
    assert all(actual[f"pointmend.{name}"] > 0 for name in operators)

    # Called directly, the reference implementations show their aten operators to the counter.
    for name in ("max_pooled_linear_backward", *WINOGRAD_OPERATORS):
        monkeypatch.setattr(registry, name, getattr(reference, name))
    expected = count_training_flops(network, partial)
    assert all(name.startswith("aten.") for name in expected)
    assert sum(actual.values()) == sum(expected.values())


def test_flop_count_of_pcn_with_onednn_matches_matrix_multiplications(monkeypatch):
    network = build_pcn()
    partial = torch.rand(2, 128, 3)
    monkeypatch.setattr(dense, "USE_ONEDNN", True)
    actual = count_training_flops(network, partial)
    assert actual["aten.convolution"] > 0
    monkeypatch.setattr(dense, "USE_ONEDNN", False)
    assert sum(actual.values()) == sum(count_training_flops(network, partial).values())
