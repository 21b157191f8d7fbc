"""The CPU time of ``pointmend report`` on 200 runs, with test splits as large as PCN's.

One small SFA is trained for a step, and its run directory is copied with other overrides, scores
and logs. Imports are not timed. Usage: ``python -m benchmarks.report [--profile]``.
"""

import argparse
import cProfile
import csv
import json
import os
import pstats
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import yaml

from benchmarks.timing import describe_machine, print_header, print_row
from pointmend.cli.main import main as run_command
from pointmend.report import write_report

RUN_COUNT = 200
SEED_COUNTS = (5, 1)
TEST_SAMPLE_COUNT = 1200
LOGGED_STEP_COUNT = 3000
PROFILE_LINE_COUNT = 45
TEMPLATE_OVERRIDES = (
    "model=sfa_rfa",
    "size=small",
    "trainer.max_steps=1",
    "data.train_shapes=8",
    "data.val_shapes=8",
    "data.test_shapes=8",
    "data.complete_points=2048",
    "hardware=cpu",
    "trainer.enable_progress_bar=false",
    "+tests.test.split=test",
)


def replace_file(path: Path, text: str) -> None:
    """Write a new file, so that the template behind a hard link stays unchanged."""
    path.unlink()
    path.write_text(text)


def write_test_scores(directory: Path, rng: np.random.Generator) -> None:
    """Extend the samples of an evaluation to ``TEST_SAMPLE_COUNT``, and perturb their scores."""
    with (directory / "per_sample.csv").open() as stream:
        header, *samples = csv.reader(stream)
    lines = [header]
    for index, factor in enumerate(rng.uniform(0.9, 1.1, TEST_SAMPLE_COUNT).tolist()):
        category, sample_id, cd_l1, *others = samples[index % len(samples)]
        suffix = f"-{index}" if index >= len(samples) else ""
        lines.append([category, sample_id + suffix, str(float(cd_l1) * factor), *others])
    replace_file(directory / "per_sample.csv", "".join(",".join(line) + "\n" for line in lines))
    results = json.loads((directory / "metrics.json").read_text())
    results["samples"] = TEST_SAMPLE_COUNT
    results["cd_l1"] = np.mean([float(line[2]) for line in lines[1:]])
    replace_file(directory / "metrics.json", json.dumps(results))


def write_sweep(template: Path, directory: Path, seed_count: int) -> None:
    """Write a sweep over learning rates and seeds, as copies of one run."""
    rng = np.random.default_rng(0)
    config = yaml.safe_load((template / "config.yaml").read_text())
    record = json.loads((template / "run.json").read_text())
    test_config = (template / "test/config.yaml").read_text()
    for job in range(RUN_COUNT):
        row, seed = divmod(job, seed_count)
        run = shutil.copytree(template, directory / f"job_{job}", copy_function=os.link)
        config["seed"] = seed
        config["optim"]["lr"] = (row + 1) / 1e4
        overrides = [*record["overrides"], f"optim.lr={config['optim']['lr']}", f"seed={seed}"]
        replace_file(run / "config.yaml", yaml.safe_dump(config, sort_keys=False))
        replace_file(run / "run.json", json.dumps(record | {"overrides": overrides, "job": job}))
        replace_file(run / "test/config.yaml", test_config.replace(str(template), str(run)))
        write_test_scores(run / "test", rng)
        lines = [
            f"{step // 100},{10 * step},{loss},{loss / 10 if step % 100 == 0 else ''}\n"
            for step, loss in enumerate(rng.uniform(0.1, 0.2, LOGGED_STEP_COUNT).tolist())
        ]
        (log_path,) = run.glob("logs/*/metrics.csv")
        replace_file(log_path, "".join(["epoch,step,train/loss,val/cd_l1\n", *lines]))


def main() -> None:
    """Print the time of a report for each number of seeds."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--profile", action="store_true", help="list the slowest functions")
    options = parser.parse_args()
    profiler = cProfile.Profile()
    with tempfile.TemporaryDirectory() as root:
        template = Path(root, "template")
        if run_command(["train", *TEMPLATE_OVERRIDES, f"run_dir={template}"]):
            raise SystemExit(1)
        print(describe_machine())
        print_header("Runs", "Rows", "CPU seconds", "report.html, MB")
        for seed_count in SEED_COUNTS:
            directory = Path(root, f"seeds_{seed_count}")
            write_sweep(template, directory, seed_count)
            start = time.process_time()
            if options.profile:
                profiler.runcall(write_report, directory)
            else:
                write_report(directory)
            seconds = time.process_time() - start
            megabytes = (directory / "report.html").stat().st_size / 1e6
            print_row(RUN_COUNT, RUN_COUNT // seed_count, f"{seconds:.1f}", f"{megabytes:.1f}")
    if options.profile:
        pstats.Stats(profiler).sort_stats("cumulative").print_stats("pointmend", PROFILE_LINE_COUNT)


if __name__ == "__main__":
    main()
