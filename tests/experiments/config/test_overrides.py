import pytest
from hypothesis import given
from hypothesis import strategies as st

from pointmend.experiments.config.overrides import parse_override_values, quote_path


@pytest.mark.parametrize("key", ["run_dir", "+data.parts.meshes.root", "+data.labels"])
@given(name=st.text(" ,=:'\"\\[](){}é#*~a1"), is_sweep=st.booleans())
def test_quote_path_preserves_special_characters(key, name, is_sweep):
    if (
        key != "run_dir"
    ):  # under the other keys a backslash is Hydra's escape, unless the path exists
        name = name.replace("\\", "")
    path = f"/data/{name}/x"
    is_sweep = is_sweep and "," not in name
    values = parse_override_values([quote_path(f"{key}={path}", is_sweep)])
    assert values == {key.lstrip("+"): path}


@pytest.mark.parametrize(
    "override",
    [
        "data.parts.meshes.root=plain/meshes",  # quotes would change a sweep job's hash
        "data.parts.meshes.root=${oc.env:HOME}/meshes",
        "data.parts.meshes.root=escaped/a\\,b",
        "data.root='a,b'",
        "+data.files=[a/b,c/d]",
        "+data.cache_dir=false",
        "fpd={_target_:torch.mean}",
        "seed=0,1",
    ],
)
def test_quote_path_leaves_hydra_syntax_unchanged(override):
    assert quote_path(override) == override


@pytest.mark.parametrize("name", ["a,b", "[a]", "2024", "'a'", "a\\,b"])
def test_sweep_takes_existing_path_as_one_value(capture_configs, tmp_path, name):
    (tmp_path / name).mkdir()
    (config,) = capture_configs("-m", "data=mixed", f"data.parts.meshes.root={name}")
    assert config.data.parts.meshes.root == name
