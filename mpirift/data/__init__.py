"""The data: files, injections, noise estimates, and the windowed spectra that the likelihood sums over."""
