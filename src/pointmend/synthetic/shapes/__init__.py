"""Procedural meshes, with y up, facing +x, and mostly symmetric in z.

A shape generator takes a ``RandomSampler`` and yields the meshes of a shape's parts. Depth is along
x and width along z. A seed always gives the same shape, so the order of the draws must not change.
"""
