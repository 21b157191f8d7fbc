"""Start a SolidMendNet from a trained MendNet: python -m scripts.widen MEND OUT.safetensors

Units are copied and share their outgoing weights, so the wider network computes nearly the same
(Chen et al., Net2Net, ICLR 2016). New attention layers start at zero, and the field at random.
"""

import sys

import torch

from pointmend.inference import export, load_network
from pointmend.networks import SolidMendNet
from pointmend.networks.mend.local_features import LOCAL_FEATURE_COUNT
from pointmend.networks.mend.sensor import SENSOR_FEATURE_COUNT

NEW_UNIT = -1


def map_units(source_count, target_count, group_count=1):
    """Return the source unit that each target unit copies, within each of the equal groups."""
    group_size = source_count // group_count
    offsets = torch.arange(target_count // group_count) % group_size
    return (torch.arange(group_count)[:, None] * group_size + offsets).flatten()


def widen_matrix(weight, rows, columns):
    """Split each column randomly among its copies, which breaks their symmetry in training."""
    weight = weight[rows]
    is_copy = columns != NEW_UNIT
    same_source = (columns[:, None] == columns).float()
    noise = 0.5 * weight.std() * torch.randn(len(rows), len(columns))
    shared_part = (weight[:, columns] - noise @ same_source) / same_source.sum(0)
    return shared_part * is_copy + noise * is_copy


def map_local_feature_columns(source, target, source_count, target_count):
    """Map the inputs of a layer that reads hidden units, local features and sensor features."""
    source_mirror_count = len(source.mirror_signs)
    mirrors = torch.arange(len(target.mirror_signs))  # they must be the source's first ones
    local = (torch.arange(LOCAL_FEATURE_COUNT)[:, None] * source_mirror_count + mirrors).flatten()
    hidden_count = source_count - LOCAL_FEATURE_COUNT * source_mirror_count
    hidden = map_units(hidden_count, target_count - len(local) - SENSOR_FEATURE_COUNT)
    return torch.cat([hidden, hidden_count + local, torch.full((SENSOR_FEATURE_COUNT,), NEW_UNIT)])


def widen_network(source, target):
    """Initialize ``target`` in place from the narrower ``source``, and return it."""
    source_state = source.state_dict()
    source_state |= {
        name.replace("locator", "up_finder"): value
        for name, value in source_state.items()
        if "head.layers.2" not in name
    }
    for name, value in target.state_dict().items():
        if name not in source_state:
            if name.startswith("rounds") and ("merge" in name or "mlp.layers.1" in name):
                value.zero_()
            continue
        weight = source_state[name]
        if name == "roles":
            value.copy_(weight[..., map_units(weight.shape[2], value.shape[2])])
            continue
        group_count = 1
        if "project" in name:
            group_count = 3  # query, key and value
        elif "split.f" in name:
            group_count = target.split.children_per_token
        rows = map_units(len(weight), len(value), group_count)
        if weight.ndim == 1:
            value.copy_(weight[rows])
            continue
        if name.endswith(("read.layers.0.weight", "patches.mlp.layers.0.weight")):
            columns = map_local_feature_columns(source, target, weight.shape[1], value.shape[1])
        else:
            columns = map_units(weight.shape[1], value.shape[1])
        value.copy_(widen_matrix(weight, rows, columns))
    return target


if __name__ == "__main__":
    torch.manual_seed(0)
    export(widen_network(load_network(sys.argv[1]), SolidMendNet()), sys.argv[2])
