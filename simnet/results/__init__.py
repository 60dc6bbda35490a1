"""Runs and their tables."""
