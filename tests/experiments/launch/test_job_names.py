import re

from hypothesis import given
from hypothesis import strategies as st

from pointmend.experiments.launch.job_names import get_job_directory_name


@given(st.text(), st.text())
def test_job_directory_name_is_short_ascii_and_unique(tmp_path, value, other_value):
    name = get_job_directory_name(tmp_path, [f"a.b={value}", "c=1"], ["c"])
    other_name = get_job_directory_name(tmp_path, [f"a.b={other_value}", "c=1"], ["c"])
    assert (name == other_name) == (value == other_value)
    assert re.fullmatch(r"[A-Za-z0-9._-]{1,99}", name)


def test_job_directory_name_depends_on_name_only_if_that_is_swept(tmp_path):
    expected = get_job_directory_name(tmp_path, ["seed=1"], [])
    assert get_job_directory_name(tmp_path, ["seed=1", "name=a"], ["name"]) == expected
    assert get_job_directory_name(tmp_path, ["seed=1", "name=a"], []).startswith("seed-1_name-a_")


def test_job_directory_name_reuses_existing_directory_whose_hash_includes_tests(tmp_path):
    overrides = ["seed=1", "+tests.a.split=val"]
    existing_name = get_job_directory_name(tmp_path, overrides, [])
    (tmp_path / existing_name).mkdir()
    assert get_job_directory_name(tmp_path, overrides, ["tests.a.split"]) == existing_name
