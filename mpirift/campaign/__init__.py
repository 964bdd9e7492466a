"""Campaigns: many simulated sources in one job, and the test that their posteriors are calibrated."""
