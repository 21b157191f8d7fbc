import pytest
import torch
from torch.testing import assert_close

from pointmend.errors import InputError
from pointmend.networks import SFA
from tests.helpers import (
    assert_same_gradients,
    build_module,
    perturb_parameters,
    sample_chair_clouds,
)
from tests.networks.helpers import count_parameters
from tests.reference import sfa as reference

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("aggregation", "parameter_count"),
    [("rfa", 5_600_528), ("glfa", 5_076_240), ("none", 4_797_447)],
)
def test_sfa_with_defaults_has_published_parameter_count(aggregation, parameter_count):
    assert count_parameters(SFA(aggregation)) == parameter_count


def test_sfa_with_defaults_has_published_stage_sizes():
    with torch.no_grad():
        completion = SFA().eval()(sample_chair_clouds(1, 2048))
    assert completion.points.shape == (1, 16384, 3)
    assert {name: cloud.shape[1] for name, cloud in completion.stages.items()} == {
        "known": 8192,
        "missing": 8192,
        "coarse": 16384,
        "sampled": 8192,
        "selected": 4096,
    }


def test_sfa_with_defaults_freezes_attention_module():
    frozen = [parameter for parameter in SFA().parameters() if not parameter.requires_grad]
    assert sum(parameter.numel() for parameter in frozen) == 1185


@pytest.mark.parametrize(
    ("model", "aggregation"), [("sfa_rfa", "rfa"), ("sfa_glfa", "glfa"), ("sfa_plain", "none")]
)
def test_sfa_matches_reference_values_and_gradients(model, aggregation):
    module = perturb_parameters(build_module(model).double())
    partial = sample_chair_clouds(3, 96).double() / 2
    partial[:, 80:] = partial[:, :16]  # small scans are padded with repeats
    target = sample_chair_clouds(3, 200, seed=1).double()

    completion = module(partial)
    expected_stages = reference.run_sfa(module.network, partial, aggregation)

    assert_close({name: completion.stage(name) for name in expected_stages}, expected_stages)
    step = 15_000  # where the weight of the final term is 0.1
    loss = module.loss(completion, target, step).total
    expected_loss = reference.compute_loss(expected_stages, target, final_weight=0.1)
    assert_close(loss, expected_loss)
    assert_same_gradients(module.network, loss, expected_loss)


def test_first_level_features_follow_input_order():
    extractor = SFA(neighbours=64).features  # no ball is truncated, so the order cannot matter
    points = sample_chair_clouds(1, 64) / 4
    order = torch.randperm(64)
    assert_close(extractor(points[:, order]).levels[1], extractor(points).levels[1][:, order])


def test_tnet_in_training_updates_every_running_mean():
    network = SFA()
    network(sample_chair_clouds(2, 64))
    norms = [layer for layer in network.tnet.modules() if isinstance(layer, torch.nn.BatchNorm1d)]
    assert [bool(norm.running_mean.any()) for norm in norms] == [True] * 5


@pytest.mark.parametrize("point_count", [1, 5, 33])
def test_sfa_with_any_input_size_returns_eight_times_as_many_points(point_count):
    assert SFA()(sample_chair_clouds(2, point_count)).points.shape == (2, 8 * point_count, 3)


@pytest.mark.parametrize(
    "arguments",
    [
        {"aggregation": "RFA"},
        {"levels": 7},
        {"glfa_levels": 6, "aggregation": "glfa"},
        {"known_branches": 0, "missing_branches": 0},
        {"strides": [2, 4, 8, 16, 32]},
    ],
)
def test_sfa_with_invalid_argument_names_it(arguments):
    with pytest.raises(InputError, match=next(iter(arguments))):
        SFA(**arguments)
