"""``WeightedLoss`` and ``Ramp``."""

import math

import pytest
import torch

from pointmend.errors import InputError
from pointmend.losses import Chamfer, Ramp, WeightedLoss
from pointmend.networks import Completion
from tests.helpers import build_module

ORIGIN = torch.zeros(1, 1, 3)


def test_sfa_loss_ramps_weight_of_final_term():
    expected = {0: 0.01, 10_000: 0.01, 10_001: 0.1, 20_001: 0.5, 50_000: 0.5, 50_001: 1}
    loss = build_module("sfa_rfa", "size=full").loss
    assert {step: loss.weight("final", step) for step in expected} == expected


def test_weighted_loss_returns_weighted_total_and_unweighted_terms():
    terms = {"near": Chamfer("coarse"), "far": Chamfer(), "disabled": Chamfer("no such stage")}
    weights = {"near": 2, "far": 10, "disabled": 0}
    loss = WeightedLoss(terms, weights, {"far": Ramp([5], [0.5, 1])})
    offset = torch.tensor([1.0, 0, 0])
    completion = Completion(ORIGIN + 3 * offset, {"coarse": ORIGIN + offset})

    total, values = loss(completion, ORIGIN, step=2)

    assert total == 2 * 1 + 10 * 0.5 * 3
    assert values == {"near": 1, "far": 3}


def test_weighted_loss_with_unknown_stage_raises_with_available_stages():
    with pytest.raises(InputError, match="no stage 'corse', only final"):
        WeightedLoss({"a": Chamfer("corse")}, {"a": 1})(Completion(ORIGIN), ORIGIN)


@pytest.mark.parametrize("weights", [{"b": 1}, {"a": -1}, {"a": "1"}, {"a": math.nan}])
def test_weighted_loss_with_invalid_weights_raises(weights):
    with pytest.raises(InputError, match="weights"):
        WeightedLoss({"a": Chamfer()}, weights)
