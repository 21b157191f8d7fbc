"""Depth images and camera intrinsics."""
