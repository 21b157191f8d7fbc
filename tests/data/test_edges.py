"""Edge labels in training batches."""

import pytest
import torch

from pointmend.geometry import EdgeLabeller
from tests.data.helpers import build_small_data


@pytest.mark.slow
def test_requested_edges_reach_training_batches_and_are_cached_by_settings(monkeypatch):
    data = build_small_data(edges=EdgeLabeller(k=20, points=128))
    assert next(iter(data.train_dataloader())).extras == {}
    data.request_extras(["edges"])
    batch = next(iter(data.train_dataloader()))
    assert torch.equal(batch.extras["edges"], data.edges.targets(batch.complete))

    monkeypatch.setattr(EdgeLabeller, "label", None)  # a cache miss now raises TypeError
    build_small_data(edges=EdgeLabeller(k=20, points=128)).request_extras(["edges"])
    with pytest.raises(TypeError):
        build_small_data(edges=EdgeLabeller(k=21, points=128)).request_extras(["edges"])
