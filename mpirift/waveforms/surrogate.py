"""A cheap stand-in for a costly model over one posterior: the codes of a few of its waveforms, fitted in the binary."""

from dataclasses import dataclass, fields

import numpy as np

from mpirift.numerics.arrays import Real
from mpirift.parameters.binary import Binary
from mpirift.parameters.parameter import VIEW_SPINS
from mpirift.parameters.prior import Prior
from mpirift.waveforms.encoding import Code, DecodedWaveform, Encoding
from mpirift.waveforms.interface import Model, Reach
from mpirift.waveforms.kriging import Fold, Kriging

#: The remainders are kept as at most this many principal components, which may leave out this SNR (r.m.s.).
_MAX_COMPONENTS, _LEFT_OUT = 96, 0.005


@dataclass(frozen=True, eq=False)
class Surrogate(Model):
    """It has the name, the modes and the ranges of the model that it stands for. Axis r runs over the components."""

    #: It gives the coordinates of the fit.
    prior: Prior
    encoding: Encoding
    kriging: Kriging
    mean: Code
    #: The kernel's correlations times these are the carrier's coefficients, and the components' amplitudes.
    carrier_nj: Real
    amplitude_nr: Real
    #: The components, in single precision, with real and imaginary parts side by side.
    component_rx: np.ndarray

    @classmethod
    def through(cls, model: Model, prior: Prior, encoding: Encoding, kriging: Kriging, codes: Code) -> Surrogate:
        """Fit the `codes` of a model's waveforms at the points of the `kriging`."""
        mean = Code(codes.carrier_j.mean(axis=0), codes.remainder_mk.mean(axis=0, dtype=complex))
        change_nmk, n_codes = codes.remainder_mk - mean.remainder_mk, len(codes.carrier_j)
        amplitude_nr = principal((change_nmk * np.sqrt(encoding.weight_mk)).reshape(n_codes, -1).view(float))
        square_r = (amplitude_nr**2).sum(axis=0)
        n_kept = min(np.count_nonzero(np.cumsum(square_r[::-1]) > n_codes * _LEFT_OUT**2), _MAX_COMPONENTS)
        amplitude_nr = amplitude_nr[:, :n_kept] / np.sqrt(square_r[:n_kept])
        return cls(
            **{item.name: getattr(model, item.name) for item in fields(Model) if item.name != "costly"},
            prior=prior,
            encoding=encoding,
            kriging=kriging,
            mean=mean,
            carrier_nj=kriging.solved(codes.carrier_j - mean.carrier_j),
            amplitude_nr=kriging.solved(amplitude_nr),
            component_rx=(amplitude_nr.T @ change_nmk.reshape(n_codes, -1).view(float)).astype(np.float32),
        )

    def generate(self, binary: Binary, reach: Reach, exact: bool = False) -> DecodedWaveform:
        correlation_n = self.kriging.correlations((point_d := self.prior.point(binary))[None])[0]
        change_x = (correlation_n @ self.amplitude_nr).astype(np.float32) @ self.component_rx
        code = Code(
            self.mean.carrier_j + correlation_n @ self.carrier_nj,
            self.mean.remainder_mk + change_x.view(np.complex64).reshape(self.mean.remainder_mk.shape),
        )
        if self.kriging.fold.is_beyond(point_d):
            code = code._replace(remainder_mk=self.encoding.opposite(code.remainder_mk))
        return self.encoding.waveform(binary, code)


def spin_fold(prior: Prior, point_d: Real) -> Fold:
    """Return the fold that keeps the total spin in the orbital plane within a quarter turn of its direction at a point.

    A mirror image of the sky has the opposite spins there, so one fit serves both.
    """
    binary = prior.binary(point_d)
    square_s = np.array([binary.mass_1, binary.mass_2]) ** 2 / binary.mass_1**2
    total_x = square_s @ np.array([binary.spin_1[:2], binary.spin_2[:2]])
    normal = dict(zip(VIEW_SPINS, np.outer(square_s, total_x).ravel()))
    return Fold(prior.space.odd_d, np.array([normal.get(name, 0.0) for name in prior.space.names]))


def principal(vector_nx: Real) -> Real:
    """Return short vectors that have the same inner products as some long ones, with the largest component first."""
    square_r, direction_nr = np.linalg.eigh(vector_nx @ vector_nx.T)
    return (direction_nr * np.sqrt(np.maximum(square_r, 0)))[:, ::-1]
