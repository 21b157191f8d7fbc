"""Training and evaluation from Hydra configurations: composition, run directories and jobs."""
