"""Wrote v1/ with the code of commit 459e18c. Never run it with later code: those files are the
record of what that release stored."""

import json
import shutil
from contextlib import chdir, suppress
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from pointmend.data.shapes import generate_shape

import pointmend
from pointmend.cli.main import main
from pointmend.training.callbacks import SeedEachStep

COMMON = "size=small hardware=cpu trainer.enable_progress_bar=false model.input_points=64"
COMMON += " optim.steps=8 optim.batch_size=2 data.target_points=128"
GENERATED = "data.train_shapes=8 data.val_shapes=4 data.test_shapes=4 data.complete_points=256"
PREPARED = "data=folder data.root=prepared"
RUNS = {
    "sfa": (
        PREPARED,
        "model=sfa_rfa model.levels=2 model.level_widths=[[8,8],[8,8]] model.global_widths=[8,16] "
        "model.tnet_point_widths=[8] model.tnet_pooled_widths=[8] model.expansion_widths=[8,8] "
        "model.point_width=8 model.fold_widths=[8]",
    ),
    "vepcn": (
        GENERATED,
        "model=vepcn model.output_points=128 model.grid_size=8 model.code_width=8 "
        "model.grid_widths=[[3,4],[4,4],[4,4]] model.edge_widths=[2,2,2] model.edge_blocks=1 "
        "model.edge_feature_widths=[2,4] model.encoder_widths=[[2],[4],[4]] "
        "model.refinement_widths=[4,4,4] model.head_widths=[4] model.fold_widths=[8]",
    ),
    "mend": (
        GENERATED,
        "model=mend model.output_points=256 model.surface_points=48 model.encoded_points=32 "
        "model.point_widths=[8] model.code_widths=[8,8] model.known_tokens=8 model.width=32 "
        "model.missing_tokens=8 model.mirrors=[z] model.rounds=[1] model.children=2 "
        "model.patch_width=8 model.locator_widths=[4,8]",
    ),
}
seed_step = SeedEachStep.on_train_batch_start


def exit_at_step_five(callback, trainer, *arguments):
    if trainer.global_step == 5:
        raise SystemExit
    seed_step(callback, trainer, *arguments)


def compute_score(command, run_directory):
    assert main([*command.split(), f"run_dir={run_directory}"]) == 0
    return json.loads(Path(run_directory, "metrics.json").read_text())["cd_l1"]


with chdir(Path(__file__).parent / "v1"):
    Path("scratch/meshes/chair").mkdir(parents=True)
    for index in range(10):
        vertices, faces = generate_shape("chair", index)
        lines = [f"v {x} {y} {z}" for x, y, z in vertices]
        lines += [f"f {a} {b} {c}" for a, b, c in faces + 1]
        Path(f"scratch/meshes/chair/{index}.obj").write_text("\n".join(lines))
    assert main(["prepare", "scratch/meshes", "prepared", "--points", "160", "--views", "1"]) == 0
    scan = np.load(min(Path("prepared/test/partial").rglob("*.npy")))[::4][:64]
    outputs = {"scan": scan}
    expected = {}
    for name, (data, model) in RUNS.items():
        command = f"train {COMMON} {data} {model}"
        interrupted = mock.patch.object(SeedEachStep, "on_train_batch_start", exit_at_step_five)
        with interrupted, suppress(SystemExit):
            main([*command.split(), f"run_dir={name}"])
        checkpoint = f"{name}/checkpoints/best.ckpt"
        assert main(["export", checkpoint, f"{name}.safetensors"]) == 0
        shutil.copytree(name, f"scratch/{name}")
        expected[name] = {
            "command": command,
            "data": data,
            "test": compute_score(
                f"evaluate ckpt={checkpoint} hardware=cpu {data}", f"scratch/{name}_test"
            ),
            "resumed": compute_score(command, f"scratch/{name}"),
        }
        with torch.no_grad():
            network = pointmend.load(checkpoint).network
            outputs[name] = network.predict(torch.from_numpy(scan)[None])[0].numpy()
    np.savez("outputs.npz", **outputs)
    Path("expected.json").write_text(json.dumps(expected, indent=2) + "\n")
    shutil.rmtree("scratch")
