"""Runs and evals as pages: served by the viewer, or as files that need nothing else."""
