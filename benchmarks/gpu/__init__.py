"""Verification and timing on one GPU: ``make verify-gpu``. docs/gpu.md describes it."""
