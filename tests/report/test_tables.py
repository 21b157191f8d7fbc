"""The rows, columns and files of tables, from run directories with known scores."""

import json

import pytest

from tests.report.helpers import read_report_csv, run_report, write_run, write_test

VALIDATION = {"split": "val"}


@pytest.fixture
def models_directory(tmp_path):
    write_run(tmp_path / "a", "model=pcn", 0.01)
    write_run(tmp_path / "b", "model=fc", 0.02)
    write_run(tmp_path / "c", "model=mine", 0.03, {"name": "Ours"})
    (tmp_path / "quoted.csv").write_text("method,source,CD-L1\nGRNet,Xie,8.8\nMSN,Liu,10\n")
    return tmp_path


def read_labels(directory):
    return [line["run"] for line in read_report_csv(directory)]


def test_options_rename_order_and_choose_rows_and_columns(models_directory):
    rows = ("--rows", "Ours,model=pcn,MSN", "--rename", "model=pcn", "PCN")
    columns = ("--columns", "f_score,cd_l1,lamp", "--rename", "cd_l1", "CD", "--decimals", "1")
    markdown = run_report(models_directory, *rows, *columns)
    assert "| Run | F-score @0.01 | CD |" in markdown
    assert "| Ours | 0.700 | 45.0 |\n| PCN | **0.900** | **15.0** |" in markdown
    assert "| Run | lamp |" in markdown
    ours, pcn, quoted = read_report_csv(models_directory)
    assert (ours["difference"], pcn["config"], quoted["run"]) == ("", "model=pcn", "MSN")
    assert float(pcn["difference"]) == pytest.approx(-0.03)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--rows", "topnet"], "--rows must select one of: model=pcn; model=fc; Ours"),
        (["--rows", "Ours,topnet"], "--rows 'topnet' matches nothing"),
        (["--columns", "macs"], "the columns are: seeds, cd_l1, f_score"),
        (["--rename", "topnet", "TopNet"], "--rename 'topnet' matches nothing"),
        (["--rename", "model=fc", "Ours"], "2 rows would be named 'Ours'"),
    ],
)
def test_option_without_match_raises_and_writes_nothing(
    models_directory, options, expected, run_failing_command
):
    assert expected in run_failing_command("report", models_directory, *options)
    assert not list(models_directory.glob("report*"))


def test_each_table_has_own_file_with_label_and_literal_names(models_directory):
    run_report(models_directory, "--rename", "Ours", r"=a--b \input{x} 5%")
    everything = (models_directory / "report.tex").read_text()
    for name in ("test", "test_categories"):
        latex = (models_directory / f"report_table_{name}.tex").read_text()
        assert latex in everything
        assert rf"\label{{tab:{models_directory.name}:{name}}}" in latex
        assert r"=a-{}-b \textbackslash{}input\{x\} 5\% &" in latex
    assert r"Method & Mean & Chair & Lamp \\" in latex
    assert r"model=pcn & \textbf{15.00} & \textbf{10.00} & \textbf{20.00} \\" in latex
    assert r"GRNet\textsuperscript{a} & 8.8 & -- & -- \\" in latex
    assert read_labels(models_directory)[2].startswith("'=")


def test_table_of_many_categories_is_transposed_in_latex(tmp_path):
    categories = {f"category{index}": {"cd_l1": 0.01} for index in range(55)}
    write_run(tmp_path / "a", "model=pcn", results={"per_category": categories})
    run_report(tmp_path)
    assert (
        "\nCategory54 & 10.00 \\\\" in (tmp_path / "report_table_test_categories.tex").read_text()
    )


def test_rows_are_in_numeric_order_and_first_job_is_baseline(tmp_path):
    for levels in (5, 10, 2):
        write_run(tmp_path / str(levels), f"model.levels={levels}", levels / 1000)
    markdown = run_report(tmp_path)
    assert read_labels(tmp_path) == ["model.levels=2", "model.levels=5", "model.levels=10"]
    assert "| 7.50 | 0.950 | baseline |" in markdown


def test_unchanged_variant_of_own_grid_is_labeled_by_its_model(tmp_path):
    write_run(tmp_path / "a", "model=mine variant=published")
    write_run(tmp_path / "b", "model=mine variant=no_gate")
    assert "published" not in run_report(tmp_path, "--baseline", "published")
    assert read_labels(tmp_path) == ["model=mine", "variant=no_gate"]


def test_grid_names_rows_and_keeps_values_that_names_do_not_cover(tmp_path):
    for index, row in enumerate(["sfa_rfa published", "sfa_rfa no_refinement", "mine published"]):
        overrides = "ablation=sfa_refinement model={} variant={}".format(*row.split())
        write_run(tmp_path / str(index), overrides)
    run_report(tmp_path, "--rename", "SFA-RFA", "RFA")
    expected = ["RFA, without refinement", "RFA, with refinement", "with refinement, model=mine"]
    assert read_labels(tmp_path) == expected


def test_rows_with_one_name_are_told_apart(tmp_path):
    write_run(tmp_path / "a", "name=Ours optim.lr=0.1")
    write_run(tmp_path / "b", "name=Ours optim.lr=0.2")
    write_run(tmp_path / "c", "name=Theirs optim.lr=0.3")
    run_report(tmp_path)
    assert read_labels(tmp_path) == ["Ours optim.lr=0.1", "Ours optim.lr=0.2", "Theirs"]


