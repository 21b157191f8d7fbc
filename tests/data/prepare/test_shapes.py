"""``pointmend prepare`` on meshes and complete clouds."""

import json
import shutil

import numpy as np
import pytest
import torch
from matplotlib.image import imread

from pointmend import io
from pointmend.data import FolderDataModule
from pointmend.errors import InputError
from pointmend.geometry import EdgeLabeller
from tests.data.dataset_files import write_chair_meshes, write_hdf5
from tests.data.helpers import SMALL_DATASET_OPTIONS, read_tree, run_prepare, simulate_full_disk
from tests.figures import skip_drawing
from tests.helpers import sample_chair_clouds

pytestmark = pytest.mark.slow


@pytest.fixture
def source(tmp_path):
    write_chair_meshes(tmp_path / "meshes" / "chair", 5)
    return tmp_path / "meshes"


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "prepared"


def test_prepare_skips_bad_files_resumes_and_gives_same_files_in_parallel(
    tmp_path, output_directory, capsys, run_failing_command, monkeypatch
):
    source = tmp_path / "meshes"
    write_chair_meshes(source / "03001627", 10)
    (source / "03001627" / "flat.obj").write_text("v 0 0 0\nv 1 1 1\nv 2 2 2\nf 1 2 3\n")
    (source / "03001627" / "broken.off").write_text("OFF\n9 9 0\n1 2 3\n")
    (source / "notes.doc").write_text("words")
    expected_files = run_prepare(source, output_directory, "--workers", "0")
    assert "10 written, 0 kept from before, 3 skipped" in capsys.readouterr().out
    for name in ("flat.obj", "broken.off", "notes.doc"):
        assert f"{name}: " in (output_directory / "skipped.txt").read_text()
    assert run_prepare(source, tmp_path / "parallel", "--workers", "2") == expected_files

    next(output_directory.glob("train/complete/chair/*")).unlink()  # as if interrupted
    capsys.readouterr()
    assert run_prepare(source, output_directory) == expected_files
    assert "1 written, 9 kept" in capsys.readouterr().out
    message = run_failing_command("prepare", source, output_directory)
    assert "prepared with points 1000, not 16384" in message
    assert "is not empty" in run_failing_command("prepare", source, output_directory / "train")

    data = FolderDataModule(output_directory, all_views=False)
    assert [len(data.source(split).shapes) for split in ("train", "val", "test")] == [8, 1, 1]
    expected_edges = EdgeLabeller().targets(next(iter(data.loader("train"))).complete)
    monkeypatch.setattr(EdgeLabeller, "label", None)  # the stored labels must be used
    data.request_extras(["edges"])
    assert torch.equal(next(iter(data.loader("train"))).extras["edges"], expected_edges)

    for path in output_directory.glob("train/edges/chair/*.npy"):
        path.write_bytes(path.read_bytes()[:50])
    with pytest.raises(InputError, match=r"edges.chair.\d\.npy: "):
        data.dataset("train")[0]


@skip_drawing()
def test_prepare_hdf5_stack_names_labels_and_rotates_up_axis(tmp_path, output_directory):
    clouds = sample_chair_clouds(6, 500).numpy()
    z_up_clouds = clouds[..., [0, 2, 1]] * (1, -1, 1)
    write_hdf5(tmp_path / "shapes.h5", data=z_up_clouds, label=np.array([[3], [4]] * 3))
    run_prepare(tmp_path / "shapes.h5", output_directory, "--up", "z", "--labels", "part")
    (path,) = output_directory.glob("*/complete/chair/shapes-00001.npy")
    assert np.corrcoef(io.read_points(path).ravel(), clouds[1].ravel())[0, 1] > 0.99


@skip_drawing()
def test_prepare_after_source_changed_matches_fresh_run(source, output_directory, tmp_path, capsys):
    run_prepare(source, output_directory)
    write_chair_meshes(tmp_path / "spare", 8)
    chairs = source / "chair"
    shutil.copy(tmp_path / "spare/5.obj", chairs / "0.obj")  # changed
    shutil.copy(tmp_path / "spare/6.off", chairs / "3.off")  # has the same id as 3.stl
    (chairs / "2.ply").unlink()
    (chairs / "1.off").write_text("OFF\n4 2 0\n0 0 0\n1 0 0\n0 1 0\n0 0 1\n3 0 1 2\n")  # truncated
    capsys.readouterr()

    updated = run_prepare(source, output_directory)
    assert "2 removed" in capsys.readouterr().out
    assert "1.off: " in (output_directory / "skipped.txt").read_text()
    assert updated == run_prepare(source, tmp_path / "fresh")
    names = [path.name for path in output_directory.glob("*/complete/*/*")]
    assert len(names) == len(set(names)) == 4


