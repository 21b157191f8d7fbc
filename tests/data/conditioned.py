"""Sources, datasets and networks with inputs besides coordinates."""

import random

import numpy as np
import torch
from torch import nn

import pointmend
from pointmend import data
from pointmend.networks import CompletionNetwork

CATEGORIES = ("car", "chair", "lamp")


def compute_attributes(points):
    """Return normals that rotate with ``points``, and colors that rotation about y preserves."""
    normals = points / np.linalg.norm(points, axis=-1, keepdims=True).clip(1e-9)
    return normals, np.abs(normals[..., 1:2]).repeat(3, -1)


class AttributeSource(data.Source):
    """Scans of different sizes, with normals and colors as extras or as columns."""

    def __init__(self, categories, uses_columns):
        self.shapes = [data.Shape(name, str(index)) for name in categories for index in range(2)]
        self.uses_columns = uses_columns

    def fingerprint(self):
        return self.shapes

    def complete(self, index):
        return np.random.default_rng(index).uniform(-0.4, 0.4, (40, 3)).astype(np.float32)

    def scan(self, index, view, rng):
        points = self.complete(index)[: 12 + 4 * index]
        return np.hstack([points, *compute_attributes(points)]) if self.uses_columns else points

    def draw(self, index, view, rng, count, names):
        drawn = super().draw(index, view, rng, count, names)
        normals, colors = compute_attributes(drawn.scan[:, :3])
        shape = self.shapes[index]
        values = {"normals": normals, "color": colors, "tokens": np.array([index, 2**40])}
        values |= {"caption": f"a {shape.category}", "image": np.full((3, 2, 2), index / 10)}
        drawn.extras.update({name: values[name] for name in names if name in values})
        return drawn


class AttributeData(data.CompletionDataModule):
    """The validation split has only the last category, and ``test`` one that training lacks."""

    uses_columns = False

    def source(self, split):
        categories = {"train": CATEGORIES, "val": CATEGORIES[2:], "test": ("bed",)}[split]
        return AttributeSource(categories, self.uses_columns)


def declare_inputs(**attributes):
    """Return a network that only declares its inputs."""
    network = CompletionNetwork()
    vars(network).update({"input_points": 16} | attributes)
    return network


@pointmend.register_network("conditioned_toy")
class ConditionedNetwork(CompletionNetwork):
    """Takes normals as channels, colors per point, and a category."""

    input_points = 16
    input_attributes = ("normals",)
    conditions = ("color", "category")

    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(9, 3)
        self.embedding = nn.Embedding(len(CATEGORIES), 3)

    def forward(self, partial, color, category):
        coarse = self.layer(torch.cat([partial, color], dim=2))
        return coarse, coarse + 0.1 * self.embedding(category)[:, None]


class PoinTrDataset(torch.utils.data.Dataset):
    """Yields ``(taxonomy_id, model_id, (partial, gt))``, and mirrors both with Python's RNG."""

    taxonomy_ids = ("02958343", "02958343", "02958343", "03001627")

    def __init__(self, mirror=False):
        self.mirror = mirror

    def __len__(self):
        return len(self.taxonomy_ids)

    def __getitem__(self, index):
        target = torch.rand(32, 3, generator=torch.Generator().manual_seed(index))
        if self.mirror:
            target[:, 0] *= random.choice((-1, 1))
        return self.taxonomy_ids[index], f"model{index // 2}", (target[:16], target)
