"""The effective-one-body models of the optional package pyseobnr, as `time_domain.RawSeries`."""

import logging
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np

from mpirift.constants import SOLAR_MASS
from mpirift.errors import InputError, WaveformError
from mpirift.numerics.arrays import Complex, Real
from mpirift.parameters.binary import Binary
from mpirift.waveforms.chirp import Chirp
from mpirift.waveforms.harmonics import Mode
from mpirift.waveforms.inertial_modes import co_precessing_series, whole_multipoles
from mpirift.waveforms.lal_models import strain_scale
from mpirift.waveforms.mode_series import InterpolatedModes, SampledModes
from mpirift.waveforms.time_domain import precessing_start

#: The orbit-averaged (2,2) frequency, times the total mass, at which eccentricity and anomaly are given.
ECCENTRIC_REFERENCE = 0.005

# pyseobnr asks for a total mass, though its modes do not depend on it.
_ANY_MASS = 50.0


def require_pyseobnr(model: str) -> None:
    """Raise InputError unless pyseobnr is installed."""
    if find_spec("pyseobnr") is None:
        raise InputError(
            f"{model} needs the package pyseobnr, which is not installed. docs/models.md says how to "
            "install it: it is built from source, with a C compiler and GSL"
        )


def seobnr_v5hm(binary: Binary, modes: tuple[Mode, ...], step: float, duration: float) -> SampledModes:
    """SEOBNRv5HM, with the post-adiabatic inspiral that is its default."""
    # The merger is fitted to splines through the integrator's steps. At the default tolerance they are so far
    # apart that the waveform jitters by 0.3% as the parameters change. A coarse call's merger is not used.
    settings = {"postadiabatic": True} | ({"rtol_ode": 1e-15, "atol_ode": 1e-16} if step < 2 else {})
    return _modes(binary, modes, step, Chirp.of(binary).start_frequency(duration), settings, approximant="SEOBNRv5HM")


def seobnr_v5phm(binary: Binary, modes: tuple[Mode, ...], step: float, duration: float) -> InterpolatedModes:
    """SEOBNRv5PHM, whose co-precessing modes are taken back out of those in the fixed frame."""
    t, strains = _call(
        binary,
        modes,
        step,
        precessing_start(binary, step, duration),
        {"postadiabatic": True, "polarizations_from_coprec": False, "enable_antisymmetric_modes": False},
        approximant="SEOBNRv5PHM",
        omega_ref=np.pi * binary.reference_frequency * binary.time_scale,
    )
    # pyseobnr gives this sign to the modes that it hands out in LAL's convention.
    return co_precessing_series(modes, t, {mode: -strains[mode] for mode in whole_multipoles(modes)}, binary)[0]


def seobnr_v5ehm(binary: Binary, modes: tuple[Mode, ...], step: float, duration: float) -> SampledModes:
    """SEOBNRv5EHM, integrated both ways from `ECCENTRIC_REFERENCE`."""
    # Few binaries merge within 0.7 leading-order times of the reference. The adapter calls again for those that do.
    backwards = max(duration - 0.7 * Chirp.of(binary).time_to_merger(ECCENTRIC_REFERENCE), 0.0)
    return _modes(
        binary,
        modes,
        step,
        ECCENTRIC_REFERENCE,
        {"t_backwards": backwards, "warning_bwd_int": False},
        approximant="SEOBNRv5EHM",
        eccentricity=binary.extra["eccentricity"],
        rel_anomaly=binary.extra["anomaly"],
    )


@cache
def _generator() -> Callable[..., Any]:
    """Import pyseobnr, and keep it quiet: it would repeat every line of the log, and log each failure again."""
    logging.getLogger().addHandler(logging.NullHandler())  # else the first call of logging.info installs a printer
    from pyseobnr.generate_waveform import generate_modes_opt

    return generate_modes_opt


def _modes(
    binary: Binary, modes: tuple[Mode, ...], step: float, f_start: float, settings: dict[str, Any], **options: Any
) -> SampledModes:
    strains = _call(binary, modes, step, f_start, settings, **options)[1]
    return SampledModes.of(modes, step, [strains[mode] for mode in modes])


def _call(
    binary: Binary, modes: tuple[Mode, ...], step: float, f_start: float, settings: dict[str, Any], **options: Any
) -> tuple[Real, dict[Mode, Complex]]:
    """Return the times and the modes at 1 Mpc. Only a precessing model takes an `omega_ref`, and whole spins."""
    generate_modes_opt = _generator()
    settings.update(M=_ANY_MASS, dt=step * _ANY_MASS * SOLAR_MASS, lmax_nyquist=1, return_modes=list(modes))
    spins = np.array([binary.spin_1, binary.spin_2]) if "omega_ref" in options else (binary.spin_1z, binary.spin_2z)
    try:
        t, strains = generate_modes_opt(
            binary.mass_1 / binary.mass_2, *spins, np.pi * f_start, settings=settings, **options
        )
    except Exception as error:  # pyseobnr and its solvers raise many kinds
        raise WaveformError(f"{type(error).__name__}: {error}") from error
    return t, {(int(name[0]), int(name[2:])): strain_scale(binary) * strain_t for name, strain_t in strains.items()}
