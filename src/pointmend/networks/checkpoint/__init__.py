"""Model files: Lightning checkpoints, exported models, and the checkpoints of networks' authors.

Our two formats describe their network by a registered name and plain arguments, never by an import
path, and hold only tensors and plain values. A checkpoint is Lightning's, with the description as
one more entry. An exported model is a safetensors file of the network's weights, with the
description as JSON in its metadata. An author's checkpoint is converted as it is read, and then
counts as exported.
"""

from pointmend.networks.checkpoint.description import (
    DESCRIPTION_KEY,
    check_storable,
    describe_network,
)
from pointmend.networks.checkpoint.model_file import ModelFile
from pointmend.networks.checkpoint.reading import (
    DEFAULT_MODEL,
    load_network,
    read_model,
    resolve_model_path,
)
from pointmend.networks.checkpoint.writing import export

__all__ = [
    "DEFAULT_MODEL",
    "DESCRIPTION_KEY",
    "ModelFile",
    "check_storable",
    "describe_network",
    "export",
    "load_network",
    "read_model",
    "resolve_model_path",
]
