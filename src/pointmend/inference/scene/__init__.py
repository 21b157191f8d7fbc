"""Segmenting a scene into objects, and completing each of them.

The stages, in order:

- ``context``: the normalized scene frame, the sensor, and the foreground points.
- ``camera_up``: the up direction of a depth frame.
- ``plane_sample``: the dominant planes.
- ``structure`` with ``supports`` and ``walls``: the surfaces that are not objects.
- ``scene_detection``: whether a cloud is a scene or a single object.
- ``segmentation`` with ``grouping``: objects from geometry alone; or ``annotations``: objects from
  labels or boxes.
- ``completion`` with ``free_space``: each object's completion, limited to the space that is free.
- ``reporting``: the summary, the object table and the preview.

``thresholds`` holds every decision threshold.
"""

from pointmend.inference.scene.annotations import Labels
from pointmend.inference.scene.completion import CompletedScene
from pointmend.inference.scene.scene_detection import find_scene, segment
from pointmend.inference.scene.segmentation import Segmentation

__all__ = ["CompletedScene", "Labels", "Segmentation", "find_scene", "segment"]
