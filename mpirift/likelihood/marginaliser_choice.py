"""Choose how the integral over the extrinsic parameters treats the time, from how well one signal measures it."""

from dataclasses import replace

import numpy as np

from mpirift.likelihood.cumulative_snr import CumulativeSnr
from mpirift.likelihood.edge_overlaps import edge_series
from mpirift.likelihood.marginalisation.marginaliser import Marginaliser
from mpirift.likelihood.relative_binning.binned_sum import BinnedSum
from mpirift.likelihood.templates import Templates
from mpirift.lisa.response import ANY_SKY
from mpirift.parameters.prior import ANGLES
from mpirift.waveforms.harmonics import ANY_INCLINATION
from mpirift.waveforms.interface import Waveform

#: The relative scatter of each integral. It costs the importance weights its square in efficiency, and biases nothing.
_SCATTER = 0.1
#: Beyond this uncertainty of the time, in radians of the signal's phase, the phase is measured against a carrier.
_UNCERTAIN_PHASE = 0.1
#: The (2,2) mode rings down at about this M f. If that lies below the band, and the phase is as uncertain as the
#: second, time is integrated in slices of the third.
_QUADRUPOLE_GONE, _SLICED_PHASE, _SLICE_PHASE = 0.07, 0.25, 1.5
#: The edges' series in time holds for this many standard deviations of the time, within these limits in 1 / bandwidth.
_EDGE_WIDTHS, _EDGE_RADII = 14.0, (0.03, 1.5)
#: Its last term changes ln L by less than this at that radius, or else it has this many.
_EDGE_TOLERANCE, _MAX_EDGE_TERMS = 0.03, 14


def marginaliser_for(
    templates: Templates,
    binned: BinnedSum,
    fiducial: Waveform,
    cumulative: CumulativeSnr,
    f_min: float,
    time_scale: float,
    ln_likelihood: float,
) -> Marginaliser:
    """Return the marginaliser for signals like a fiducial waveform, whose best ln L is about as given."""
    prior, snr = templates.prior, np.sqrt(max(2 * ln_likelihood, 1.0))
    (earliest, latest), distances = prior.bounds["lisa_time"], prior.bounds["luminosity_distance"]
    bandwidth, angular_f = cumulative.bandwidth(f_min), 2 * np.pi * cumulative.frequency(0.5)
    uncertain_phase = angular_f / (bandwidth * snr)
    is_ringdown = time_scale * f_min > _QUADRUPOLE_GONE and uncertain_phase > _SLICED_PHASE
    has_carrier = bool(binned.nodes.edges) or (binned.anchor is not None and uncertain_phase > _UNCERTAIN_PHASE)
    # A range of the phase can cut the cells only without a carrier, which a well-measured phase can spare.
    has_carrier = has_carrier and not ("phase" in prior.ranges and uncertain_phase <= _UNCERTAIN_PHASE)
    marginaliser = Marginaliser(
        templates.model.modes,
        binned.bins.f,
        (earliest - binned.epoch, latest - binned.epoch),
        distances,
        prior.ln_density("luminosity_distance", np.geomspace(*distances, 2049)),
        bandwidth,
        0.3 * ln_likelihood,
        time_slice=_SLICE_PHASE / angular_f if is_ringdown else np.inf,
        sliced_above=ln_likelihood - 15,
        carrier=cumulative.orbital_frequency() if has_carrier else 0.0,
        angle_ranges=tuple(prior.bounds[name] for name in ANGLES if prior.ranges.keys() & ANGLES),
        polarised=templates.model.is_precessing,
        error=_SCATTER,
    )
    if not binned.nodes.edges:
        return marginaliser
    [overlaps] = binned.overlaps(fiducial, np.array([[*ANY_SKY, ANY_INCLINATION]]))
    size_j = abs(edge_series(overlaps.edges, 0.0, marginaliser.carrier_m, _MAX_EDGE_TERMS + 2)).max(axis=(0, 2))
    size_j *= snr**2 / np.diag(overlaps.quadratic_form(binned.bins.f, 0.0)[1])[:4].mean()
    radius = np.clip(_EDGE_WIDTHS / snr, *_EDGE_RADII) / bandwidth
    while (
        n_terms := np.flatnonzero(size_j * radius ** np.arange(size_j.size) > _EDGE_TOLERANCE).max(initial=2) + 1
    ) > (_MAX_EDGE_TERMS):
        radius *= 0.8
    return replace(marginaliser, edge_terms=int(n_terms), edge_radius=float(radius))
