"""Every network converts to ``SyncBatchNorm`` and back."""

import copy
from datetime import timedelta

import pytest
import torch
from pytorch_lightning.plugins import TorchSyncBatchNorm
from torch.testing import assert_close

from tests.helpers import sample_chair_clouds
from tests.networks.helpers import VARIANTS, build_minimal_network, compute_flat_outputs
from tests.networks.sync_batch_norm_worker import WORLD_SIZE, get_running_statistics, run_rank
from tests.processes import START_METHOD

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("batch_size", [1, 3])
@pytest.mark.parametrize("variant", VARIANTS)
def test_conversion_and_reversal_in_one_process_preserve_results(variant, batch_size):
    network = build_minimal_network(variant)
    partial = sample_chair_clouds(batch_size, 160).double()
    converted = copy.deepcopy(network)
    plugin = TorchSyncBatchNorm()
    for convert in (plugin.apply, plugin.revert):
        converted = convert(converted)
        for training in (True, False):
            actual = compute_flat_outputs(converted.train(training), partial)
            expected = compute_flat_outputs(network.train(training), partial)
            assert_close(actual, expected)
            assert_close(converted.state_dict(), network.state_dict())
            assert all(layer.training == training for layer in converted.modules())
            if training:
                (actual.sin().sum() + expected.sin().sum()).backward()
                assert_close(
                    [parameter.grad for parameter in converted.parameters()],
                    [parameter.grad for parameter in network.parameters()],
                )


@pytest.mark.distributed
def test_two_ranks_with_one_sample_each_match_statistics_of_full_batch(tmp_path):
    """With one sample, some layers get a single row on each rank."""
    networks = {}
    for variant in VARIANTS:
        network = build_minimal_network(variant)
        if get_running_statistics(network):
            networks[variant] = network
    assert {"topnet", "sfa_rfa", "vepcn"} <= set(networks)
    partial = sample_chair_clouds(WORLD_SIZE, 160).double()
    torch.save((networks, partial), tmp_path / "inputs.pt")

    torch.multiprocessing.start_processes(
        run_rank, (tmp_path, timedelta(minutes=2)), WORLD_SIZE, start_method=START_METHOD
    )

    for network in networks.values():
        network(partial)
    expected = {name: get_running_statistics(network) for name, network in networks.items()}
    for rank in range(WORLD_SIZE):
        assert_close(torch.load(tmp_path / f"{rank}.pt"), expected)
