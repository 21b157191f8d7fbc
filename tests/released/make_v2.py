"""Wrote v2/ with the code of commit 25d14af. Never run it with later code: those files are the
record of what that release stored."""

import json
import os
import shutil
from contextlib import chdir, suppress
from pathlib import Path
from unittest import mock

import numpy as np
import torch

import pointmend
from pointmend.cli.main import main
from pointmend.data import CompletionDataModule, GeneratedDataModule, PCNDataModule
from pointmend.training.callbacks import SeedEachStep

OUTPUT_DIRECTORY = Path(__file__).absolute().parent / "v2"
PLACEHOLDER_DIRECTORY = "/nonexistent/v2"  # stored in place of OUTPUT_DIRECTORY
QUIET = "hardware=cpu trainer.enable_progress_bar=false"
GENERATED = "data.train_shapes=8 data.val_shapes=2 data.test_shapes=2 data.complete_points=256"
SMALL = "size=small optim.batch_size=2 data.target_points=128 model.input_points=64"
RUNS = {
    "adapointr": (
        "data=pcn data.root=pcn",
        "experiment=adapointr optim.epochs=4 model.input_points=64 model.sampled=32 "
        "model.centres=16 model.queries=16 model.edge_widths=[4,4,4,4,4] model.width=12 "
        "model.heads=2 model.depths=[1,1] model.code_width=8 model.patch_points=4 "
        "model.denoising_queries=4",
    ),
    "mend_solid": (
        GENERATED,
        f"model=mend_solid {SMALL} optim.steps=8 model.output_points=256 model.surface_points=48 "
        "model.encoded_points=32 model.point_widths=[8] model.code_widths=[8,8] model.width=32 "
        "model.known_tokens=8 model.missing_tokens=8 model.mirrors=[z] model.rounds=[1] "
        "model.children=2 model.patch_width=8 model.locator_widths=[4,8] "
        "model.field_widths=[4,8] model.up_widths=[4,8]",
    ),
}
SWEEP = (
    f"train -m seed=0,1 model=fc {SMALL} {GENERATED} {QUIET} optim.steps=2 model.point_widths=[4] "
    "model.code_widths=[4,4] model.decoder_widths=[4] model.output_points=32 run_dir=sweep"
)
COMPLETE = "complete scans -o completed --model adapointr.safetensors --frame canonical --up y"
seed_step = SeedEachStep.on_train_batch_start
get_origin = CompletionDataModule.origin


def exit_at_step_five(callback, trainer, *arguments):
    if trainer.global_step == 5:
        raise SystemExit
    seed_step(callback, trainer, *arguments)


def replace_directory(text):
    return text.replace(str(OUTPUT_DIRECTORY), PLACEHOLDER_DIRECTORY)


def get_portable_origin(data):
    return json.loads(replace_directory(json.dumps(get_origin(data))))


def compute_score(command, run_directory):
    assert main([*command.split(), f"run_dir={run_directory}"]) == 0
    return json.loads(Path(run_directory, "metrics.json").read_text())["cd_l1"]


def save_cloud(path, points):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    np.save(path, points)


def write_pcn_dataset():
    data = GeneratedDataModule(18, 2, 2, complete_points=96, categories=["chair"])
    for split in ("train", "val", "test"):
        source = data.source(split)
        for index in range(len(source.shapes)):
            scan = source.scan(index, 0, None)
            save_cloud(f"pcn/{split}/complete/03001627/{index}.npy", source.complete(index))
            save_cloud(f"pcn/{split}/partial/03001627/{index}.npy", scan[:: len(scan) // 64][:64])


def write_run(name, data, model):
    command = f"train {QUIET} {data} {model}"
    interrupted = mock.patch.object(SeedEachStep, "on_train_batch_start", exit_at_step_five)
    with interrupted, suppress(SystemExit):
        main([*command.split(), f"run_dir={name}"])
    assert main(["export", f"{name}/checkpoints/best.ckpt", f"{name}.safetensors"]) == 0
    shutil.copytree(name, f"scratch/{name}")
    evaluation = f"evaluate ckpt={name}.safetensors {QUIET} {data}"
    return {
        "command": command,
        "data": data,
        "test": compute_score(evaluation, f"scratch/{name}_test"),
        "resumed": compute_score(command, f"scratch/{name}"),
    }


def write_cache():
    os.environ["POINTMEND_CACHE"] = "cache"
    source = GeneratedDataModule(val_shapes=2).source("val")
    PCNDataModule("pcn").source("val")
    return {"generated_key": source._key, "vertex_sum": float(source.mesh(1).vertices.sum())}


OUTPUT_DIRECTORY.mkdir()
with (
    chdir(OUTPUT_DIRECTORY),
    mock.patch.object(CompletionDataModule, "origin", get_portable_origin),
):
    os.environ["POINTMEND_CACHE"] = "scratch/cache"
    write_pcn_dataset()
    scan = np.load("pcn/test/partial/03001627/0.npy")
    save_cloud("scans/chair.npy", scan)
    runs = {name: write_run(name, *arguments) for name, arguments in RUNS.items()}
    with torch.no_grad():
        networks = {name: pointmend.load(f"{name}.safetensors").network for name in RUNS}
        outputs = {
            name: network.predict(torch.from_numpy(scan)[None])[0].numpy()
            for name, network in networks.items()
        }
    np.savez("outputs.npz", **outputs)
    assert main(SWEEP.split()) == 0
    assert main(COMPLETE.split()) == 0
    expected = {"runs": runs, "sweep": SWEEP, "complete": COMPLETE, "cache": write_cache()}
    Path("expected.json").write_text(json.dumps(expected, indent=2) + "\n")
    shutil.rmtree("scratch")
    for pattern in ("samples.png", "seed-1_*/samples.npz", "*.lease", "lock"):
        for path in Path().rglob(pattern):
            path.unlink()
    for pattern in ("*.json", "*.yaml"):
        for path in Path().rglob(pattern):
            path.write_text(replace_directory(path.read_text()))