@skip_drawing()
def test_prepare_assigns_identical_files_to_one_split(source, output_directory):
    for index in range(9):
        shutil.copy(source / "chair" / "0.obj", source / "chair" / f"0 copy {index}.obj")
    run_prepare(source, output_directory)
    copies = list(output_directory.glob("*/complete/chair/0*"))
    assert len(copies) == 10
    assert len({path.parent for path in copies}) == 1


@skip_drawing()
def test_prepare_rewrites_only_changed_rows_of_stack(tmp_path, output_directory, capsys):
    clouds = sample_chair_clouds(5, 300).numpy()
    for rows in ([0, 1, 2, 3], [0, 1, 4, 3]):
        write_hdf5(tmp_path / "shapes.h5", data=clouds[rows])
        run_prepare(tmp_path / "shapes.h5", output_directory, "--up", "-y")
    assert "1 written, 3 kept" in capsys.readouterr().out


@skip_drawing()
def test_prepare_with_other_source_or_foreign_file_raises_and_changes_nothing(
    source, output_directory, tmp_path, run_failing_command
):
    expected_files = run_prepare(source, output_directory)
    options = (output_directory, *SMALL_DATASET_OPTIONS)
    io.write_points(tmp_path / "other" / "lamp.xyz", sample_chair_clouds(1, 300)[0])
    assert "another source" in run_failing_command("prepare", tmp_path / "other", *options)
    assert read_tree(output_directory) == expected_files

    foreign_path = output_directory / "train/complete/chair/foreign.npy"
    io.write_points(foreign_path, np.eye(3))
    assert "foreign.npy: was not prepared here" in run_failing_command("prepare", source, *options)
    assert foreign_path.exists()


@skip_drawing()
def test_dataset_without_source_digests_opens_and_can_be_updated(
    source, output_directory, tmp_path
):
    run_prepare(source, output_directory)
    manifest = json.loads((output_directory / "dataset.json").read_text())
    del manifest["finished"]
    (output_directory / "dataset.json").write_text(json.dumps(manifest))
    (output_directory / "sources.json").unlink()
    assert len(FolderDataModule(output_directory).source("all").shapes) == 5
    (source / "chair" / "0.obj").unlink()
    assert run_prepare(source, output_directory) == run_prepare(source, tmp_path / "fresh")


@pytest.mark.parametrize("worker_count", ["0", "2"])
@skip_drawing()
def test_prepare_on_full_disk_leaves_dataset_that_resumes_but_cannot_be_opened(
    source, output_directory, tmp_path, run_failing_command, monkeypatch, worker_count
):
    simulate_full_disk(monkeypatch, "edges/chair/3.npy")
    options = (*SMALL_DATASET_OPTIONS, "--workers", worker_count)
    message = run_failing_command("prepare", source, output_directory, *options)
    assert "3.npy: No space left on device" in message
    assert "resume" in message
    assert "Traceback" not in message
    for split in ("train", "val", "all"):
        with pytest.raises(InputError, match="partly prepared"):
            FolderDataModule(output_directory).source(split)
    monkeypatch.undo()
    assert run_prepare(source, output_directory) == run_prepare(source, tmp_path / "fresh")


def test_contact_sheet_shows_pole_upright_only_for_its_up_axis(tmp_path):
    pole = np.random.default_rng(0).random((2000, 3)) * (0.2, 1, 0.2)
    io.write_points(tmp_path / "source" / "$\\pole$.xyz", pole)  # its name is invalid mathtext
    heights = {}
    for up in "yz":
        run_prepare(tmp_path / "source", tmp_path / up, "--up", up)
        image = imread(tmp_path / up / "contact_sheet.png")
        is_blue = image[..., 2] > image[..., 0] + 0.2
        heights[up] = is_blue.any(1).sum()
    assert heights["y"] > 1.5 * heights["z"] > 0
