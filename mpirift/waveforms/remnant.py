"""The black hole that a binary leaves, by the fits of IMRPhenomX. Its mass and frequencies are in the total mass."""

from typing import NamedTuple

import lalsimulation

from mpirift.parameters.binary import Binary


class Remnant(NamedTuple):
    """The binary's symmetric mass ratio; the remnant's mass and spin; its (2,2) mode's frequency and damping."""

    eta: float
    mass: float
    spin: float
    f_ring: float
    f_damp: float

    @classmethod
    def of(cls, binary: Binary) -> Remnant:
        eta = min(binary.mass_1 * binary.mass_2 / (binary.mass_1 + binary.mass_2) ** 2, 0.25)
        mass = lalsimulation.SimIMRPhenomXFinalMass2017(eta, binary.spin_1z, binary.spin_2z)
        spin = lalsimulation.SimIMRPhenomXFinalSpin2017(eta, binary.spin_1z, binary.spin_2z)
        f_ring, f_damp = lalsimulation.SimIMRPhenomXfring22(spin), lalsimulation.SimIMRPhenomXfdamp22(spin)
        return cls(eta, mass, spin, f_ring / mass, f_damp / mass)
