"""A small analysis problem in plain numpy, and its five-dimensional integral on a dense grid."""

import lal
import lalsimulation
import numpy as np
from scipy.special import logsumexp

from mpirift.likelihood.marginalisation.marginaliser import COLUMNS, Marginaliser
from mpirift.likelihood.overlaps import NodeSum
from mpirift.lisa import frames
from mpirift.lisa.response import Instrument, Track, mode_responses
from mpirift.parameters.binary import Binary
from mpirift.waveforms.harmonics import viewed
from mpirift.waveforms.interface import Reach
from mpirift.waveforms.registry import load_model

DISTANCE = 1e4
WIDE_DISTANCES, WIDE_DELAYS = (10.0, 1e7), (-3000.0, 3000.0)


def source_weights(modes, iota, phase):
    """Each mode's weight in plus and cross at psi = 0, from LAL's harmonics: shape (iota, phase, 2 * mode)."""
    columns = []
    for ell, m in modes:
        direct, mirror = (
            np.array([lal.SpinWeightedSphericalHarmonic(i, 0, -2, ell, sign * m).real for i in iota])[:, None]
            for sign in (-1, 1)
        )
        turn = np.exp(-1j * m * np.asarray(phase))
        columns += [0.5 * (direct + (-1) ** ell * mirror) * turn, 0.5j * (direct - (-1) ** ell * mirror) * turn]
    return np.stack(columns, axis=-1)


def quarter_turned(weights):
    """The weights at psi = pi/4."""
    return (weights.reshape(*weights.shape[:-1], -1, 2)[..., ::-1] * [-1, 1]).reshape(weights.shape)


