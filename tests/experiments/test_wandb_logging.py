import csv

import pytest

from pointmend.cli.main import main
from tests.experiments.helpers import PROJECT_DIRECTORY, TWO_TINY_STEPS, TWO_TOY_STEPS
from tests.figures import skip_drawing
from tests.processes import run_python, start_ranks_from_fork_server
from tests.training.toy import TOY_DATA

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore:codecs.open:DeprecationWarning:wandb"),
]

OFFLINE_LOGGER = ("logger=wandb", "logger.offline=true")
RUN_FILE_PATTERN = "wandb/offline-run-*/*.wandb"
CLOUD_FILE_PATTERN = "wandb/offline-run-*/files/media/object3D/val/*"


@pytest.fixture(autouse=True)
def _offline_wandb(tmp_path, monkeypatch):
    import wandb

    for name in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path / "private" / name))
    monkeypatch.setenv("WANDB_BASE_URL", "http://127.0.0.1:0")  # no server can have this port
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    yield
    wandb.teardown()


@skip_drawing()
def test_sweep_logs_one_wandb_run_per_job_and_reuses_it_on_resume(tmp_path):
    sweep_directory = tmp_path / "my-sweep"
    command = ["train", "-m", *TWO_TINY_STEPS, *OFFLINE_LOGGER, "model=pcn", "data.val_shapes=4"]
    command += ["trainer.log_every_n_steps=1", f"run_dir={sweep_directory}"]

    assert main([*command, "optim.lr=1e30,0.01"]) == 1  # the first job diverges

    (failed_directory,) = sweep_directory.glob("lr-1e*")
    (job_directory,) = sweep_directory.glob("lr-0.01*")
    (run_file,) = job_directory.glob(RUN_FILE_PATTERN)
    contents = run_file.read_bytes()
    for text in (b"my-sweep", b"fold_side", b"train/coarse"):
        assert text in contents, text
    for text in (b"val/cd_l1", b"val/per_category", b"val/output"):
        assert text in contents, text
    assert len(list(job_directory.glob(CLOUD_FILE_PATTERN))) == 12
    assert next(failed_directory.glob(RUN_FILE_PATTERN)).name != run_file.name

    (job_directory / "metrics.json").unlink()
    assert main([*command, "optim.lr=0.01"]) == 0
    assert [path.name for path in job_directory.glob(RUN_FILE_PATTERN)] == [run_file.name] * 2


@pytest.mark.parametrize(
    ("command", "cloud_count"),
    [
        pytest.param(
            (
                "features",
                *TOY_DATA,
                "data.categories=[chair,lamp]",
                "hardware=cpu",
                "trainer.max_steps=1",
            ),
            0,
            id="features",
        ),
        pytest.param(
            ("train", *TWO_TOY_STEPS, "data.val_shapes=4", "hardware.devices=2"),
            12,
            id="two ranks",
            marks=pytest.mark.distributed,
        ),
    ],
)
def test_wandb_writes_only_into_run_directory(tmp_path, monkeypatch, command, cloud_count):
    monkeypatch.chdir(tmp_path)
    start_ranks_from_fork_server(monkeypatch)
    assert main([*command, *OFFLINE_LOGGER, "run_dir=run"]) == 0
    assert {path.name for path in tmp_path.iterdir()} <= {"run", "private"}
    assert len(list(tmp_path.glob(f"run/{CLOUD_FILE_PATTERN}"))) == cloud_count


def test_run_with_several_loggers_writes_each_and_has_learning_curves(tmp_path):
    run_directory = tmp_path / "run"
    loggers = ("logger=[tensorboard,wandb]", "logger.offline=true", "name=Ours (v2)")
    overrides = (*loggers, "trainer.log_every_n_steps=1", f"run_dir={run_directory}")

    result = run_python(
        "-m", "pointmend", "train", *TWO_TOY_STEPS, *overrides, cwd=PROJECT_DIRECTORY
    )

    assert result.returncode == 0, result.stderr
    (run_file,) = run_directory.glob(RUN_FILE_PATTERN)
    assert run_file.stem == f"run-{(run_directory / 'wandb_id').read_text()}"
    (event_file,) = run_directory.glob("tensorboard/events.*")
    assert b"lr-Adam" in event_file.read_bytes()
    assert b"lr-Adam" in run_file.read_bytes() and b"Ours (v2)" in run_file.read_bytes()
    with (run_directory / "logs/version_0/metrics.csv").open() as stream:
        assert [row["step"] for row in csv.DictReader(stream) if row["train/loss"]] == ["0", "1"]
    assert main(["report", str(run_directory)]) == 0
    assert (run_directory / "report_curves.png").exists()
