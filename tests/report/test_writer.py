"""The report of a real ablation grid, in each of its formats."""

import json
import os
import re
import shutil
import subprocess
from statistics import fmean, stdev

import pytest

from pointmend.cli.main import main
from tests.figures import skip_drawing
from tests.helpers import TINY_RUN
from tests.report.helpers import read_report_csv

pytestmark = pytest.mark.slow

MARKUP_TEXT = r"</script><b>50% & $x_1$ | \evil"
# Drags the viewer, selects the last sample, and reports the outcome in the page's title.
VIEWER_PROBE = """<script>
const pixels = () => [...document.querySelectorAll("canvas")].map((c) => c.toDataURL());
const before = pixels();
container.dispatchEvent(new PointerEvent("pointermove", { buttons: 1, movementX: 50 }));
const rotated = pixels().filter((image, i) => image !== before[i]).length;
sampleSelect.selectedIndex = sampleSelect.length - 1;
sampleSelect.dispatchEvent(new Event("change"));
const tags = container.querySelectorAll("b").length;
document.title = `rotated ${rotated} of ${before.length}; ${tags} tags`;
</script>"""
BROWSER_FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-sync",
    "--disable-background-networking",
    "--disable-component-update",
)


@pytest.fixture(scope="module")
def grid_directory(tmp_path_factory):
    """A reported grid of two rows and two seeds, with one unfinished job and one failed row."""
    directory = tmp_path_factory.mktemp("grid")
    command = (
        "train",
        "-m",
        *TINY_RUN,
        "trainer.max_steps=2",
        "data.val_shapes=3",
        "data.test_shapes=4",
        "data.categories=[chair,lamp]",
        "model.known_branches=1",
        "model.missing_branches=1",
        "trainer.log_every_n_steps=1",
        f"run_dir={directory}",
    )
    with skip_drawing():
        assert main([*command, "ablation=sfa_score", "seed=0,1"]) == 0
        assert main([*command, "ablation=sfa_score", "variant=published", "seed=2"]) == 0
        assert main([*command, "model.levels=9"]) == 1
    (unfinished_directory,) = (
        path.parent
        for path in directory.glob("*/run.json")
        if json.loads(path.read_text()).get("seed") == 2
    )
    shutil.rmtree(unfinished_directory / "test")
    (unfinished_directory / "metrics.json").unlink()
    for path in directory.glob("*learned*/run.json"):
        record = json.loads(path.read_text())
        record["overrides"].append(f"+note={MARKUP_TEXT}")
        path.write_text(json.dumps(record))
    assert main(["report", str(directory)]) == 0
    return directory


def test_csv_has_mean_deviation_and_difference_of_stored_scores(grid_directory):
    baseline, learned = read_report_csv(grid_directory, "test")
    assert "variant=published" in baseline["config"]
    assert baseline["run"].startswith("Frozen score")
    assert "seed" not in baseline["run"]
    for line, pattern in ((baseline, "*published*"), (learned, "*learned*")):
        paths = grid_directory.glob(f"{pattern}/test/metrics.json")
        scores = [json.loads(path.read_text())["cd_l1"] for path in paths]
        assert float(line["cd_l1"]) == pytest.approx(fmean(scores))
        assert float(line["cd_l1_std"]) == pytest.approx(stdev(scores))
        assert line["seeds"] == "2"
        assert line["published"] == ""
        assert int(line["parameters"]) > 0
        assert float(line["training_seconds"]) > 0
    difference = float(learned["difference"])
    assert float(learned["difference_low"]) < difference < float(learned["difference_high"])
    assert difference == pytest.approx(float(learned["cd_l1"]) - float(baseline["cd_l1"]))


def test_report_lists_unfinished_and_failed_jobs(grid_directory):
    states = [line["state"] for line in read_report_csv(grid_directory)]
    failed, unfinished = sorted(state for state in states if state != "finished")
    assert failed.startswith("failed: model: levels must be")
    assert unfinished == "unfinished"
    assert "| 2 of 3 |" in (grid_directory / "report.md").read_text()


def test_caption_states_config_common_to_all_rows(grid_directory):
    markdown = (grid_directory / "report.md").read_text()
    assert "All runs: model=sfa_rfa size=small data=generated" in markdown


def test_markup_in_label_is_escaped_in_every_format(grid_directory):
    latex = (grid_directory / "report.tex").read_text()
    assert r"50\% \& \$x\_1\$ \textbar{} \textbackslash{}evil" in latex
    assert r"\toprule" in latex
    assert r"\textbf{" in latex
    markdown = (grid_directory / "report.md").read_text()
    assert r"\</script\>\<b\>50% \& \$x_1\$ \| \\evil" in markdown
    assert MARKUP_TEXT not in (grid_directory / "report.html").read_text()


def test_html_viewer_in_browser_rotates_all_clouds_and_fetches_nothing(grid_directory, tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if not browser:
        pytest.skip("Chromium is not installed")
    page = (grid_directory / "report.html").read_text()
    assert not re.search(r"(src|href)=\"(?!data:)", page)
    page_path = tmp_path / "page.html"
    page_path.write_text(page + VIEWER_PROBE)
    flags = [*BROWSER_FLAGS, f"--user-data-dir={tmp_path}/profile"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    command = [browser, *flags, "--dump-dom", page_path.as_uri()]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert "<title>rotated 4 of 4; 0 tags</title>" in result.stdout
    assert "(among the worst)</option>" in result.stdout


@skip_drawing()
def test_baseline_option_selects_exactly_one_row(grid_directory, tmp_path, run_failing_command):
    directory = shutil.copytree(grid_directory, tmp_path / grid_directory.name)
    assert main(["report", str(directory), "--baseline", "learned"]) == 0
    assert [bool(line["difference"]) for line in read_report_csv(directory)[:2]] == [True, False]
    message = run_failing_command("report", directory, "--baseline", "variant")
    assert "must match exactly one of" in message
