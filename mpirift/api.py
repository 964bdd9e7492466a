"""The interface for notebooks and scripts. It works in one process, without MPI."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from mpirift.config import Config, read_config
from mpirift.data.observation import Observation
from mpirift.data.simulate import add_signal
from mpirift.data.time_series import TimeSeries
from mpirift.errors import InputError
from mpirift.inference.setup import Setup
from mpirift.inference.state import State
from mpirift.inputs.data import load_observation
from mpirift.inputs.problem import choose_model
from mpirift.io.result import Result, holds_many, load_result
from mpirift.likelihood.split_spectrum import SplitSpectrum
from mpirift.lisa import frames
from mpirift.lisa.signal import Gain, arrival_time, signal_spectra
from mpirift.numerics.arrays import Complex, Real
from mpirift.parameters.binary import SOURCE_PARAMETERS, Binary, Source
from mpirift.pipeline import dispatch as program
from mpirift.pipeline.dispatch import reopen
from mpirift.runtime.checkpoint import read_checkpoint
from mpirift.runtime.console import Console
from mpirift.runtime.pool import SerialPool
from mpirift.spelling import suggestion
from mpirift.waveforms.interface import Model, Reach

Parameters = Mapping[str, float]


def analyse(config: Path | str, output: Path | str | None = None, quiet: bool = False) -> Result:
    """Run or resume the analysis of one source, in `output` if that is given, and return its result.

    A run that did not converge returns too; see `summary["converged"]`.
    """
    settings = read_config(config)
    if holds_many(settings):
        raise InputError(f"{config}: has many results; run it with the mpirift command, and load them one by one")
    if output is not None:
        settings = replace(settings, run=replace(settings.run, output=Path(output)))
    logger, console = logging.getLogger("mpirift"), Console()
    console.setLevel(logging.WARNING if quiet else logging.INFO)
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(console)
    try:
        program.run(settings, SerialPool())
    finally:
        logger.removeHandler(console)
        logger.setLevel(level)
    return load_result(settings.run.output)


class Likelihood:
    """The data, noise and model of a run's folder or of a configuration file, summed over every Fourier bin.

    A folder gives the stretch of data that its run analysed, and a file all of the data. Methods take the eleven
    parameters and the model's extra ones, as a mapping, as keywords that override it, or both.
    `lisa_time` may stand for `coalescence_time`.
    """

    def __init__(self, path: Path | str) -> None:
        path, self._offset = Path(path), 0.0
        if path.is_dir():
            identity, tree = read_checkpoint(path)
            problem = reopen(path, identity)[1]
            setup = Setup.of(problem, State.from_tree(tree).reference)
            self._observation, self._model = problem.observation, problem.model
            self._spectrum, self._summed, self._offset = setup.spectrum, setup.data, setup.surface.marginaliser.offset
        else:
            data, self._model, merger = _all_data(read_config(path))
            self._observation = data
            self._spectrum = self._summed = data.spectrum(data.start_time, data.end_time, merger)
        #: The frequencies (Hz), and the data's A, E and T there (1/Hz), with time counted from `epoch` (s).
        self.frequencies, self.data, self.epoch = self._spectrum.f, self._spectrum.strain_cf, self._spectrum.epoch
        #: The sources that are known to be in the data, by name.
        self.truths = self._observation.truths

    @property
    def psd(self) -> Real:
        """The one-sided PSD of A, E and T (1/Hz) at the frequencies."""
        return self._observation.psd(self.frequencies)

    def __call__(self, parameters: Parameters | None = None, /, **changes: float) -> float:
        """Return ln L = (d|h) - (h|h) / 2."""
        data, signal = self._summed, self._signal(parameters, changes)
        signal_cf = signal(data.gain)
        ln_likelihood = self.inner(data.strain_cf - signal_cf / 2, signal_cf) + self._offset
        if isinstance(data, SplitSpectrum):
            ln_likelihood += float(np.vdot(signal(data.cover), data.residual_cf).real)
        return float(ln_likelihood)

    def snr(self, parameters: Parameters | None = None, /, **changes: float) -> float:
        """Return the optimal SNR, the root of (h|h)."""
        signal_cf = self.signal(parameters, **changes)
        return self.inner(signal_cf, signal_cf) ** 0.5

    def inner(self, first_cf: Complex, second_cf: Complex) -> float:
        """Return the noise-weighted inner product of two sets of spectra, over the channels that are used."""
        return float(np.vdot(first_cf, self._spectrum.weight_cf * second_cf).real)

    def signal(self, parameters: Parameters | None = None, /, **changes: float) -> Complex:
        """Return the spectra of A, E and T, shape (3, frequency), windowed and timed as the data are."""
        return self._signal(parameters, changes)(self._spectrum.gain)

    def time_series(self, parameters: Parameters | None = None, /, **changes: float) -> tuple[Real, Real]:
        """Return the times of all the data's samples, and the signal's A, E and T there, with no window."""
        observation, grid = self._observation, self._observation.series.grid
        series = TimeSeries(grid, np.zeros((3, grid.size)))
        add_signal(series, observation.instrument, self._model, self._source(parameters, changes)[0], observation.f_min)
        return grid.times(slice(None)), series.strain_ct

    def _signal(self, parameters: Parameters | None, changes: Parameters) -> Callable[[Gain], Complex]:
        source, binary = self._source(parameters, changes)
        instrument, f_min, data = self._observation.instrument, self._observation.f_min, self._summed
        first = (data.cover if isinstance(data, SplitSpectrum) else data.gain).start
        reach = Reach(f_min, max(arrival_time(instrument, source) - first, 1 / f_min))
        return partial(
            signal_spectra,
            self._model.generate(binary, reach, exact=True),
            self._model.modes,
            source,
            instrument,
            self.frequencies,
            epoch=self.epoch,
        )

    def _source(self, parameters: Parameters | None, changes: Parameters) -> tuple[Source, Binary]:
        extra = tuple(self._model.validity.extra)
        names, values = [*SOURCE_PARAMETERS, *extra], {**({} if parameters is None else parameters), **changes}
        for name in changes.keys() - {*names, "lisa_time"}:
            raise InputError(f"{name} is no parameter of the signal{suggestion(name, [*names, 'lisa_time'])}")
        # The arrival at LISA is the well-measured time, so it stays as it is when the sky is changed.
        by_arrival = "lisa_time" in values and "coalescence_time" not in changes
        given = {*values, "coalescence_time"} if by_arrival else values
        if missing := [name for name in names if name not in given]:
            raise InputError(f"these parameters are missing: {', '.join(missing)}")
        if by_arrival:
            values["coalescence_time"] = float(
                frames.coalescence_time(
                    self._observation.instrument.orbits,
                    values["lisa_time"],
                    values["ecliptic_longitude"],
                    values["ecliptic_latitude"],
                )
            )
        source = {name: float(values[name]) for name in names}
        if not (np.isfinite(list(source.values())).all() and source["luminosity_distance"] > 0):
            raise InputError(f"need finite parameters and a positive distance, got {source}")
        try:
            binary = Binary.of(source, extra)
        except ValueError as error:
            raise InputError(str(error)) from None
        if violation := self._model.validity.violation(binary):
            raise InputError(f"{self._model.name} cannot make this source: {violation}")
        return source, binary


def _all_data(config: Config) -> tuple[Observation, Model, float]:
    """Return the data, the model and the time of the merger that tapers keep clear of: the start's, or a truth's."""
    if config.campaign is None and not program.needs_search(config):
        problem = program.prepare(config)[1]
        return problem.observation, problem.model, problem.start.lisa_time
    model = choose_model(config)
    data = load_observation(config, model)
    mergers = (arrival_time(data.instrument, source) for source in data.truths.values())
    return data, model, next(mergers, (data.start_time + data.end_time) / 2)
