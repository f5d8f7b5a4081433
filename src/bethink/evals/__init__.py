"""Measuring an agent on a benchmark."""
