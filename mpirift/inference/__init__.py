"""Rank 0's step: find the peaks, fit the posterior, lay the next grid, and decide when to stop."""
