"""The built-in config files."""

import itertools

import hydra
import pytest
import torch
import yaml

from pointmend.experiments.builders import instantiate_module
from pointmend.experiments.config.composition import compose
from pointmend.experiments.config.groups import (
    CONFIG_DIRECTORY,
    CONFIG_MODULE,
    list_command_options,
    list_group_options,
)
from pointmend.experiments.config.instantiation import instantiate
from pointmend.training.optimizers import Muon


@pytest.mark.slow
def test_compose_accepts_every_option():
    groups = ("loss", "optim", "data", "hardware", "logger", "callbacks", "schedule", "variant")
    choices = [[f"{group}={name}" for name in list_group_options(group)] for group in groups]
    # Composing is slow, so each configuration takes the next option of every group.
    commands = [["model=sfa_rfa", *filter(None, row)] for row in itertools.zip_longest(*choices)]
    commands += [["model=mend", f"size={size}"] for size in list_group_options("size")]
    for overrides in commands:
        config = compose("train", overrides)
        assert max(config.trainer.max_epochs, config.trainer.max_steps) > 0, overrides
        assert config.data.batch_size > 0, overrides


@pytest.mark.parametrize(
    ("overrides", "optimizer_class", "learning_rate"),
    [
        ("model=mend size=small", Muon, 4e-3),
        ("model=mend size=small optim=pcn", torch.optim.Adam, 1e-4),
        ("model=mend size=large", Muon, 2e-3),
        ("model=mend size=large optim=pcn", torch.optim.Adam, 1e-4),
        ("model=pointr size=small", Muon, 4e-3),
        ("model=pointr size=small optim=quick", torch.optim.AdamW, 4e-3),
        ("experiment=adapointr size=small", Muon, 4e-3),
    ],
)
def test_optim_group_selects_optimizer_at_any_size(overrides, optimizer_class, learning_rate):
    make_optimizer = instantiate(compose("train", overrides.split()), "optim.optimizer")
    optimizer = make_optimizer([torch.nn.Parameter(torch.ones(1))])
    assert (type(optimizer), optimizer.defaults["lr"]) == (optimizer_class, learning_rate)


@pytest.mark.slow
def test_experiment_with_another_model_keeps_its_optimizer(capture_configs):
    configs = capture_configs(
        "-m", "experiment=adapointr,pcn", "model=custom,mend", "data=generated", "optim.steps=5"
    )
    expected = [
        compose("train", [f"experiment={name}", "optim.steps=5"]).optim
        for name in ("adapointr", "pcn")
    ]
    assert [config.optim for config in configs] == [expected[0]] * 2 + [expected[1]] * 2
    assert compose("train", ["experiment=adapointr", "optim=pcn"]).optim.steps == 300_000


@pytest.mark.slow
def test_paper_experiment_has_data_and_seed_of_released_one():
    for name in list_group_options("experiment"):
        if name.endswith("_paper"):
            released_name = "sfa_rfa" if name == "sfa_paper" else name.removesuffix("_paper")
            config = compose("train", [f"experiment={name}"])
            expected = compose("train", [f"experiment={released_name}"])
            assert (config.data, config.seed) == (expected.data, expected.seed)


def test_vepcn_trains_on_all_views_with_edge_ratio_of_dataset():
    assert compose("train", ["experiment=vepcn"]).data.all_views
    for dataset, ratio in ("pcn", 1.8), ("shapenet12", 5.0):
        assert compose("train", ["model=vepcn", f"data={dataset}"]).model.detector_ratio == ratio


@pytest.mark.slow
@pytest.mark.parametrize("name", list_command_options("train", "ablation"))
def test_ablation_rows_build_and_differ(name):
    ablation = yaml.safe_load((CONFIG_DIRECTORY / "ablation" / f"{name}.yaml").read_text())
    axes = [
        [f"{key}={value}" for value in values.split(",")]
        for key, values in ablation["hydra"]["sweeper"]["params"].items()
    ]
    rows = list(itertools.product(*axes))

    overrides = (f"ablation={name}", "size=small", "optim.steps=1")
    configs = [compose("train", [*overrides, *row]) for row in rows]

    assert len({str(config) for config in configs}) == len(rows)
    assert all(instantiate_module(config).loss.terms for config in configs)


def test_variant_selects_its_model():
    config = compose("train", ["ablation=vepcn_models", "variant=sparse_pcn"])
    assert (config.model.coarse_points, list(config.loss.weights)) == (512, ["final", "coarse"])


def test_slurm_preset_requests_one_task_per_gpu_and_requeues():
    with hydra.initialize_config_module(CONFIG_MODULE):
        config = hydra.compose(
            "train", ["hardware=slurm", "hardware.devices=4"], return_hydra_config=True
        )
    launcher = config.hydra.launcher
    assert launcher._target_.endswith("SlurmLauncher") and launcher.max_num_timeout > 0
    assert (launcher.tasks_per_node, launcher.gpus_per_node, launcher.nodes) == (4, 4, 1)
