"""Reference implementations of the baselines, which build every concatenation."""

import torch

from tests.reference.layers import call_mlp_layers, repeat_rows
from tests.reference.sfa import apply_folding


def encode_cloud(network, partial):
    """Return the global feature of PCN's encoder, (B, C)."""
    features = call_mlp_layers(network.encoder.first, partial)
    features = torch.cat([features, repeat_rows(features.amax(1), partial.shape[1])], dim=-1)
    return call_mlp_layers(network.encoder.second, features).amax(1)


def run_fc(network, partial):
    """Return the output points of ``FC``."""
    code = encode_cloud(network, partial)
    return call_mlp_layers(network.decoder, code).view(len(partial), -1, 3)


def run_folding(network, partial):
    """Return the output points of ``FoldingNet``."""
    code = repeat_rows(encode_cloud(network, partial), len(network.grid))
    grid = network.grid.expand(len(partial), -1, -1)
    first_fold = call_mlp_layers(network.first, torch.cat([code, grid], dim=-1))
    return call_mlp_layers(network.second, torch.cat([code, first_fold], dim=-1))


def run_pcn_stages(network, partial):
    """Return the coarse points and the output points of ``PCN``."""
    code = encode_cloud(network, partial)
    coarse = call_mlp_layers(network.decoder, code).view(len(partial), -1, 3)
    return coarse, apply_folding(network.folding, coarse, repeat_rows(code, coarse.shape[1]))


def run_pcn(network, partial):
    """Return the output points of ``PCN``."""
    _, points = run_pcn_stages(network, partial)
    return points


def run_topnet(network, partial):
    """Return the output points of ``TopNet`` with its published node width."""
    code = encode_cloud(network, partial)
    nodes = call_mlp_layers(network.root, code).tanh()
    for level in (*network.levels, network.leaves):
        nodes = nodes.view(len(partial), -1, 8)
        inputs = torch.cat([nodes, repeat_rows(code, nodes.shape[1])], dim=-1)
        nodes = call_mlp_layers(level, inputs).tanh()
    return nodes.view(len(partial), -1, 3)
