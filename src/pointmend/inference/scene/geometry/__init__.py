"""Geometry algorithms that only scene segmentation uses. All of them work on NumPy arrays."""
