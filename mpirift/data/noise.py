"""Noise in the samples: simulating it, and telling whether a file's samples hold any."""

import numpy as np

from mpirift.config import Config
from mpirift.data.formats.layout import Facts
from mpirift.data.psd_tables import configured_table
from mpirift.data.series import Series, fast_length
from mpirift.data.welch import is_noise, noise_levels
from mpirift.errors import InputError
from mpirift.lisa.noise import NoiseModel, Psd
from mpirift.lisa.response import Instrument

#: Below this frequency (Hz) no noise is simulated. The models diverge towards zero.
_LOWEST = 1e-6


def simulated_psd(config: Config, facts: Facts, instrument: Instrument, f_max: float) -> Psd:
    """Return the PSD that simulated noise follows."""
    settings = config.noise
    if settings.simulate is None and isinstance(settings.psd, tuple):
        return configured_table(config, instrument, f_max)[0]
    named = settings.psd if isinstance(settings.psd, str) and settings.psd != "welch" else None
    return NoiseModel(settings.simulate or named or facts.noise_model, settings.confusion_years, instrument.tdi)


def add_noise(series: Series, psd: Psd, seed: int) -> None:
    """Add stationary Gaussian noise, independent between the channels, in place."""
    grid = series.grid
    n_fft = fast_length(grid.size)
    f = grid.part(0, n_fft).frequencies
    first = int(np.searchsorted(f, _LOWEST))
    deviation_cf = np.sqrt(psd(f[first:]) * (n_fft / (4 * grid.step)))
    random = np.random.default_rng([seed, *b"noise"])
    for strain_t, deviation_f in zip(series.strain_ct, deviation_cf, strict=True):
        strain_f = random.standard_normal(2 * f.size).view(complex)
        strain_f[:first] = 0
        strain_f[first:] *= deviation_f
        strain_t += np.fft.irfft(strain_f, n_fft)[: grid.size]


def holds_noise(series: Series, tdi: float, tdi_is_known: bool) -> bool:
    """Return whether a file's samples hold noise. Raise InputError if it is that of other units or another TDI."""
    model = NoiseModel(tdi=tdi)
    levels, other = noise_levels(series, model), model.in_other_generation
    if levels.min() > 1e6:
        raise InputError(
            f"the samples have {levels.min():.1e} times the power of LISA's noise; "
            "they must be TDI in fractional frequency, not in Hz or radians"
        )
    # The generations differ by 4 sin^2(4 pi f L): 50 times at 0.7 mHz, while every model is within 4 times of another.
    if not tdi_is_known and levels.size > 2 and not 1 / 8 < levels[0] < 8:
        if is_noise(other_levels := noise_levels(series, other)) and 1 / 8 < other_levels[0] < 8:
            raise InputError(f"the noise looks like that of TDI {other.tdi:g}, but [data] tdi is taken as {tdi:g}")
    return is_noise(levels)
