"""A source's parameters, their prior, and the coordinates in which they are sampled."""