def test_splits_and_resolutions_are_side_by_side(tmp_path):
    run = write_run(tmp_path / "a", "model=pcn", results=VALIDATION)
    write_test(run, "novel", 0.05, split="novel")
    for name, points, score in (("test", 512, 0.03), ("p16", 16384, 0.01), ("p4", 4096, 0.02)):
        write_test(run, name, score, points=points, target_points=points)
    markdown = run_report(tmp_path)
    assert "| Run | test | novel |\n|---|--:|--:|\n| model=pcn | 45.00 | 75.00 |" in markdown
    latex = (tmp_path / "report_table_points.tex").read_text()
    assert (
        "Method & 512 & 4,096 & 16,384 \\\\\n\\midrule\nmodel=pcn & 45.00 & 30.00 & 15.00" in latex
    )
    assert [path.name for path in tmp_path.glob("report_plot*.pdf")] == ["report_plot_points.pdf"]


def test_series_of_tests_excludes_default_value_with_another_change(tmp_path):
    run = write_run(tmp_path / "a", "model=pcn", results=VALIDATION)
    write_test(run, "a_sparse", 0.09, noise=0, keep=0.5)
    for index in range(3):
        write_test(run, f"noise_{index}", 0.01 * (index + 1), noise=index, keep=1)
    assert "| model=pcn | 15.00 | 30.00 | 45.00 |" in run_report(tmp_path)


@pytest.mark.parametrize(
    "change", [{"scan_error": 0.07}, {"results": {"corruption": {"rotation": 9}}}]
)
def test_rows_with_different_inputs_are_not_compared(tmp_path, change):
    write_run(tmp_path / "a", "model=pcn level=a", 0.01)
    write_run(tmp_path / "b", "model=pcn level=b", 0.02, **change)
    markdown = run_report(tmp_path)
    assert "**" not in markdown
    assert "Against baseline" not in markdown

    write_run(tmp_path / "c", "model=fc level=b", 0.03, **change)
    markdown = run_report(tmp_path)
    assert "level=a | 1 | 15.00 |" in markdown
    assert "model=pcn level=b | 1 | **30.00** |" in markdown
    assert [line["difference"] for line in read_report_csv(tmp_path)] == [""] * 3


def test_difficulties_give_row_of_shapenet55(tmp_path):
    scores = {"easy": {"cd_l1": 0.005}, "median": {"cd_l1": 0.015}, "hard": {"cd_l1": 0.025}}
    write_run(tmp_path / "a", "model=pcn", results={"per_difficulty": scores})
    markdown = run_report(tmp_path)
    assert "| CD-S | CD-M | CD-H | CD-Avg | F-score @0.01 |" in markdown
    assert "| 5.00 | 15.00 | 25.00 | 15.00 | 0.900 |" in markdown
    assert read_report_csv(tmp_path)[0]["difficulty/hard"] == "0.025"


def test_stochastic_scores_compete_only_at_equal_completions(tmp_path):
    for name, count, tmd in (("a", 10, 0.01), ("b", 10, 0.02), ("c", 5, 0.03)):
        write_run(tmp_path / name, f"model={name}", results={"completions": count, "tmd": tmd})
    lines = run_report(tmp_path, "--columns", "tmd").splitlines()[6:9]
    assert ["**" in line for line in lines] == [False, True, False]


def test_profile_gives_cost_columns_and_their_caption(tmp_path):
    profile = {"parameters": 1234, "macs": 14.7e9, "latency_ms": 12.34, "peak_memory_bytes": 81e6}
    profile |= {"device": "CPU & co", "batch_size": 1}
    (write_run(tmp_path / "a", "model=pcn") / "profile.json").write_text(json.dumps(profile))
    assert "| 1,234 | 14.70 | 12.3 | 81 |" in run_report(tmp_path)
    latex = (tmp_path / "report_table_test.tex").read_text()
    assert "unfused graph" in latex
    assert r"on CPU \& co, at batch size 1" in latex
    assert float(read_report_csv(tmp_path)[0]["macs"]) == 14.7e9


def test_novel_categories_are_grouped_with_their_means(tmp_path):
    categories = {name: {"cd_l1": 0.01} for name in ("bed", "guitar", "bus")}
    groups = {name: {"cd_l1": 0.01} for name in ("similar", "dissimilar")}
    write_run(
        tmp_path / "a", "model=pcn", results={"per_category": categories, "per_group": groups}
    )
    run_report(tmp_path)
    latex = (tmp_path / "report_table_test_categories.tex").read_text()
    assert r"\multicolumn{3}{c}{Similar} & \multicolumn{2}{c}{Dissimilar}" in latex
    assert "Method & Mean & Bed & Bus & Mean & Guitar & Mean" in latex


def test_ablation_shows_rows_of_papers_only_on_request(tmp_path):
    run = write_run(tmp_path / "a", "ablation=sfa_loss variant=published", results=VALIDATION)
    test = write_test(run, "test", data={"_target_": "PCNDataModule"})
    results = json.loads((test / "metrics.json").read_text()) | {"samples": 1200}
    (test / "metrics.json").write_text(json.dumps(results))
    lines = "".join(f"chair,{index},0.01\n" for index in range(1200))
    (test / "per_sample.csv").write_text(f"category,id,cd_l1\n{lines}")
    assert "SeedFormer" not in run_report(tmp_path)
    assert "SeedFormer" in run_report(tmp_path, "--rows", "Full loss,quoted")
