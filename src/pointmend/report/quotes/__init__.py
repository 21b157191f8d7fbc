"""Scores that were not measured here: those of the papers, and those that a user supplies."""
