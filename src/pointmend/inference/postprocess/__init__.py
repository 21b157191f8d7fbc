"""The steps after the network runs: merging its points with the scan, and their attributes."""
