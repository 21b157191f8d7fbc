"""Helpers that the tests of reports share."""

import csv
import json
from unittest import mock

import yaml

from pointmend.cli.main import main
from tests.figures import skip_drawing
from tests.helpers import TINY_RUN

ONE_STEP_RUN = (
    *TINY_RUN,
    "trainer.max_steps=1",
    "data.categories=[chair,lamp]",
    "data.val_shapes=2",
)


def read_report_csv(directory, evaluation=None):
    """Return the lines of ``report.csv``, or only those of one evaluation."""
    with (directory / "report.csv").open(encoding="utf-8") as stream:
        return [line for line in csv.DictReader(stream) if evaluation in (None, line["evaluation"])]


def write_run(directory, overrides="", score=0.01, config=None, results=None, scan_error=0.05):
    """Write the files of a finished training run, or of an evaluation if ``config`` has a split.

    Its four samples are two chairs, which score ``score`` on average, and two lamps at twice that.
    """
    values = dict(override.split("=", 1) for override in overrides.split())
    stored_config = {"trainer": {"_target_": "Trainer"}, "seed": 0}
    stored_config |= {key: yaml.safe_load(value) for key, value in values.items()}
    stored_config |= config or {}
    record = {"overrides": overrides.split(), "choices": {"ablation": values.get("ablation")}}
    record["job"] = len(list(directory.parent.glob("*/")))
    scores = {"chair": score, "lamp": 2 * score}
    stored_results = {
        "cd_l1": 1.5 * score,
        "f_score": 1 - 10 * score,
        "samples": 4,
        "dataset": "generated",
        "split": stored_config.get("split", "test"),
        "convention": {"name": "PCN", "average": "categories", "headline": "cd_l1"},
        "per_category": {category: {"cd_l1": value} for category, value in scores.items()},
    }
    lines = ["category,id,cd_l1,scan_cd_l1"]
    for category, value in scores.items():
        lines += [f"{category},{factor},{factor * value},{scan_error}" for factor in (0.5, 1.5)]
    directory.mkdir(parents=True)
    (directory / "config.yaml").write_text(yaml.safe_dump(stored_config, sort_keys=False))
    (directory / "run.json").write_text(json.dumps(record))
    (directory / "metrics.json").write_text(json.dumps(stored_results | (results or {})))
    (directory / "per_sample.csv").write_text("\n".join(lines))
    return directory


def write_test(run_directory, name, score=0.01, results=None, **config):
    """Write a final test of a run that ``write_run`` wrote."""
    checkpoint = str(run_directory / "checkpoints/best.ckpt")
    config = {"split": "test", "ckpt": checkpoint} | config
    return write_run(run_directory / name, score=score, config=config, results=results)


def run_report(directory, *options):
    """Run ``pointmend report`` without drawing, and return ``report.md``."""
    with (
        skip_drawing(),
        mock.patch("pointmend.report.writer.draw_qualitative_figure", return_value=None),
        mock.patch("pointmend.report.writer.draw_learning_curves", return_value=None),
    ):
        assert main(["report", str(directory), *options]) == 0
    return (directory / "report.md").read_text(encoding="utf-8")
