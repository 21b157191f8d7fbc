"""Composing, validating and resolving the configuration of a job."""
