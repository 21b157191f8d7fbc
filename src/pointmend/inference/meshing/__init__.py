"""Extraction of a watertight mesh from an occupancy field."""
