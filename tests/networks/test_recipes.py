"""The configured loss and the published training recipe of each network."""

from functools import cache

import pytest
from torch.testing import assert_close

from pointmend import ops
from pointmend.experiments.builders import instantiate_module
from pointmend.experiments.config.composition import compose
from pointmend.experiments.config.groups import list_group_options
from tests.helpers import build_module
from tests.networks.helpers import STEP_TARGET, count_parameters, run_training_step

pytestmark = pytest.mark.slow

# These experiments are sized for a CPU, and train on generated data.
CPU_EXPERIMENT_DATA = {
    "mend_shipped": "VariedDataModule",
    "mend_solid": "MixedDataModule",
    "mend_views": "MixedDataModule",
}
BENCHMARK_DATA = {
    "shapenet55": "ShapeNet55DataModule",
    "projected_shapenet": "ProjectedShapeNetDataModule",
}

run_default_step = cache(run_training_step)


@pytest.mark.parametrize(
    ("model", "term_name"),
    [
        (model, term_name)
        for model in ("sfa_rfa", "vepcn", "pcn")
        for term_name in compose("train", [f"model={model}"]).loss.weights
    ],
)
def test_loss_with_zero_weight_drops_term(model, term_name):
    module, completion, terms = run_default_step(model)
    reduced_loss = build_module(model, "size=small", f"loss.weights.{term_name}=0").loss

    result = reduced_loss(completion, STEP_TARGET)

    # The weight of an edge term follows that of the shape's term.
    assert set(result.terms) == set(terms) - {term_name, f"edge_{term_name}"}
    expected_total = sum(module.loss.weights[name] * terms[name] for name in result.terms)
    assert_close(result.total, expected_total)


def test_pcn_emd_loss_scores_coarse_stage_by_soft_emd():
    _, completion, terms = run_training_step("pcn", "loss=pcn_emd")
    coarse = completion.stages["coarse"]
    expected = ops.emd(coarse, STEP_TARGET[:, : coarse.shape[1]], "soft").mean()
    assert_close(terms["coarse"], expected, rtol=0.03, atol=0)


@pytest.mark.parametrize("experiment", list_group_options("experiment"))
def test_experiment_builds_at_full_and_small_size(experiment):
    full_config = compose("train", [f"experiment={experiment}", "size=full"])
    small_config = compose("train", [f"experiment={experiment}", "size=small"])
    full_count = count_parameters(instantiate_module(full_config))
    small_count = count_parameters(instantiate_module(small_config))

    if experiment in CPU_EXPERIMENT_DATA:
        assert full_count > small_count
        data_class_name = CPU_EXPERIMENT_DATA[experiment]
    else:
        assert full_count > 3 * small_count
        data_class_name = BENCHMARK_DATA.get(experiment.partition("_")[2], "PCNDataModule")
    assert full_config.data._target_.endswith(data_class_name)


# Each parameter count is the authors', minus that of the layers that their code never uses.
@pytest.mark.parametrize(
    (
        "experiment",
        "parameter_count",
        "generated_points",
        "learning_rate",
        "decay",
        "batch_size",
        "epoch_count",
        "gradient_clip",
    ),
    [
        ("pointr", 42_498_054 - 11_221_248, 14336, 5e-4, 0.9, 48, 301, None),
        ("pointr_shapenet55", 42_104_454 - 11_221_248, 6144, 5e-4, 0.76, 96, 201, None),
        ("adapointr", 32_494_657 - 768, 16384, 1e-4, 0.9, 16, 601, 10),
        ("adapointr_shapenet55", 32_470_033 - 768, 8192, 1e-4, 0.9, 48, 601, 10),
        ("adapointr_projected_shapenet", 32_470_033 - 768, 8192, 1e-4, 0.9, 48, 601, 10),
    ],
)
def test_pointr_family_experiment_matches_published_recipe(
    experiment,
    parameter_count,
    generated_points,
    learning_rate,
    decay,
    batch_size,
    epoch_count,
    gradient_clip,
):
    config = compose("train", [f"experiment={experiment}"])
    module = instantiate_module(config)
    network = module.network

    assert count_parameters(network) == parameter_count
    assert network.queries * getattr(network, "patch_points", 64) == generated_points
    assert network.scale == (2 if "55" in experiment else 1)
    assert module.lr == learning_rate
    assert module.schedule(21, 600) == decay
    assert config.data.batch_size == batch_size
    assert config.trainer.max_epochs == epoch_count
    assert config.trainer.gradient_clip_val == gradient_clip
    for group in module.make_optimizer(network.parameters()).param_groups:
        for parameter in group["params"]:
            assert group["weight_decay"] == (5e-4 if parameter.ndim > 1 else 0)


@pytest.mark.parametrize(
    ("experiment", "parameter_count", "recipe", "rate_factors"),
    [
        (
            "snowflakenet",
            19_320_812 - 3200,
            {"lr": 1e-3, "weight_decay": 0, "batch_size": 32, "epochs": 399},
            {49: 1, 50: 0.5, 100: 0.25},
        ),
        (
            "seedformer",
            3_311_820 - 3200,
            {"lr": 1e-3, "weight_decay": 0, "batch_size": 48, "epochs": 400},
            {0: 0.05, 19: 1, 170: 0.1},
        ),
        (
            "symmcompletion",
            13_278_058 - 328_832,
            {"lr": 2e-4, "weight_decay": 5e-4, "batch_size": 48, "epochs": 421},
            {0: 0.05, 1: 0.05, 20: 1, 221: 0.525, 421: 0.05},
        ),
    ],
)
def test_upsampling_network_experiment_matches_published_recipe(
    experiment, parameter_count, recipe, rate_factors
):
    config = compose("train", [f"experiment={experiment}"])
    module = instantiate_module(config)
    (group,) = module.make_optimizer(module.parameters()).param_groups

    assert count_parameters(module) == parameter_count
    assert group["lr"] == recipe["lr"]
    assert group["weight_decay"] == recipe["weight_decay"]
    assert config.data.batch_size == recipe["batch_size"]
    assert config.trainer.max_epochs == recipe["epochs"]
    assert module.schedule.interval == "epoch"
    actual_factors = {epoch: module.schedule(epoch, 999) for epoch in rate_factors}
    assert actual_factors == pytest.approx(rate_factors)
