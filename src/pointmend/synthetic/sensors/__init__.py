"""Simulated sensors, which turn a normalized mesh into a partial scan."""
