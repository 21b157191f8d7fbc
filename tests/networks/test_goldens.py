"""Every stage, loss term and gradient norm matches what the authors' code computes."""

import pytest
import torch

from pointmend.data import as_batch
from pointmend.losses import Comparison
from tests.golden import Golden
from tests.helpers import build_module
from tests.networks.helpers import record_calls

pytestmark = pytest.mark.slow

# For each golden stage, the module that outputs it.
SHARED_POINTR_STAGES = {
    "edge1": "dgcnn.layers.0",
    "edge4": "dgcnn",
    "encoder0": "encoder.0",
    "memory": "encoder.5",
    "queries": "query",
    "decoder0": "decoder.0",
    "decoded": "decoder.7",
    "patches": "reduce",
}
POINTR_STAGES = {
    "pointr": SHARED_POINTR_STAGES | {"fold1": "folds.0"},
    "adapointr": SHARED_POINTR_STAGES | {"predicted": "predictor", "scores": "ranking"},
}
SYMMCOMPLETION_STAGES = {
    "sa1": "symmetry.abstraction",
    "key_features": "symmetry.transformer",
    "affine": "symmetry.affine",
    "mirror_features": "mirror_encoder",
    "local1": "stages.0.local",
    "with_keys1": "stages.0.with_keys",
    "with_mirror1": "stages.0.with_mirror",
    "fused1": "stages.0.with_itself",
    "local2": "stages.1.local",
    "with_keys2": "stages.1.with_keys",
    "with_mirror2": "stages.1.with_mirror",
    "fused2": "stages.1.with_itself",
}


@torch.no_grad()
def run_with_hooks(network, module_names, scans):
    """Return the completion, and the last call to each of the named modules."""
    with record_calls({name: network.get_submodule(name) for name in module_names}) as calls:
        completion = network(scans)
    return completion, {name: module_calls[-1] for name, module_calls in calls.items()}


def list_outer_blocks(network):
    """Name the blocks that can be hooked without disabling any fused path."""
    inner_name_parts = (".attention.", ".features", ".rest")
    return [
        name
        for name, block in network.named_modules()
        if list(block.children()) and not any(part in name for part in inner_name_parts)
    ]


def collect_pointr_stages(network, model, scans):
    """Return the completion of PoinTr or AdaPoinTr, and the golden stages by name."""
    stage_modules = POINTR_STAGES[model]
    module_names = {*stage_modules.values(), "position", "predictor"}
    completion, calls = run_with_hooks(network, module_names, scans)
    stages = {stage: calls[name].output for stage, name in stage_modules.items()}
    if model == "adapointr":
        stages["scores"] = stages["scores"].sigmoid()
    return completion, stages | {
        "centres": calls["position"].inputs[0],
        "global": calls["predictor"].inputs[0],
        "coarse": completion.stage("coarse"),
        "fine": completion.points,
    }


def collect_snowflake_stages(network, scans):
    """Return the completion of SnowflakeNet or SeedFormer, and the golden stages by name."""
    completion, calls = run_with_hooks(network, list_outer_blocks(network), scans)
    stages = completion.stages | {
        "global": calls["encoder"].output.code,
        "split": calls["seed_head"].inputs[0],
        "seed_features": calls["seed_head"].output.features,
    }
    for index in range(2):
        stages[f"sa{index + 1}"] = calls[f"encoder.abstractions.{index}"].output
        stages[f"attention{index + 1}"] = calls[f"encoder.transformers.{index}"].output
    for index, stage in enumerate(network.stages):
        name = f"stages.{index}"
        suffix = index + 1
        stages[f"u{suffix}"] = calls[f"{name}.embedding"].inputs[1]
        stages[f"q{suffix}"] = calls[f"{name}.embedding"].output
        stages[f"h{suffix}"] = calls[f"{name}.transformer"].output
        stages[f"p{suffix}"], stages[f"k{suffix}"] = calls[name].output
        if f"{name}.upsample" in calls:  # the fused path never builds this stage
            merged, attended = calls[f"{name}.upsample"].output
            stages[f"c{suffix}"] = merged[:, :, None] + stage.offspring.spawn(attended)
    return completion, stages


def collect_symmcompletion_stages(network, scans):
    """Return the completion of SymmCompletion, and the golden stages by name."""
    completion, calls = run_with_hooks(network, SYMMCOMPLETION_STAGES.values(), scans)
    stages = {stage: calls[name].output for stage, name in SYMMCOMPLETION_STAGES.items()}
    return completion, stages | completion.stages | {"fine": completion.points}


def add_golden_names(terms, total):
    """Add the names under which the golden files list the final term and the total."""
    return terms | {"p3": terms["final"], "fine": terms["final"], "total": total}


@pytest.mark.parametrize("model", POINTR_STAGES)
def test_pointr_family_matches_golden_stages_losses_and_gradients(model, real_data_directory):
    golden = Golden(model, real_data_directory)
    network = golden.build_network()
    loss = build_module(model, "size=small").loss

    completion, stages = collect_pointr_stages(network, model, golden.input)
    golden.assert_stages(stages)
    comparison = Comparison(completion, golden.target)
    terms = {name: loss.terms[name](comparison) for name in ("coarse", "final")}
    golden.assert_losses("eval_losses", add_golden_names(terms, sum(terms.values())))

    batch = as_batch((golden.input[:1], golden.target[:1]), torch.float64)
    noise = [golden.arrays["train_noise"].view(1, -1, 3)] if model == "adapointr" else []
    total, terms = loss(network.train().training_forward(batch, *noise), batch.complete)
    golden_terms = add_golden_names(terms, total) | {
        "rebuild": terms["coarse"] + terms["final"],
        "denoise": terms.get("denoising", 0) / 2,
    }
    golden.assert_losses("train_losses", golden_terms)
    total.backward()
    golden.assert_gradient_norms(network)


@pytest.mark.parametrize(
    ("model", "collect_stages"),
    [
        ("snowflakenet", collect_snowflake_stages),
        ("seedformer", collect_snowflake_stages),
        ("symmcompletion", collect_symmcompletion_stages),
    ],
)
def test_upsampling_network_matches_golden_stages_losses_and_gradients(
    model, collect_stages, real_data_directory
):
    golden = Golden(model, real_data_directory)
    network = golden.build_network()
    loss = build_module(model, "size=small").loss

    completion, stages = collect_stages(network, golden.input)
    golden.assert_stages(stages)
    del stages  # frees memory for the training pass
    comparison = Comparison(completion, golden.target)
    terms = {name: term(comparison) for name, term in loss.terms.items()}
    total = sum(loss.weights[name] * value for name, value in terms.items())
    golden.assert_losses("eval_losses", add_golden_names(terms, total))

    total, terms = loss(network.train()(golden.input[:1]), golden.target[:1])
    golden.assert_losses("train_losses", add_golden_names(terms, total))
    total.backward()
    golden.assert_gradient_norms(network)
