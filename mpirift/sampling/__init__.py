"""Optimisation and adaptive importance sampling in any parameter space. Nothing here knows any physics."""
