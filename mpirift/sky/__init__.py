"""The celestial sphere: directions, the density of a posterior on it, and HEALPix maps."""
