"""Stimuli and the tasks on them."""
