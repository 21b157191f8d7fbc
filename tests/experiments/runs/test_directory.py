import shutil
from pathlib import Path

import pytest

from pointmend.experiments.runs.directory import lock_run_directory, read_run_config
from tests.experiments.helpers import TWO_SHAPES, TWO_TOY_STEPS, train_toy
from tests.figures import skip_drawing
from tests.helpers import TINY_RUN
from tests.training.toy import TOY_RUN


@pytest.mark.slow
@skip_drawing()
def test_finished_run_is_neither_trained_again_nor_replaced(tmp_path, run_failing_command):
    expected = train_toy(tmp_path, "trainer.max_steps=2")
    checkpoint_bytes = (tmp_path / "checkpoints/last.ckpt").read_bytes()
    overrides = (*TOY_RUN, f"run_dir={tmp_path}")

    assert train_toy(tmp_path, "trainer.max_steps=2") == expected
    assert "already past" in run_failing_command("train", *overrides, "trainer.max_steps=1")
    assert "seed=0, not 1" in run_failing_command("train", *overrides, "seed=1")
    line = run_failing_command("evaluate", *overrides, f"ckpt={tmp_path}/checkpoints/best.ckpt")
    assert "choose another run_dir" in line
    assert (tmp_path / "checkpoints/last.ckpt").read_bytes() == checkpoint_bytes


def test_train_beside_foreign_config_fails_and_keeps_it(tmp_path, run_failing_command):
    (tmp_path / "config.yaml").write_text("mine: [")
    assert "choose another run_dir" in run_failing_command("train", *TOY_RUN, f"run_dir={tmp_path}")
    assert (tmp_path / "config.yaml").read_text() == "mine: ["


@pytest.mark.parametrize(
    "contents",
    [b"", b"a: [", b"\xff", b"3", b"'3'", b"- a", b"a: ${b", b"null: 1", b"a: !!set {b}", b"a: 1"],
)
def test_read_run_config_of_foreign_file_is_empty(tmp_path, contents):
    (tmp_path / "config.yaml").write_bytes(contents)
    assert read_run_config(tmp_path) == {}


@pytest.mark.usefixtures("exported_model")
@pytest.mark.parametrize("name", ["run.json", "samples.npz"])
def test_evaluate_beside_foreign_file_fails_and_keeps_it(name, run_failing_command):
    path = Path("run", name)
    path.parent.mkdir()
    path.write_text("{}")
    line = run_failing_command("evaluate", "ckpt=model.safetensors", *TWO_SHAPES, "run_dir=run")
    assert "holds files that a run would replace" in line
    assert path.read_text() == "{}"


def test_train_in_locked_directory_fails_and_writes_nothing(tmp_path, run_failing_command):
    with lock_run_directory(tmp_path):
        line = run_failing_command("train", *TWO_TOY_STEPS, f"run_dir={tmp_path}")
        assert "another job is running" in line
        assert [path.name for path in tmp_path.iterdir()] == [".lock"]


@pytest.mark.parametrize("name", ["metrics.json", "run.json"])
def test_train_with_truncated_json_names_it(
    trained_run_directory, tmp_path, name, run_failing_command
):
    directory = shutil.copytree(trained_run_directory, tmp_path / "run")
    (directory / name).write_bytes((directory / name).read_bytes()[:150])
    line = run_failing_command("train", *TINY_RUN, "trainer.max_steps=3", f"run_dir={directory}")
    assert f"{name}: is corrupt; delete it" in line
