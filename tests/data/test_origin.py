"""The description of a dataset in a model file contains no path."""

from pathlib import Path

import pytest

from pointmend.data.origin import describe_origin
from pointmend.utils.serialization import serialize_value


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("root", "relative"),
        ("index", Path("relative.json")),
        ("labels", "~/labels.txt"),
        ("labels", str(Path.cwd())),
        ("shards", [str(Path.cwd())]),
        ("shards", {"train": (Path("a"),)}),
    ],
)
def test_describe_origin_of_argument_with_path_stores_only_its_key(key, value):
    origin = describe_origin("mine", serialize_value({key: value, "up": "z"}))
    assert origin == {"name": "mine", "settings": {"up": "z"}, "paths": {}, "path_keys": [key]}
