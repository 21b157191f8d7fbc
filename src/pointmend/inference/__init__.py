"""Loading a trained network and completing scans with it. Nothing here imports Lightning.

``Completer`` runs the steps ``clean``, ``place``, ``fill`` or ``fill_surfaces``, and ``merge``,
which can also be called separately. A scene goes through ``segment`` first.
"""

from pointmend.deployment import export
from pointmend.inference.completer import Completer, Marked, load
from pointmend.inference.meshing.surface import Surface, fill_surfaces
from pointmend.inference.postprocess.merging import merge
from pointmend.inference.prediction import fill
from pointmend.inference.preprocess.cleaning import clean
from pointmend.inference.preprocess.pose import find_up, place
from pointmend.inference.repair import RepairedMesh
from pointmend.inference.result import Completed, Surroundings
from pointmend.inference.scene import CompletedScene, Segmentation, find_scene, segment
from pointmend.inference.volume import VolumeEstimate
from pointmend.networks.checkpoint import load_network

__all__ = [
    "Completed",
    "CompletedScene",
    "Completer",
    "Marked",
    "RepairedMesh",
    "Segmentation",
    "Surface",
    "Surroundings",
    "VolumeEstimate",
    "clean",
    "export",
    "fill",
    "fill_surfaces",
    "find_scene",
    "find_up",
    "load",
    "load_network",
    "merge",
    "place",
    "segment",
]
