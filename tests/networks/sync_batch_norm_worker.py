"""One of two ranks that run networks converted to ``SyncBatchNorm``.

torch synchronizes batch norm on accelerators only, so the ranks patch in a CPU forward pass.
"""

import torch
from torch import distributed, nn

WORLD_SIZE = 2


def get_running_statistics(network):
    """Return the running means and variances by name."""
    return {name: buffer for name, buffer in network.named_buffers() if "running_" in name}


def normalize_across_ranks(norm, features):
    """Stand in for ``SyncBatchNorm.forward`` by gathering the rows of all ranks."""
    assert norm.training
    channels_last = features.movedim(1, -1)
    rows = channels_last.flatten(0, -2)
    gathered = [torch.empty_like(rows) for _ in range(WORLD_SIZE)]
    distributed.all_gather(gathered, rows.contiguous())
    state = (norm.running_mean, norm.running_var, norm.weight, norm.bias)
    output = nn.functional.batch_norm(torch.cat(gathered), *state, True, norm.momentum, norm.eps)
    local_output = output.chunk(WORLD_SIZE)[distributed.get_rank()]
    return local_output.view(channels_last.shape).movedim(-1, 1)


@torch.no_grad()
def run_rank(rank, directory, timeout):
    """Run each network in ``inputs.pt`` on this rank's sample, and save its statistics."""
    torch.set_num_threads(1)
    store = distributed.FileStore(str(directory / "store"), WORLD_SIZE)
    distributed.init_process_group(
        "gloo", store=store, rank=rank, world_size=WORLD_SIZE, timeout=timeout
    )
    nn.SyncBatchNorm.forward = normalize_across_ranks
    networks, partial = torch.load(directory / "inputs.pt", weights_only=False)
    for network in networks.values():
        nn.SyncBatchNorm.convert_sync_batchnorm(network)(partial[rank : rank + 1])
    statistics = {name: get_running_statistics(network) for name, network in networks.items()}
    torch.save(statistics, directory / f"{rank}.pt")
    distributed.destroy_process_group()
