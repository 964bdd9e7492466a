"""What was observed: the samples, the instrument and its noise. It holds nothing that belongs to one source."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from hashlib import sha256

import numpy as np

from mpirift.data.simulate import add_signal, describe
from mpirift.data.time_series import TimeSeries
from mpirift.lisa.noise import Psd
from mpirift.lisa.noise_matrix import DiagonalNoise, Passage
from mpirift.lisa.response import Instrument
from mpirift.numerics.arrays import Complex
from mpirift.parameters.binary import Binary, time_to_merger
from mpirift.parameters.parameter import Source
from mpirift.waveforms.interface import Model


@dataclass(frozen=True, eq=False)
class Observation:
    """Only rank 0 holds its samples. Times are in seconds of mission time, and frequencies in Hz."""

    series: TimeSeries
    instrument: Instrument
    psd: Psd
    f_min: float
    f_max: float
    channels: tuple[str, ...]
    #: The sources that were injected, or that a catalogue lists, by name.
    truths: Mapping[str, Source]
    #: Changes when the samples, the instrument or the PSD do, and not with the machine.
    digest: str
    #: Whether the samples hold noise, and not only signals.
    noisy: bool = True
    #: Each yields signals that the data may hold with any amplitude, about as loud as they may be, for a `Spectrum`.
    #: The inner product integrates them out.
    nuisances: tuple[Callable[..., Iterable[Complex]], ...] = ()
    #: If the noise changes with time, `psd` is its average. This gives it along a signal, from data without that.
    local_noise: Callable[[Observation, Passage], DiagonalNoise] | None = None

    @property
    def start_time(self) -> float:
        """The time of the first sample."""
        return self.series.grid.start

    @property
    def end_time(self) -> float:
        """One step after the last sample."""
        return self.series.grid.end

    @property
    def observed_intervals(self) -> list[tuple[float, float]]:
        """The times of the first and last sample of each run of samples between gaps."""
        return [
            (self.series.grid.time(first), self.series.grid.time(last - 1)) for first, last in self.series.observed_rows
        ]

    def between(self, t_first: float, t_last: float) -> Observation:
        """Return what was observed between two times. It shares these samples."""
        return replace(self, series=self.series.between(t_first, t_last))

    @property
    def without_samples(self) -> Observation:
        """The same times and gaps with no values, to be sent to other ranks."""
        return replace(self, series=replace(self.series, strain_ct=np.zeros((3, 0))), truths={}, local_noise=None)

    def passage(self, source: Source) -> Passage:
        """Return roughly when a source with a `lisa_time` passes each frequency, or else the data's nearest end."""
        chirp_mass, merger, times = Binary.of(source).chirp_mass, source["lisa_time"], (self.start_time, self.end_time)
        return lambda f: np.clip(merger - time_to_merger(chirp_mass, f), *times)

    def with_noise(self, noise: DiagonalNoise) -> Observation:
        """Return the same samples under another noise."""
        return replace(self, psd=noise.psd, instrument=replace(self.instrument, mixing=noise.mixing))

    def subtract(self, model: Model, sources: Iterable[Source]) -> Observation:
        """Return a copy with the signals of `sources` removed. May raise WaveformError."""
        series, digest = replace(self.series, strain_ct=self.series.strain_ct.copy()), self.digest
        for source in sources:
            add_signal(series, self.instrument, model, source, self.f_min, factor=-1.0)
            digest = sha256(f"{digest} less {describe(model, source)}".encode()).hexdigest()
        return replace(self, series=series, digest=digest)
