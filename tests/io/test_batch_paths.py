from pathlib import Path

import pytest

from pointmend.errors import InputError
from pointmend.io.batch_paths import OutputPlanner, find_scans
from pointmend.utils.files import atomic_path


@pytest.fixture(autouse=True)
def _work_in_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_result(output, text, is_scene=False, **options):
    """Plan and write one result as a new run of the command does, and return its path."""
    planner = OutputPlanner(output, **options)
    (job,) = planner.plan_jobs({Path("in.ply"): Path("sub/in.ply")})
    table_path = planner.plan_table_path(job.output_path) if is_scene else None
    with planner.guard_writes():
        for path in filter(None, (job.output_path, table_path)):
            with atomic_path(path) as temporary_path:
                temporary_path.write_text(text)
    planner.update_tables(job.output_path, table_path)
    return job.output_path


def test_find_scans_skips_readme_but_not_file_with_similar_name(tmp_path):
    for name in ("README.txt", "license_plate.txt"):
        (tmp_path / name).touch()
    scans, _ = find_scans(str(tmp_path), "out")
    assert list(scans) == [tmp_path / "license_plate.txt"]


@pytest.mark.parametrize("name", ["scene.ply", "scene.objects.csv"])
def test_planner_replaces_users_file_only_with_overwrite(name):
    Path(name).write_text("user_file")
    with pytest.raises(InputError, match=f"{name}: already exists.*--overwrite"):
        write_result("scene.ply", "first", is_scene=True)
    assert [path.read_text() for path in Path().iterdir()] == ["user_file"]
    write_result("scene.ply", "first", is_scene=True, overwrite=True)
    write_result("scene.ply", "second", is_scene=True)
    assert Path(name).read_text() == "second"


@pytest.mark.parametrize("outputs", [("out", "out/sub/in.ply"), ("out/sub/in.ply", "out")])
def test_planner_recognizes_result_under_file_or_directory_output(outputs):
    for output in outputs:
        path = write_result(output, output)
    assert path.read_text() == outputs[-1]


def test_planner_replaces_empty_file():
    Path("a.ply").touch()
    assert write_result("a.ply", "result").read_text() == "result"


def test_guard_writes_protects_file_that_was_not_planned():
    Path("a.mtl").write_text("user_file")
    with (
        pytest.raises(InputError, match="--overwrite"),
        OutputPlanner("a.obj").guard_writes(),
        atomic_path(Path("a.mtl")) as temporary_path,
    ):
        temporary_path.write_text("result")
    assert [path.read_text() for path in Path().iterdir()] == ["user_file"]


@pytest.mark.parametrize("is_renamed", [False, True])
def test_planner_after_interruption_around_rename_accepts_rerun(monkeypatch, is_renamed):
    def interrupt_rename(source, target):
        if is_renamed:
            source.rename(target)
        raise KeyboardInterrupt

    write_result("a.ply", "first")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", interrupt_rename)
        with pytest.raises(KeyboardInterrupt):
            write_result("a.ply", "second")
    assert Path("a.ply").read_text() == ("second" if is_renamed else "first")
    assert write_result("a.ply", "third").read_text() == "third"


def test_update_tables_deletes_only_unchanged_table_of_replaced_result():
    table_path = Path("a.objects.csv")
    write_result("a.ply", "scene", is_scene=True)
    write_result("a.pcd", "object")
    assert table_path.read_text() == "scene"
    write_result("a.ply", "object")
    assert not table_path.exists()

    write_result("a.ply", "scene", is_scene=True)
    table_path.write_text("edited")
    write_result("a.ply", "object", overwrite=True)
    assert table_path.read_text() == "edited"
