"""Ranks, run folders, checkpoints and stopping. Nothing here knows any physics."""
