"""Scores of networks that draw random numbers in evaluation mode."""

from statistics import fmean

import pytest
import torch
from torch.utils.data import DataLoader

from pointmend.data import as_batch
from pointmend.evaluation.results import read_per_sample
from pointmend.evaluation.seeding import predict_reproducibly
from pointmend.training import CompletionModule
from tests.training.toy import (
    NOISE_SOURCES,
    OWN_TRAINER,
    TOY_RUN,
    ToyNetwork,
    make_pairs,
    make_quiet_trainer,
    run_command,
)


@pytest.mark.parametrize("accelerator", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("noise_source", NOISE_SOURCES)
@OWN_TRAINER
def test_stochastic_network_has_one_score_at_any_batch_size(noise_source, accelerator):
    module = CompletionModule(ToyNetwork(noise_source))

    def compute_score(batch_size):
        loader = DataLoader(make_pairs(5), batch_size)
        trainer = make_quiet_trainer(accelerator=accelerator)
        return trainer.validate(module, loader, verbose=False)[0]["val/cd_l1"]

    scores = [compute_score(batch_size) for batch_size in (1, 3, 5)]
    module.network.noise_source = None

    assert scores == pytest.approx([scores[0]] * 3, rel=1e-6)
    assert compute_score(5) != pytest.approx(scores[0], rel=1e-3)


def test_predict_reproducibly_draws_other_noise_for_each_sample_and_keeps_rng_state():
    initial_state = torch.get_rng_state()
    batch = as_batch(torch.arange(6.0).view(2, 1, 3))

    noise = predict_reproducibly(lambda samples: torch.randn_like(samples.partial), batch)

    assert not torch.equal(noise[0], noise[1])
    assert torch.equal(torch.get_rng_state(), initial_state)


def test_completions_depend_on_neither_batch_nor_their_count():
    def predict(samples):
        return samples.partial + torch.randn_like(samples.partial)

    scans = torch.rand(3, 2, 3)

    completions = predict_reproducibly(predict, as_batch(scans), completion_count=4)

    assert len(completions.flatten(0, 1).unique(dim=0)) == 12
    assert torch.equal(completions[:, 0], predict_reproducibly(predict, as_batch(scans)))
    assert torch.equal(completions[2:, :2], predict_reproducibly(predict, as_batch(scans[2:]), 2))


def test_predict_reproducibly_calls_deterministic_function_once():
    batch_sizes = []

    def predict(samples):
        batch_sizes.append(len(samples.partial))
        return samples.partial

    predict_reproducibly(predict, as_batch(torch.rand(4, 2, 3)))

    assert batch_sizes == [4]


@pytest.mark.slow
def test_best_checkpoint_of_stochastic_network_scores_the_same_in_evaluate(tmp_path, capsys):
    overrides = *TOY_RUN, "model.noise_source=torch"
    train_results = run_command(tmp_path / "run", "train", *overrides, "trainer.max_steps=3")
    checkpoint = f"ckpt={tmp_path}/run/checkpoints/best.ckpt"
    options = "split=val", "data.batch_size=2", "completions=3"

    val_results = run_command(tmp_path / "val", "evaluate", *overrides, checkpoint, *options)

    assert val_results["cd_l1"] == pytest.approx(train_results["cd_l1"], rel=1e-6)
    assert val_results["best_cd_l1"] < val_results["cd_l1"]
    assert val_results["completions"] == 3
    samples = read_per_sample(tmp_path / "val")
    assert val_results["tmd"] == pytest.approx(fmean(float(row["tmd"]) for row in samples))
    assert "TMD" in capsys.readouterr().out
