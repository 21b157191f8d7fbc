"""What all datasets on disk have in common, through the command line."""

from pathlib import Path

import pytest

from pointmend.experiments.config.groups import list_group_options
from tests.data import dataset_files
from tests.data.helpers import run_job
from tests.figures import skip_drawing

DISK_DATASETS = sorted(set(list_group_options("data")) - {"generated", "torch", "varied"})
TINY_VEPCN_RUN = (
    "model=vepcn",
    "size=small",
    "model.input_points=64",
    "model.output_points=128",
    "model.grid_size=8",
    "model.grid_widths=[[3,4],[4,4],[4,4]]",
    "model.edge_blocks=1",
    "model.encoder_widths=[[2],[4],[4]]",
    "model.refinement_widths=[4,4,4]",
    "trainer.max_steps=1",
    "trainer.limit_val_batches=1",
)


@pytest.mark.slow
@pytest.mark.parametrize("name", DISK_DATASETS)
def test_evaluate_with_empty_root_names_expected_layout(
    tmp_path, best_checkpoint, run_failing_command, name
):
    root_key = "data.parts.meshes.root" if name == "mixed" else "data.root"
    message = run_failing_command(
        "evaluate",
        f"ckpt={best_checkpoint}",
        f"data={name}",
        f"{root_key}={tmp_path}",
        f"run_dir={tmp_path}/.run",
    )
    assert "; expected " in message
    heading = message.strip().rpartition("see docs/data.md#")[2]
    assert f"\n## {heading}\n" in (Path(__file__).parents[3] / "docs/data.md").read_text("utf-8")
    assert "github.com" in message or name in ("folder", "meshes", "mixed")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "write_dataset", "expected"),
    [
        ("pcn", dataset_files.write_pcn_original, ("PCN", "cd_l1", "categories")),
        ("completion3d", dataset_files.write_completion3d, ("Completion3D", "cd_l2", "categories")),
        ("mvp", dataset_files.write_mvp_benchmark, ("MVP", "cd_l2", "samples")),
        ("shapenet55", dataset_files.write_shapenet55, ("ShapeNet-55", "cd_l2", "categories")),
        ("shapenet12", dataset_files.write_shapenet12_release, ("ShapeNet-12", "cd_l2", "samples")),
    ],
)
@skip_drawing()
def test_train_vepcn_on_benchmark_reports_its_convention(tmp_path, name, write_dataset, expected):
    write_dataset(tmp_path / "data")
    dataset = (f"data={name}", f"data.root={tmp_path}/data")
    convention = run_job("train", tmp_path / "run", *TINY_VEPCN_RUN, *dataset)["convention"]
    assert (convention["name"], convention["headline"], convention["average"]) == expected
