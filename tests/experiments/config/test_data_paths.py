"""Model files store no dataset path, so it is looked up in their run directory."""

import json

from omegaconf import OmegaConf

from pointmend.experiments.config.data_paths import find_data_paths

ORIGIN = {"name": "pcn", "settings": {}, "paths": {}, "path_keys": ["root", "index"]}
DEFAULTS = OmegaConf.create({"root": "???", "index": None})


def test_find_data_paths_in_run_directory_starts_from_its_working_directory(tmp_path):
    data = {"root": "pcn", "index": "moved.json", "up": "y"}
    OmegaConf.save({"trainer": {"_target_": "Trainer"}, "data": data}, tmp_path / "config.yaml")
    (tmp_path / "run.json").write_text(json.dumps({"directory": str(tmp_path)}))
    (tmp_path / "pcn").mkdir()
    paths = find_data_paths(tmp_path / "checkpoints/best.ckpt", ORIGIN, DEFAULTS)
    assert paths == {"root": str(tmp_path / "pcn"), "index": "moved.json"}


def test_find_data_paths_outside_run_directory_makes_optional_path_mandatory(tmp_path):
    assert find_data_paths(tmp_path / "best.ckpt", ORIGIN, DEFAULTS) == {"index": "???"}


def test_find_data_paths_of_earlier_release_gives_stored_paths(tmp_path):
    origin = {"name": "pcn", "settings": {}, "paths": {"root": "/pcn"}}
    assert find_data_paths(tmp_path / "best.ckpt", origin, DEFAULTS) == {"root": "/pcn"}
