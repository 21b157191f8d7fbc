"""Reports of real sweeps: rows, quoted scores, figures and LaTeX."""

import json
import shutil
import subprocess

import pytest

from pointmend.cli.main import main
from pointmend.experiments.runs.figure_clouds import load_figure_clouds
from tests.figures import skip_drawing
from tests.helpers import TINY_DATA
from tests.report.helpers import ONE_STEP_RUN, read_report_csv

pytestmark = pytest.mark.slow

NARROW_FC = ("model=fc", "model.decoder_widths=[16]", "model.output_points=128")
SWEEP_COMMAND = ("train", "-m", *ONE_STEP_RUN, *NARROW_FC)
QUOTED_CSV = 'method,source,CD-L1,F-score,chair\n"椅 & é_1 ""x""",Their 100% paper,6.53,.845,7\n'


@pytest.fixture(scope="module")
def sweep_directory(tmp_path_factory):
    """A reported sweep of three learning rates and two seeds, with one quoted row."""
    directory = tmp_path_factory.mktemp("sweep")
    grid = ("optim.lr=0.01,0.02,0.03", "seed=0,1")
    with skip_drawing():
        assert main([*SWEEP_COMMAND, *grid, f"run_dir={directory}"]) == 0
    (directory / "quoted.csv").write_text(QUOTED_CSV, encoding="utf-8")
    assert main(["report", str(directory)]) == 0
    return directory


@pytest.fixture
def job_directory(sweep_directory, tmp_path):
    """A copy of one job of the sweep."""
    original = next(sweep_directory.glob("lr-*"))
    return shutil.copytree(original, tmp_path / original.name)


def find_unstored_sample(job_directory):
    """Return the name of a test sample whose clouds the job did not store."""
    names = {f"lamp/test-0000{index}" for index in range(6)}
    return min(names - load_figure_clouds(job_directory / "test").keys())


def read_test_scores(directory):
    lines = read_report_csv(directory, "test")
    return [(line["run"], line["seeds"], round(float(line["cd_l1"]), 6)) for line in lines]


def test_report_groups_seeds_and_separates_quoted_rows(sweep_directory):
    *measured, quoted = read_report_csv(sweep_directory, "test")
    expected_rows = [(f"optim.lr={rate}", "2") for rate in (0.01, 0.02, 0.03)]
    assert [(line["run"], line["seeds"]) for line in measured] == expected_rows
    assert quoted["state"] == "quoted"
    assert quoted["cd_l1"] == "0.00653"
    assert quoted["category/chair"] == "0.007"
    markdown = (sweep_directory / "report.md").read_text(encoding="utf-8")
    assert markdown.count("*Quoted, not measured here*") == 2
    assert "| 6.53 |" in markdown
    assert "[1] Their 100% paper" in markdown
    for name in ("shapes_test", "plot_test"):
        assert (sweep_directory / f"report_{name}.pdf").read_bytes().startswith(b"%PDF")
        assert f"report_{name}.png" in markdown


@skip_drawing()
def test_sweep_repeated_with_more_tests_trains_nothing(sweep_directory):
    def read_checkpoint_times():
        return {path: path.stat().st_mtime_ns for path in sweep_directory.glob("*/checkpoints/*")}

    times_before = read_checkpoint_times()
    tests = ("+tests.test.dcd=true", "+tests.small.points=9", "+tests.coarse=null")
    job = ("optim.lr=0.01", "seed=0")
    assert main([*SWEEP_COMMAND, *job, *tests, f"run_dir={sweep_directory}"]) == 0
    assert read_checkpoint_times() == times_before
    (added_test,) = sweep_directory.glob("*/small")
    assert "dcd" in json.loads((added_test.parent / "test/metrics.json").read_text())
    shutil.rmtree(added_test)  # other tests share the sweep