class Toy:
    """One source in 400 frequency bins of coloured noise, scaled to a given SNR."""

    def __init__(self, model, snr, iota, seed, lisa_latitude=0.6, delay=0.0, noise=1.0, binary=None):
        rng = np.random.default_rng(seed)
        instrument = Instrument()
        self.model = load_model(model)
        self.f = np.geomspace(3e-4, 1.2e-2, 400)
        self.delay = delay
        waveform = self.model.generate(binary or Binary(3e6, 1e6, 0.5, 0.1), Reach(3e-4, 1e6))
        self.strain_mf = waveform.spectra(self.f)
        self.track = Track.of(instrument, self.f, waveform.times(self.f), 1e7)
        towards = frames.direction(rng.uniform(0, 2 * np.pi), lisa_latitude) @ frames.lisa_axes(instrument.orbits, 1e7)
        self.sky = tuple(map(float, frames.angles(towards)))
        self.truth = iota, *rng.uniform(0, np.pi, 2)
        basis = self.basis(waveform, mode_responses(self.track, *self.sky, polarised=self.model.is_precessing))
        self.basis_kcf = basis.swapaxes(1, 2).reshape(-1, 3, self.f.size)
        signal_cf = self.signal(*self.truth, DISTANCE, delay)
        self.weight_cf = np.tile(1 / (self.f**3 * (1 + (3e-3 / self.f) ** 4)), (3, 1))
        self.weight_cf *= snr**2 / np.sum(self.weight_cf * abs(signal_cf) ** 2)
        draws = rng.standard_normal((2, *signal_cf.shape))
        self.data_cf = signal_cf + noise * (draws[0] + 1j * draws[1]) / np.sqrt(self.weight_cf)
        power_f = (self.weight_cf * abs(self.basis_kcf[0]) ** 2).sum(axis=0)
        self.bandwidth = 2 * np.pi * np.sqrt(np.cov(self.f, aweights=power_f))
        self.time_width = 1 / (snr * self.bandwidth)

    def weights(self, iota, phase):
        return source_weights(self.model.modes, iota, phase)

    def basis(self, waveform, response_mcpf):
        return response_mcpf * self.strain_mf[:, None, None]

    def signal(self, iota, phase, psi, distance, delay):
        weights = self.weights([iota], [phase])[0, 0]
        weights = np.cos(2 * psi) * weights + np.sin(2 * psi) * quarter_turned(weights)
        return np.tensordot(weights, self.basis_kcf, 1) * np.exp(-2j * np.pi * self.f * delay) / distance

    def ln_likelihood(self, *parameters):
        signal_cf = self.signal(*parameters)
        return np.sum(self.weight_cf * ((self.data_cf - signal_cf / 2) * signal_cf.conj()).real)

    def overlaps(self):
        nodes = NodeSum.of(self.track, (self.weight_cf * self.data_cf)[None], self.weight_cf[None])
        return nodes.overlaps(self.strain_mf[:, None], *self.sky)

    def marginalised(self, seeds, distances=WIDE_DISTANCES, delays=WIDE_DELAYS, **options):
        """The marginaliser's columns by name, each with the shape of `seeds`, under a prior uniform in distance."""
        ln_prior = np.full(2, -np.log(np.ptp(distances)))
        marginaliser = Marginaliser(self.model.modes, self.f, delays, distances, ln_prior, self.bandwidth, **options)
        overlaps = self.overlaps()
        rows = np.array([marginaliser(overlaps, int(seed)) for seed in np.ravel(seeds)])
        return {name: column.reshape(np.shape(seeds))[()] for name, column in zip(COLUMNS, rows.T)}

    def whitened(self, iota, phase, delay):
        """The overlaps with two orthonormal polarisations, and the matrix that makes those."""
        weighted = self.basis_kcf.conj() * self.weight_cf
        norms = np.einsum("kcf,lcf->kl", weighted, self.basis_kcf)
        series = np.einsum("kcf,cf->kf", weighted, self.data_cf) @ np.exp(2j * np.pi * np.outer(self.f, delay))
        first = self.weights(iota, phase)
        pair = np.stack([first, quarter_turned(first)], axis=2)
        root = np.linalg.inv(np.linalg.cholesky((pair.conj() @ norms @ pair.swapaxes(2, 3)).real))
        return root @ (pair.conj() @ series).real, root

    def _ln_integrand(self, iota, phase, delay, with_prior):
        """ln of the integral over distance and polarisation: a Gaussian in (cos 2 psi, sin 2 psi) / D, times D^3."""
        whitened, root = self.whitened(iota, phase, delay)
        ln_value = (
            0.5 * (whitened**2).sum(axis=2)
            + np.log(root[..., 0, 0] * root[..., 1, 1] * np.sin(iota)[:, None])[..., None]
        )
        if with_prior:
            nodes, weights = np.polynomial.hermite_e.hermegauss(4)
            spread = root.swapaxes(2, 3) @ np.array(np.meshgrid(nodes, nodes)).reshape(2, -1)
            best, cubes = root.swapaxes(2, 3) @ whitened, 0
            for j, weight in enumerate(np.outer(weights, weights).ravel() / (2 * np.pi)):
                square = ((best + spread[..., j, None]) ** 2).sum(axis=2)
                cubes += weight / (square * np.sqrt(square))
            ln_value += np.log(cubes)
        return ln_value

    def ln_marginal(self, n_points=48):
        """The midpoint rule on each quarter of the phase, in a box that shrinks on to the peak."""
        parts = []
        radius = 12 * self.time_width
        for quarter in range(1 if self.model.modes == ((2, 2),) else 4):
            middle = self.truth[1] + quarter * np.pi / 2
            box = np.array(
                [[0, np.pi], [middle - np.pi / 4, middle + np.pi / 4], [self.delay - radius, self.delay + radius]]
            )
            for zoom, size in enumerate((24,) * 20 + (n_points,)):
                step = np.ptp(box, axis=1) / size
                axes = box[:, :1] + step[:, None] * (np.arange(size) + 0.5)
                ln_value = self._ln_integrand(*axes, with_prior=size == n_points)
                places = np.argwhere(ln_value > ln_value.max() - 14)
                margin = np.maximum(2, 6 - np.ptp(places, axis=0))  # wider while the peak is unresolved
                # The best phase moves with iota, and the best time with both, so those axes shrink later.
                margin[[False, zoom < 7, zoom < 18]] = size
                box = (
                    box[:, :1]
                    + step[:, None] * np.clip([places.min(0) - margin, places.max(0) + 1 + margin], 0, size).T
                )
            parts.append(logsumexp(ln_value) + np.log(step.prod()))
        return logsumexp(parts) + np.log(4 / len(parts) / (4 * np.pi * np.ptp(WIDE_DISTANCES) * np.ptp(WIDE_DELAYS)))

    def ln_marginal_everywhere(self, sizes=(48, 96, 120)):
        """The midpoint rule over the whole sphere and all delays, for a signal with wide peaks."""
        box = np.array([[0, np.pi], [0, 2 * np.pi], WIDE_DELAYS])
        axes = [low + (high - low) * (np.arange(size) + 0.5) / size for (low, high), size in zip(box, sizes)]
        ln_mean = logsumexp(self._ln_integrand(*axes, with_prior=True)) - np.log(np.prod(sizes))
        return ln_mean + np.log(2 * np.pi**2 / (4 * np.pi * np.ptp(WIDE_DISTANCES)))


