"""A results folder, its statistics and its verdicts."""
