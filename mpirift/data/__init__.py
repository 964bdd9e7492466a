"""The data: files, injections, noise estimates, and the spectra that the likelihood sums over."""
