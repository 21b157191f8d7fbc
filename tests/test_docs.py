"""The links in the README and the docs resolve, and their code runs."""

import json
import re
import shlex
import shutil
import tomllib
from functools import partial
from pathlib import Path

import pytest
import torch
from PIL import Image
from pytorch_lightning import Trainer

from pointmend import io
from pointmend.cli.main import main
from pointmend.data import GeneratedDataModule, as_batch
from pointmend.experiments.config.composition import compose
from pointmend.synthetic import generate_shape
from pointmend.synthetic.scenes import table_scene
from tests.processes import run_python

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PLUGIN_PAGE = ROOT / "docs/extending.md"  # its code blocks form one package
# On these pages every command runs, unless it needs a download. Elsewhere its config is composed.
TUTORIALS = ("README", "completing", "fine-tuning", "ablation", "scoring")
TINY_DATA = "data.train_shapes=8 data.val_shapes=2 data.test_shapes=2 data.complete_points=512"


def find_code_blocks(page):
    return re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def write_titled_blocks(page, directory):
    for name, text in re.findall(r'```\w+ title="(.*?)"\n(.*?)```', page, re.DOTALL):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


def shorten_command(arguments):
    if arguments[0] in ("train", "evaluate"):
        arguments += ["hardware=cpu", "trainer.enable_progress_bar=false"]
        if not any("data.root" in word or "runs/tuned" in word for word in arguments):
            arguments += TINY_DATA.split()
    if arguments[0] == "train":
        arguments += ["optim.steps=2", "optim.batch_size=2"]
    return arguments


def run_shortened_code(code, variables):
    sizes = {"train_shapes": 4, "val_shapes": 2, "test_shapes": 2, "views": 1, "batch_size": 2}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pointmend.data.GeneratedDataModule", partial(GeneratedDataModule, **sizes))
        patch.setattr("pytorch_lightning.Trainer", lambda **_: Trainer(max_steps=2, devices=1))
        exec(code, variables)


@pytest.fixture
def example_globals(tmp_path, monkeypatch, best_checkpoint):
    """Create the files, and return the variables, that the examples assume."""
    monkeypatch.chdir(tmp_path)
    Path("docs").mkdir()
    cloud = io.read_cloud(shutil.copy(ROOT / "docs/chair_scan.ply", "docs"))
    io.write_cloud("survey.laz", cloud)
    io.write_mesh("chair.off", generate_shape("chair", 0))
    Path("table.csv").write_text("East,North,Level\n1,2,3\n4,5,6\n")
    scene = table_scene(1003)
    Image.fromarray(scene.depth).save("depth.png")
    Image.new("RGB", scene.depth.shape[::-1]).save("color.jpg")
    Path("camera.json").write_text(json.dumps(scene.cloud.camera._asdict()))
    shutil.copy(best_checkpoint, "AdaPoinTr_PCN.pth")
    prediction, target = torch.rand(2, 2, 64, 3)
    names = {"prediction": prediction, "target": target, "batch": as_batch((prediction, target))}
    return names | {"path": best_checkpoint, "normals": None, "target_normals": None}


def test_relative_links_resolve():
    for page in PAGES:
        for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / link).exists(), (page.name, link)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if find_code_blocks(page) and page != PLUGIN_PAGE],
    ids=lambda page: page.stem,
)
def test_code_blocks_run(page, example_globals):
    for language, text in find_code_blocks(page):
        if language == "python":
            run_shortened_code(compile(text, page.name, "exec"), example_globals)
            continue
        for line in re.findall(r"^pointmend (.*)", text.replace("\\\n", ""), re.MULTILINE):
            arguments = shlex.split(line, comments=True)
            command, *overrides = arguments
            if page.stem in TUTORIALS and "data.root=PCN" not in overrides:
                assert main(shorten_command(arguments)) == 0, line
            elif command in ("train", "evaluate") and not re.search(
                r"-m |<|search=|ckpt=|init=Ada", line
            ):
                compose(command, overrides)


@pytest.mark.slow
def test_pointr_example_trains_from_command_line_and_script(tmp_path, monkeypatch):
    page = (ROOT / "docs/coming-from-pointr.md").read_text()
    write_titled_blocks(page, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)

    commands = re.findall(r"^python -m pointmend (.*)", page.replace("\\\n", ""), re.MULTILINE)
    for command in commands[:2]:
        assert main([*command.split(), "hardware=cpu", "trainer.enable_progress_bar=false"]) == 0
    run_shortened_code(Path("script.py").read_text(), {})

    results = json.loads(Path("runs/mine/test/metrics.json").read_text())
    assert (results["dataset"], list(results["per_category"])) == ("my_set", ["chair", "table"])
    assert results["cd_l1"] < results["scan_alone"]["cd_l1"]


@pytest.mark.slow
def test_plugin_example_trains_as_separate_package(tmp_path):
    page = PLUGIN_PAGE.read_text()
    write_titled_blocks(page, tmp_path)
    # What pip would install, without its network access.
    project = tomllib.loads((tmp_path / "pyproject.toml").read_text())["project"]
    ((group, entries),) = project["entry-points"].items()
    dist_info = tmp_path / "rings-0.1.dist-info"
    dist_info.mkdir()
    (dist_info / "METADATA").write_text("Name: rings\nVersion: 0.1\n")
    lines = [f"[{group}]", *(f"{name} = {value}" for name, value in entries.items())]
    (dist_info / "entry_points.txt").write_text("\n".join(lines))

    def capture_stdout(*arguments):
        result = run_python(*arguments, cwd=tmp_path)
        assert result.returncode == 0, result.stderr
        return result.stdout

    for command in re.findall(r"^pointmend .*", page, re.MULTILINE):
        capture_stdout("-m", *command.split())
    first, test, tuned = (
        json.loads((tmp_path / directory / "metrics.json").read_text())
        for directory in ("first", "first/test", "tuned")
    )
    assert test["dataset"] == "rings"
    assert test["cd_l1"] < 0.6 * test["scan_alone"]["cd_l1"]
    assert tuned["cd_l1"] < 1.1 * first["cd_l1"]
    assert "train/radius" in (tmp_path / "tuned/logs/version_0/metrics.csv").read_text()
    score, input_score = map(float, capture_stdout("script.py").split()[-2:])
    assert score < 0.6 * input_score
