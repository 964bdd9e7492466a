"""The band and the sampling that suit simulated sources, and how much of a signal a band leaves out."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from mpirift.config import Config
from mpirift.config.sections.data import USUAL_F_MAX, USUAL_F_MIN, USUAL_STEP, DataSection
from mpirift.data.observation import Observation
from mpirift.data.time_series import TimeGrid, TimeSeries
from mpirift.errors import WaveformError
from mpirift.inputs import sources
from mpirift.inputs.constellation import choose_instrument
from mpirift.inputs.noise import simulated_psd
from mpirift.io.formats.layout import Metadata
from mpirift.likelihood.cumulative_snr import rough_snr
from mpirift.lisa.noise import NoiseModel
from mpirift.numerics.arrays import Range
from mpirift.parameters.binary import Binary
from mpirift.parameters.parameter import Source
from mpirift.waveforms.interface import Model
from mpirift.waveforms.registry import guide_model

#: The ends (Hz) among which a band is chosen. The last are those of the widest.
_BOTTOMS, _TOPS = (USUAL_F_MIN, 5e-5, 2e-5, 1e-5), (USUAL_F_MAX, 0.2, 0.5, 1.0)
#: Shares of SNR^2 beyond one end of a band. A chosen band leaves out less than the first. The usual band is kept,
#: so that similar sources share one, while it leaves out less than the second. The third is worth a warning.
_LITTLE, _TOLERATED, _MUCH = 1e-3, 0.02, 0.1


def unsampled(config: Config, span: Range) -> Observation:
    """Return simulated data over a `span` of time, with no samples: enough for a rough SNR, and free at any length."""
    grid, metadata, f_min = TimeGrid(span[0], span[1] - span[0], 1), Metadata("simulated"), config.data.f_min
    instrument, f_max = choose_instrument(config, metadata, grid), config.data.highest_frequency
    psd, series = simulated_psd(config, metadata, instrument, f_max), TimeSeries(grid, np.zeros((3, 0)))
    return Observation(series, instrument, psd, float(f_min), f_max, ("A", "E"), {}, "", noisy=False)


def _share_finder(observation: Observation, model: Model, source: Source) -> Callable[[float, float], float]:
    """Return the share of a source's SNR^2 between two frequencies, as a function of these.

    A table or an estimate of the PSD says nothing beyond its own band, and few models reach everywhere.
    So the signal is the guide's of a costly model, and the noise is a model's.
    """
    if not isinstance(observation.psd, NoiseModel):
        observation = replace(observation, psd=NoiseModel(tdi=observation.instrument.tdi))
    guide = guide_model(replace(model, costly=True))

    def power(low: float, high: float) -> float:
        try:
            return rough_snr(replace(observation, f_min=low, f_max=high), guide, source) ** 2 if low < high else 0.0
        except WaveformError:
            return 0.0

    whole = power(_BOTTOMS[-1], _TOPS[-1])
    return lambda low, high: min(power(low, high) / whole, 1.0) if whole > 0 else 0.0


def band_losses(observation: Observation, model: Model, source: Source) -> Iterator[tuple[str, str]]:
    """Yield the key and a sentence for each end of the band beyond which lies much of the source's SNR."""
    share = _share_finder(observation, model, source)
    for key, side, end, lost, remedy in (
        ("f_min", "below", observation.f_min, share(_BOTTOMS[-1], observation.f_min), "lower [data] f_min"),
        ("f_max", "above", observation.f_max, share(observation.f_max, _TOPS[-1]), "raise [data] f_max"),
    ):
        if lost > _MUCH:
            sentence = f"About {lost:.0%} of the squared SNR lies {side} the band, which ends at {end:g} Hz"
            yield f"[data] {key}", f"{sentence}; {remedy} if the data allow it."


def suited_step(time_scale: float) -> float:
    """Return the time between samples for a total mass (s). No model reaches far beyond 0.3 / M."""
    return float(np.clip(time_scale // 3 * 5, USUAL_STEP, 60))


def suited_band(
    config: Config, span: Range, signals: Sequence[tuple[Model, Source]], keep_usual: bool = True
) -> DataSection:
    """Return [data] with a band and a sampling that hold the `signals`, unless the settings have a say in these.

    With `keep_usual`, nothing changes for signals that the usual band serves.
    """
    data = config.data
    settled = replace(data, f_min=float(data.f_min))
    if not data.is_band_open or isinstance(config.noise.psd, tuple) or not signals:
        return settled
    observation = unsampled(config, span)
    finders = [_share_finder(observation, model, source) for model, source in signals]

    def ends(allowed: float) -> Range:
        return (
            next(f for f in _BOTTOMS if all(share(_BOTTOMS[-1], f) <= allowed for share in finders)),
            next(f for f in _TOPS if all(share(f, _TOPS[-1]) <= allowed for share in finders)),
        )

    if keep_usual and ends(_TOLERATED) == (USUAL_F_MIN, USUAL_F_MAX):
        return settled
    f_min, f_max = ends(_LITTLE)
    step = suited_step(min(Binary.of(source).time_scale for _, source in signals))
    step = step if f_max == USUAL_F_MAX else 0.5 / f_max
    return replace(data, f_min=f_min, f_max=0.5 / step, sample_interval=step)


def with_band(config: Config, model: Model) -> Config:
    """Return the configuration with the band that suits its injections. A second call changes nothing."""
    if not config.data.is_band_open or (span := config.data.span) is None:
        return config
    instrument = choose_instrument(config, Metadata("simulated"), TimeGrid(span[0], span[1] - span[0], 1))
    signals = [(injection.model, injection.source) for injection in sources.injections(config, model, instrument)]
    return replace(config, data=suited_band(config, span, signals))
