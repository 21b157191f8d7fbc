"""The forward passes and losses of the reference networks, behind one interface for ``steps``."""

from functools import partial

import torch

from tests.reference import baselines, pointr, sfa, snowflake, symmcompletion, vepcn

VEPCN_GRID_SIZE = 32
DENOISING_NOISE_STD = 0.01


def run_adapointr(network, partial_cloud):
    """Run the reference AdaPoinTr, with its denoising queries in training."""
    if not network.training:
        return pointr.run_adapointr(network, partial_cloud)
    noise = DENOISING_NOISE_STD * torch.randn_like(partial_cloud[:, : network.denoising_queries])
    return pointr.run_adapointr(network, partial_cloud, noise)


def run_folding_stages(network, partial_cloud):
    """Run the reference FoldingNet, whose only stage is its output."""
    return [baselines.run_folding(network, partial_cloud)]


def compute_sfa_loss(stages, target):
    """Compute SFA's loss, with a weight of 1 for the final stage."""
    return sfa.compute_loss(stages, target, 1)


def sum_chamfer_distances(stages, target):
    """Sum the Chamfer distances of all stages."""
    return sum(sfa.compute_chamfer(stage, target) for stage in stages)


def compute_vepcn_loss(stages, target, edges):
    """Sum VE-PCN's losses for the completed cloud and for the edges."""
    completion_loss = vepcn.compute_loss(stages[1], target, VEPCN_GRID_SIZE, True)
    return completion_loss + vepcn.compute_loss(stages[0], edges, VEPCN_GRID_SIZE, False)


# For each model: ``run(network, partial_cloud)``, and ``compute_loss(stages, target, **labels)``.
REFERENCES = {
    "sfa_rfa": (partial(sfa.run_sfa, aggregation="rfa"), compute_sfa_loss),
    "sfa_glfa": (partial(sfa.run_sfa, aggregation="glfa"), compute_sfa_loss),
    "vepcn": (vepcn.run_vepcn, compute_vepcn_loss),
    "pcn": (baselines.run_pcn_stages, sum_chamfer_distances),
    "folding": (run_folding_stages, sum_chamfer_distances),
    "pointr": (pointr.run_pointr, pointr.compute_loss),
    "adapointr": (run_adapointr, pointr.compute_loss),
    "snowflakenet": (snowflake.run_snowflakenet, snowflake.compute_loss),
    "seedformer": (snowflake.run_seedformer, snowflake.compute_seedformer_loss),
    "symmcompletion": (symmcompletion.run_symmcompletion, symmcompletion.compute_loss),
}
# The others search with a distance matrix, as their authors' code does, and use this library's
# sampling and Chamfer distance.
MODELS_WITH_PEER_SEARCHES = {"sfa_rfa", "sfa_glfa", "vepcn", "pcn", "folding"}


def prepare_reference(model, module):
    """Undo this library's weight layouts in ``module``, and return the reference of ``model``.

    Returns:
        ``predict(partial_cloud)``, ``compute_loss(stages, target, **labels)``, and an optimizer
        with torch's default implementation.
    """
    for weight in module.network.parameters():
        weight.data = weight.data.contiguous()
    run_network, compute_loss = REFERENCES[model]
    optimizer = module.make_optimizer(module.network.parameters(), fused=None)
    return partial(run_network, module.network), compute_loss, optimizer


def use_peer_searches():
    """Make the reference networks of this process search with pykdtree and fpsample."""
    from benchmarks import peers  # not needed, and often not installed, on a GPU machine

    sfa.ops = peers
    vepcn.ops = peers
