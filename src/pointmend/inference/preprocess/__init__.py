"""The steps before the network runs: removal of invalid points and outliers, and the pose."""
