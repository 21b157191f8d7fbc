"""The figures of a report, and the data of its 3D viewer."""
