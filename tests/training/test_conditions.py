"""Conditioned and ported networks in every stage of a Trainer, and in ``evaluate``."""

from copy import deepcopy

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader

from pointmend import ops
from pointmend.errors import InputError
from pointmend.losses import Chamfer, WeightedLoss
from pointmend.networks.base import as_completion
from pointmend.networks.checkpoint import export, load_network
from pointmend.training import CompletionModule, evaluate
from tests.data.conditioned import CATEGORIES, AttributeData, ConditionedNetwork, PoinTrDataset
from tests.training.cuda_graph.emulation import emulate_cuda_graphs
from tests.training.toy import OWN_TRAINER, make_pairs, make_quiet_trainer

pytestmark = OWN_TRAINER


class CaptionNetwork(nn.Module):
    """A plain, stochastic module that returns its first three channels plus its conditions."""

    conditions = ("caption", "offset")

    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(()))

    def forward(self, partial, caption, offset):
        lengths = torch.tensor([len(text) for text in caption])
        shift = (lengths + offset)[:, None, None] + 0 * torch.rand(())
        return self.scale * partial[..., :3] + partial[..., 3:] + shift


class TwoStageNetwork(nn.Module):
    def __init__(self):
        super().__init__()
        self.coarse_layer = nn.Linear(3, 3)
        self.fine_layer = nn.Linear(3, 3)

    def forward(self, xyz):
        coarse = self.coarse_layer(xyz[:, :16].sort(1).values)
        return coarse, self.fine_layer(coarse)


def make_caption_loader():
    samples = [
        {
            "partial": torch.cat([scan, torch.ones(16, 1)], dim=1),
            "complete": torch.cat([scan + 1 + 3 * index, torch.zeros(16, 1)], dim=1),
            "caption": "a" * index,
            "offset": 2.0 * index,
        }
        for index, (scan, _) in enumerate(make_pairs(3))
    ]
    return DataLoader(samples, 2)


def test_conditions_and_channels_of_plain_loader_reach_every_stage():
    module = CompletionModule(CaptionNetwork(), lr=0)
    loader = make_caption_loader()
    trainer = make_quiet_trainer(max_epochs=1)

    trainer.fit(module, loader, loader)

    assert module.network.input_channels == 4
    assert trainer.callback_metrics["train/loss"] == pytest.approx(0, abs=1e-5)
    assert trainer.callback_metrics["val/cd_l1"] == pytest.approx(0, abs=1e-5)
    assert trainer.test(module, loader, verbose=False)[0]["test/f_score"] == 1
    expected = torch.cat([batch["complete"][..., :3] for batch in loader])
    torch.testing.assert_close(torch.cat(trainer.predict(module, loader)), expected)
    assert evaluate(module, loader, n_points=40)["f_score"] == 1
    module.network.conditions = ()
    with pytest.raises(InputError, match="takes 4 channels"):
        evaluate(module, DataLoader(make_pairs(1)))


def test_model_file_keeps_category_indices_for_other_splits(tmp_path):
    module = CompletionModule(ConditionedNetwork())
    trainer = make_quiet_trainer(max_epochs=1)
    trainer.fit(module, AttributeData())
    expected = trainer.callback_metrics["val/cd_l1"].item()
    trainer.save_checkpoint(tmp_path / "model.ckpt")
    export(tmp_path / "model.ckpt", tmp_path / "model.safetensors")

    class LampData(AttributeData):
        def source(self, split):
            return super().source("val")

    network = load_network(tmp_path / "model.safetensors")
    restored = make_quiet_trainer().validate(
        CompletionModule(ConditionedNetwork()), LampData(), tmp_path / "model.ckpt", verbose=False
    )

    assert tuple(network.category_names) == CATEGORIES
    assert evaluate(network, LampData())["cd_l1"] == pytest.approx(expected)
    assert restored[0]["val/cd_l1"] == pytest.approx(expected)
    assert evaluate(network, LampData(), stage="coarse")["cd_l1"] != pytest.approx(expected)
    with pytest.raises(InputError, match="got 'bed'"):
        evaluate(network, AttributeData())


def test_cuda_graph_with_conditions_matches_eager(monkeypatch):
    emulate_cuda_graphs(monkeypatch)
    networks = {True: ConditionedNetwork()}
    networks[False] = deepcopy(networks[True])
    for uses_graph, network in networks.items():
        module = CompletionModule(network, cuda_graph=uses_graph)
        trainer = make_quiet_trainer(max_steps=8, limit_val_batches=0)
        trainer.fit(module, AttributeData(batch_size=2))
        assert not uses_graph or module.captured_step.replay_count == 4

    torch.testing.assert_close(networks[True].state_dict(), networks[False].state_dict())
    with pytest.raises(InputError, match="'caption' as a tensor"):
        make_quiet_trainer(max_steps=1, limit_val_batches=0).fit(
            CompletionModule(CaptionNetwork(), cuda_graph=True), make_caption_loader()
        )


def test_pointr_module_and_loader_train_both_stages_and_average_over_categories():
    network = TwoStageNetwork()
    loader = DataLoader(PoinTrDataset(), 3)
    terms = {name: Chamfer(name) for name in ("coarse", "final")}
    module = CompletionModule(network, WeightedLoss(terms, dict.fromkeys(terms, 1)))
    trainer = make_quiet_trainer(max_epochs=1)

    trainer.fit(module, loader, loader)

    _, _, (scans, targets) = next(iter(DataLoader(PoinTrDataset(), 4)))
    distances = ops.chamfer(network(scans)[-1], targets).detach()
    expected = (distances[:3].mean() + distances[3]).item() / 2
    assert set(module.latest_terms) == {"coarse", "final"}
    assert trainer.callback_metrics["val/cd_l1"] == pytest.approx(expected)
    results = evaluate(network, loader)
    assert results["cd_l1"] == pytest.approx(expected)
    assert list(results["per_category"]) == ["car", "chair"]


def test_as_completion_names_stages_by_index_and_skips_other_entries():
    coarse, middle, fine = torch.rand(3, 2, 4, 3)

    completion = as_completion([coarse, None, middle, torch.rand(2, 8), fine])

    assert completion.points is fine
    assert completion.stages == {"coarse": coarse, "stage2": middle}
    with pytest.raises(InputError, match=r"got \(2, 3, 4\)"):
        as_completion((coarse, fine.mT))
