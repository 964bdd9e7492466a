"""The integral over distance, polarisation, inclination, phase and time: RIFT's ILE step.

    marginaliser     the steps, in order
    f_statistic      the arrival time, and the Taylor series of the overlaps about it
    cells            the parts of the sphere of orientations (iota, phase) that may hold a peak
    survey           a coarse grid that tells where to search each cell
    projection       the likelihood at one orientation, in time, distance and polarisation
    local_gaussian   the position and shape of a cell's peak
    lattice          a cell's integral, and a draw from it

Q_k(t) is the overlap of basis vector k with the data, and U_kl that of two basis vectors (see `likelihood.overlaps`).
Here the axis k is (mode, helicity), and j counts the terms of a polynomial.
"""
