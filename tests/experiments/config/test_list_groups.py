import pytest
from omegaconf import OmegaConf

from pointmend.errors import InputError
from pointmend.experiments.config.list_groups import split_entries


def test_split_entries_finds_named_and_top_level_targets():
    node = {"csv": {"_target_": "a", "name": "logs"}, "_target_": "b", "tags": {"size": 1}}
    assert split_entries(OmegaConf.create({"logger": node}), "logger") == {
        "logger.csv": {"_target_": "a", "name": "logs"},
        "logger": {"_target_": "b", "tags": {"size": 1}},
    }


@pytest.mark.parametrize("config", [{}, {"callbacks": None}, {"callbacks": {"ema": None}}])
def test_split_entries_without_objects_is_empty(config):
    assert split_entries(OmegaConf.create(config), "callbacks") == {}


@pytest.mark.parametrize("node", [["ema"], "ema", {"ema": {"decay": 0.9}}])
def test_split_entries_without_target_raises(node):
    with pytest.raises(InputError, match=r"^callbacks.*_target_"):
        split_entries(OmegaConf.create({"callbacks": node}), "callbacks")


def test_list_with_two_top_level_targets_fails(write_config, run_failing_command):
    for name in ("First", "Second"):
        write_config(f"callbacks/{name.lower()}", f"_target_: user.{name}")
    defaults = "defaults: [{override /callbacks: [first, ema, second]}]"
    write_config("experiment/mine", f"# @package _global_\n{defaults}")
    line = run_failing_command("train", "--config-dir=conf", "experiment=mine")
    assert "callbacks/first and callbacks/second would replace each other" in line
