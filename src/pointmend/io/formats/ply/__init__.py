"""PLY clouds and meshes. ASCII and binary files are read; binary files are written."""
