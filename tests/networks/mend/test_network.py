import pytest
import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

from pointmend import ops
from pointmend.errors import InputError
from pointmend.losses import Comparison, Crowding, SampledChamfer
from pointmend.networks import PCN, Completion, MendNet, SolidMendNet
from pointmend.networks.blocks import LocalAttention
from pointmend.networks.protocols import PoseEstimator, SolidPredictor, UpAxisEstimator
from tests.helpers import (
    assert_same_gradients,
    build_module,
    perturb_parameters,
    sample_chair_clouds,
)

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def network():
    return build_module("mend", "size=small").network.eval()


def test_default_network_stays_within_parameter_and_flop_budget():
    network = MendNet().eval()
    partial = sample_chair_clouds(1, 2048)
    assert sum(parameter.numel() for parameter in network.parameters()) <= 5e6
    with torch.no_grad(), sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        assert network.predict_unplaced(partial).shape == (1, 16384, 3)
    assert counter.get_total_flops() / 2 <= 2.5e9


@pytest.mark.parametrize(
    ("network_class", "expected"),
    [
        (PCN, set()),
        (MendNet, {PoseEstimator}),
        (SolidMendNet, {PoseEstimator, SolidPredictor, UpAxisEstimator}),
    ],
)
def test_networks_implement_only_their_own_protocols(network_class, expected):
    protocols = (PoseEstimator, SolidPredictor, UpAxisEstimator)
    assert {protocol for protocol in protocols if issubclass(network_class, protocol)} == expected


@pytest.mark.parametrize("point_count", [1, 777, 50_001])
def test_predict_returns_requested_number_of_distinct_points(network, point_count):
    points = network.predict(sample_chair_clouds(2, 100), point_count)
    assert points.shape == (2, point_count, 3)
    assert len(points[0].unique(dim=0)) == point_count


@pytest.mark.parametrize("scan_size", [1, 2, 15])
def test_predict_with_tiny_scan_is_finite(network, scan_size):
    partial = sample_chair_clouds(2, scan_size)
    assert network.predict(partial).isfinite().all()
    assert network.predict_unplaced(partial).isfinite().all()


def test_predict_unplaced_is_independent_of_other_scans_in_batch():
    network = perturb_parameters(build_module("mend", "size=small").network).double().eval()
    partial = sample_chair_clouds(3, 300).double()
    assert_close(network.predict_unplaced(partial[1:2]), network.predict_unplaced(partial)[1:2])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"width": 48}, "width must be a multiple of 32, got 48"),
        ({"rounds": []}, "rounds must not be empty"),
        ({"mirrors": ["w"]}, "mirrors"),
        ({"loose_share": 2}, "loose_share"),
    ],
)
def test_constructor_with_invalid_argument_names_it(arguments, message):
    with pytest.raises(InputError, match=message):
        MendNet(**arguments)


@pytest.mark.parametrize("is_local", [True, False])
def test_local_attention_matches_reference(is_local):
    block = perturb_parameters(LocalAttention(64, is_local).double())
    features = torch.randn(2, 30, 64).double()
    points = torch.rand(2, 30, 3).double() - 0.5

    projected = block.project(block.attention_norm(features)).view(2, 30, 3, 2, 28)
    query, key, value = projected.permute(2, 0, 3, 1, 4)
    squared_distances = (points[:, :, None] - points[:, None]).square().sum(-1)[:, None]
    distance_bias = is_local * block.log_rate.exp()[..., None] * squared_distances
    weights = (query @ key.mT / 28**0.5 - distance_bias).softmax(-1)
    positions = 10 * torch.cat([points, points.square().sum(-1, keepdim=True)], -1)[:, None]
    heads = torch.cat([weights @ value, weights @ positions - positions], -1)
    expected = features + block.merge(heads.transpose(1, 2).flatten(2))
    expected = expected + block.mlp(block.mlp_norm(expected))

    actual = block(features, points)
    assert_close(actual, expected)
    assert_same_gradients(block, actual.square().sum(), expected.square().sum())


def test_sampled_chamfer_is_unbiased():
    prediction = sample_chair_clouds(1, 3000).expand(200, -1, -1)
    target = sample_chair_clouds(1, 1000, 1).expand(200, -1, -1)
    estimates = SampledChamfer(samples=200)(Comparison(Completion(prediction), target))
    assert_close(estimates.mean(), ops.chamfer(prediction[:1], target[:1])[0], rtol=0.01, atol=0)


def test_crowding_penalizes_only_distances_below_spacing():
    line = functional.pad(torch.tensor([[[0.0], [0.01], [1]]]), (0, 2))
    loss = Crowding(spacing=0.04, neighbours=1)(Comparison(Completion(line), line))
    assert_close(loss, torch.tensor([0.02]))
