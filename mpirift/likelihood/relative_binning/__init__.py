"""Mode-by-mode relative binning: a sum over frequency whose cost does not grow with the data's length."""
