"""Each config key of an SFA ablation changes the component that it names."""

import pytest
import torch

from tests.networks.helpers import STEP_PARTIAL, record_inputs, run_training_step

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("overrides", "known_levels", "missing_levels", "residual"),
    [
        (["model.aggregation=rfa"], [5, 4, 3, 2, 1], [5, 4, 3, 2, 1], True),
        (["model.aggregation=none"], [5, 4, 3, 2, 1], [5, 4, 3, 2, 1], False),
        (["model.aggregation=glfa"], [3, 2, 1], [5, 4, 3], False),
        (["model.aggregation=glfa", "model.glfa_levels=1"], [1], [5], False),
        (["model.aggregation=glfa", "model.glfa_levels=4"], [4, 3, 2, 1], [5, 4, 3, 2], False),
        (["model.aggregation=glfa", "model.levels=6"], [4, 3, 2, 1], [6, 5, 4, 3], False),
        (["model.aggregation=glfa", "model.levels=1"], [1], [1], False),
        (["model.levels=2"], [2, 1], [2, 1], True),
    ],
)
def test_aggregation_selects_levels_of_each_part(overrides, known_levels, missing_levels, residual):
    network = run_training_step("sfa_rfa", *overrides).module.network
    parts = [(part.levels, part.residual) for part in network.expansions.values()]
    assert parts == [(known_levels, False), (missing_levels, residual)]
    assert set(network.features(STEP_PARTIAL).levels) == {*known_levels, *missing_levels}


@pytest.mark.parametrize("model", ["sfa_rfa", "sfa_glfa"])
@pytest.mark.parametrize(("known_branches", "missing_branches"), [(8, 0), (6, 2), (2, 6), (0, 8)])
def test_branch_counts_set_size_of_each_part(model, known_branches, missing_branches):
    completion = run_training_step(
        model,
        f"model.known_branches={known_branches}",
        f"model.missing_branches={missing_branches}",
    ).completion
    sizes = {name: cloud.shape[1] for name, cloud in completion.stages.items()}
    assert sizes.get("known", 0) == 256 * known_branches
    assert sizes.get("missing", 0) == 256 * missing_branches
    assert completion.points.shape[1] == 2048


@pytest.mark.parametrize("source", ["tnet", "original"])
def test_missing_coordinates_selects_input_of_missing_part(source):
    network = run_training_step("sfa_rfa", f"model.missing_coordinates={source}").module.network
    _, coordinates, _ = record_inputs(network.expansions["missing"], network, STEP_PARTIAL)
    assert torch.equal(coordinates, STEP_PARTIAL) == (source == "original")


def test_disabled_refinement_outputs_coarse_cloud():
    _, completion, terms = run_training_step("sfa_rfa", "model.refine=false")
    assert completion.points is completion.stages["coarse"]
    assert set(terms) == {"coarse", "final"}


def test_frozen_score_gets_no_gradient():
    network = run_training_step("sfa_rfa", "model.score=frozen").module.network
    assert all(parameter.grad is None for parameter in network.selection.parameters())


def test_learned_score_gets_gradient():
    network = run_training_step("sfa_rfa", "model.score=learned").module.network
    assert all(parameter.grad.any() for parameter in network.selection.parameters())


def test_paper_experiment_applies_values_of_paper():
    module = run_training_step("sfa_glfa", "experiment=sfa_paper").module
    network = module.network
    assert [level.radius for level in network.features.abstractions] == [0.1, 0.2, 0.3, 0.4, 0.5]
    assert network.features.global_level == 5
    assert network.features.strides[4] == 32
    assert network.tnet(torch.zeros(2, 9, 3)).any()  # it has a translation
    assert network.folding.mlp.get_layer(0).in_features == 2 + 3 + 32  # no global feature
    assert module.loss.weight("final", 0) == 2
    assert module.loss.weight("coarse", 0) == 1