@skip_drawing()
def test_separate_evaluations_of_checkpoints_join_their_training_rows(sweep_directory, tmp_path):
    checkpoints = f"ckpt={sweep_directory}/lr-0.0[12]*/checkpoints/best.ckpt"
    sweep_copy = shutil.copytree(sweep_directory, tmp_path / "copy")
    evaluations = sweep_copy / "evaluations"
    assert main(["evaluate", "-m", checkpoints, *TINY_DATA[-2:], f"run_dir={evaluations}"]) == 0
    expected = read_test_scores(sweep_directory)
    for directory, row_count in ((evaluations, 2), (sweep_copy, 4)):
        assert main(["report", str(directory)]) == 0
        assert read_test_scores(directory) == expected[:row_count]


@skip_drawing()
def test_shapes_option_completes_unstored_sample(job_directory, caplog):
    name = find_unstored_sample(job_directory)
    assert (
        main(["report", str(job_directory), "--shapes", f"{name},worst", "--error", "--stages"])
        == 0
    )
    assert (job_directory / "report.md").read_text().count(f"Top to bottom: {name}, ") == 2
    assert "The figure lacks" not in caplog.text


def test_unknown_shape_or_stage_or_constant_plot_key_raises(job_directory, run_failing_command):
    message = run_failing_command("report", job_directory, "--shapes", "sofa/1")
    assert "no run scored 'sofa/1'" in message
    assert "two numbers" in run_failing_command("report", job_directory, "--plot", "optim.lr")
    message = run_failing_command("report", job_directory, "--stages", "coarse")
    assert "has no stage 'coarse'; choose from input, output, target" in message


@skip_drawing()
def test_report_without_checkpoint_shows_stored_shapes_and_warns_of_others(job_directory, caplog):
    shutil.rmtree(job_directory / "checkpoints")
    assert main(["report", str(job_directory)]) == 0
    assert "Typical shapes" in (job_directory / "report.md").read_text()

    config_path = job_directory / "test/config.yaml"  # it names the original job's checkpoint
    config_path.write_text(config_path.read_text().replace("best.ckpt", "missing.ckpt"))
    name = find_unstored_sample(job_directory)
    assert main(["report", str(job_directory), "--shapes", name]) == 0
    assert "The figure lacks shapes" in caplog.text


def test_latex_compiles_alone_and_inside_another_document(sweep_directory, tmp_path):
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not installed")
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "paper.tex").write_text(preamble + r"\input{report}\typeout{AFTER}\end{document}")
    for path in sweep_directory.glob("report*"):
        shutil.copy(path, tmp_path)
    for name in ("report", "paper"):
        command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", name]
        log = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=120).stdout
        assert b"Output written" in log, log[-600:]
        assert b"incomplete" not in log, log[-600:]
    assert b"AFTER" in log


@skip_drawing()
def test_grid_with_retrieval_reports_it_beside_trained_model(tmp_path):
    grid = ("ablation=sfa_models", "model=retrieval,fc", "data.test_shapes=2")
    assert main(["train", *ONE_STEP_RUN, "-m", *grid, f"run_dir={tmp_path}"]) == 0
    assert main(["report", str(tmp_path)]) == 0
    labels = [line["run"] for line in read_report_csv(tmp_path, "test")]
    assert labels == ["Retrieval", "FC"]


@skip_drawing()
def test_edge_ablation_scores_edges_only_of_variant_that_predicts_them(tmp_path):
    grid = ("ablation=vepcn_edges", "variant=pcn_edges,no_edges", "++tests.test=null")
    sizes = ("model.output_points=128", "model.edge_blocks=1", "optim.batch_size=2")
    overrides = (*ONE_STEP_RUN, "data.test_shapes=2", *grid, *sizes, f"run_dir={tmp_path}")
    assert main(["train", "-m", *overrides]) == 0
    (results_path,) = tmp_path.glob("*/edges/metrics.json")
    assert "pcn_edges" in str(results_path)
    assert json.loads(results_path.read_text())["stage"] == "edges"
