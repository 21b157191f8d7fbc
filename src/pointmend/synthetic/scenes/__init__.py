"""Labeled scenes: depth frames of a table and a bin, a scanned room, and a lidar scan."""

from pointmend.synthetic.scenes.heap import heap_scene
from pointmend.synthetic.scenes.room import room_scene
from pointmend.synthetic.scenes.scene import Scene, best_matches
from pointmend.synthetic.scenes.street import street_scene
from pointmend.synthetic.scenes.table import table_scene

__all__ = ["Scene", "best_matches", "heap_scene", "room_scene", "street_scene", "table_scene"]