class PrecessingToy(Toy):
    """The same at one inclination, with the polarisations that LAL gives each mode of IMRPhenomXPHM."""

    def __init__(self, snr, iota, seed, binary):
        self.binary = binary
        super().__init__("IMRPhenomXPHM", snr, iota, seed, binary=binary)

    def weights(self, iota, phase):
        turn_pm = np.exp(-1j * np.outer(phase, [m for _, m in self.model.modes]))
        return np.stack([turn_pm, 0 * turn_pm], axis=-1).reshape(1, len(phase), -1)

    def basis(self, waveform, response_mcpf):
        binary, basis = self.binary, []
        self.sidebands = waveform.sidebands(self.f)
        source = binary.mass_1 * lal.MSUN_SI, binary.mass_2 * lal.MSUN_SI, *binary.spin_1, *binary.spin_2
        view = 1e6 * lal.PC_SI, self.truth[0], np.pi / 2, binary.reference_frequency
        for mode, (to_plus, to_cross) in zip(self.model.modes, response_mcpf.swapaxes(1, 2)):
            options, chosen = lal.CreateDict(), lalsimulation.SimInspiralCreateModeArray()
            lalsimulation.SimInspiralModeArrayActivateMode(chosen, *mode)
            lalsimulation.SimInspiralWaveformParamsInsertModeArray(options, chosen)
            strains = lalsimulation.SimIMRPhenomXPHMFrequencySequence(self.f, *source, *view, options)
            plus, cross = (h.data.data * np.exp(2j * np.pi * self.f * waveform.origin.time) for h in strains)
            basis.append(np.stack([to_plus * plus + to_cross * cross, to_cross * plus - to_plus * cross], axis=1))
        return np.array(basis)

    def overlaps(self):
        nodes = NodeSum.of(self.track, (self.weight_cf * self.data_cf)[None], self.weight_cf[None])
        return nodes.overlaps(viewed(self.model.modes, self.sidebands, self.truth[0]), *self.sky)

    def ln_marginal(self):
        """The midpoint rule over all of the phase, in steps of less than the peak's width."""
        snr = 1 / (self.time_width * self.bandwidth)
        phase, delay = (
            np.linspace(0, 2 * np.pi, int(20 * snr), endpoint=False),
            self.time_width * np.arange(-20, 20) / 3,
        )
        ln_value = self._ln_integrand([np.pi / 2], phase, delay, with_prior=True)
        measure = (delay[1] - delay[0]) / (phase.size * np.ptp(WIDE_DISTANCES) * np.ptp(WIDE_DELAYS))
        return logsumexp(ln_value) + np.log(measure)
