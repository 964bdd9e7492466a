"""The interface for notebooks and scripts. It works in one process, without MPI."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from mpirift.config import Config, read_config
from mpirift.config.values import as_setting
from mpirift.data.measured_noise import in_residual
from mpirift.data.observation import Observation
from mpirift.data.simulate import add_signal, simulation_reach
from mpirift.data.spectrum import Spectrum
from mpirift.data.time_series import TimeSeries
from mpirift.errors import InputError, WaveformError
from mpirift.inference.prepared_likelihood import PreparedLikelihood
from mpirift.inputs.data import load_observation
from mpirift.inputs.precession import aligned_only
from mpirift.inputs.problem import choose_model
from mpirift.io.result import Result, load_result
from mpirift.lisa.signal import arrival_time, barycentre_time
from mpirift.numerics.arrays import Complex, Real
from mpirift.parameters.binary import Binary
from mpirift.parameters.forms import OTHER_FORMS, PRECESSING_NAMES, SPIN_ANGLES, lacking, overridable, spin_form
from mpirift.parameters.parameter import BINARY_PARAMETERS, IN_PLANE_SPINS, SOURCE_PARAMETERS, VIEW_SPINS, Source
from mpirift.pipeline import dispatch
from mpirift.pipeline.dispatch import reopen, stored_analysis
from mpirift.pipeline.reweight import reweight_run
from mpirift.runtime.checkpoint import read_checkpoint
from mpirift.runtime.console import Console
from mpirift.runtime.pool import SerialPool
from mpirift.spelling import suggestion
from mpirift.waveforms.interface import Model
from mpirift.waveforms.lal_form import own_form


def analyse(config: Path | str, output: Path | str | None = None, quiet: bool = False) -> Result:
    """Run or resume the analysis of one source, in `output` if that is given, and return its result.

    A run that did not converge returns too; see `summary["converged"]`.
    """
    settings = read_config(config)
    if settings.holds_many:
        raise InputError(f"{config}: has many results; run it with the mpirift command, and load them one by one")
    if output is not None:
        settings = replace(settings, run=replace(settings.run, output=Path(output)))
    with _logging(quiet):
        dispatch.run(settings, SerialPool())
    return load_result(settings.run.output)


def reweight(
    run: Path | str, output: Path | str, *, effective_samples: int | None = None, quiet: bool = False, **prior: object
) -> Result:
    """Write to `output` a finished run under another prior, and return that result.

    Each keyword is a key of [prior], with its text, a number or a range.
    """
    texts = [(name, as_setting(value)) for name, value in prior.items()]
    with _logging(quiet):
        reweight_run(Path(run), Path(output), texts, SerialPool(), effective_samples)
    return load_result(output)


@contextmanager
def _logging(quiet: bool) -> Iterator[None]:
    """Print the log, or only its warnings."""
    logger, console = logging.getLogger("mpirift"), Console()
    console.setLevel(logging.WARNING if quiet else logging.INFO)
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(console)
    try:
        yield
    finally:
        logger.removeHandler(console)
        logger.setLevel(level)


class Likelihood:
    """The data, noise and model of a run's folder or of a configuration file, summed over every Fourier bin.

    A folder gives the segment of data that its run analysed, and a file all of the data. Methods take the eleven
    parameters and the model's extra ones, as a mapping, as keywords that override it, or both.
    `lisa_time` may stand for `coalescence_time`. A precessing source may be in LALSimulation's form or in bilby's.
    Of a mapping that has both, LAL's counts unless a keyword belongs to the other.
    """

    def __init__(self, path: Path | str) -> None:
        path = Path(path)
        if path.is_dir():
            checkpoint = read_checkpoint(path)
            state = stored_analysis(path, checkpoint)
            problem = reopen(path, checkpoint.identity, state)[1]
            self._observation, self._model = problem.observation, problem.model
            frequency = problem.prior.fixed.get("reference_frequency")
            self._spectrum = PreparedLikelihood.of(problem, state.recipe).spectrum
        else:
            self._observation, self._model, merger, frequency = _all_data(read_config(path))
            first, last = self._observation.start_time, self._observation.end_time
            room = simulation_reach(self._observation.f_min, last - first).duration - (last - first)
            self._spectrum = Spectrum.of(self._observation, (first - room, last + room), merger)
        self._defaults = {"reference_frequency": frequency} if frequency else {}
        #: The frequencies (Hz), and the data's A, E and T there (1/Hz), with time counted from `epoch` (s).
        self.frequencies, self.data, self.epoch = self._spectrum.f, self._spectrum.strain_cf, self._spectrum.epoch
        #: The sources that are known to be in the data, by name.
        self.truths = self._observation.truths

    @property
    def psd(self) -> Real:
        """The one-sided PSD of A, E and T (1/Hz) at the frequencies."""
        return self._observation.psd(self.frequencies)

    def __call__(self, parameters: Source | None = None, /, **changes: float) -> float:
        """Return ln L = (d|h) - (h|h) / 2."""
        return self._spectrum.ln_likelihood(self._signal(parameters, changes))

    def snr(self, parameters: Source | None = None, /, **changes: float) -> float:
        """Return the optimal SNR, the root of (h|h)."""
        return self._spectrum.snr_squared(self._signal(parameters, changes)) ** 0.5

    def inner(self, first_cf: Complex, second_cf: Complex) -> float:
        """Return the inner product of `data` or a `signal` with another, over the band and the channels."""
        return self._spectrum.inner(first_cf, second_cf)

    def signal(self, parameters: Source | None = None, /, **changes: float) -> Complex:
        """Return the spectra of A, E and T, shape (3, frequency), with holes filled and timed as the data are."""
        return self._spectrum.filled(self._signal(parameters, changes))

    def time_series(self, parameters: Source | None = None, /, **changes: float) -> tuple[Real, Real]:
        """Return the times of all the data's samples, and the signal's A, E and T there."""
        observation, grid = self._observation, self._observation.series.grid
        series = TimeSeries(grid, np.zeros((3, grid.size)))
        add_signal(series, observation.instrument, self._model, self._source(parameters, changes)[0], observation.f_min)
        return grid.times(slice(None)), series.strain_ct

    def _signal(self, parameters: Source | None, changes: Source) -> Complex:
        (source, binary), spectrum = self._source(parameters, changes), self._spectrum
        duration = arrival_time(self._observation.instrument, source) - spectrum.observation.start_time
        waveform = self._model.generate(binary, simulation_reach(self._observation.f_min, duration), exact=True)
        return spectrum.signal(waveform, self._model.modes, source)(self.frequencies)

    def _source(self, parameters: Source | None, changes: Source) -> tuple[Source, Binary]:
        extra = self._model.extra_names
        names, values = [*SOURCE_PARAMETERS, *extra], {**({} if parameters is None else parameters), **changes}
        known = [*names, "lisa_time", *(PRECESSING_NAMES if self._model.is_precessing else ())]
        for name in changes.keys() - {*known}:
            raise InputError(f"{name} is no parameter of the signal{suggestion(name, known)}")
        if self._model.is_precessing:
            values = self._precessing(parameters or {}, changes)
        elif tilted := [name for name in (*IN_PLANE_SPINS, *VIEW_SPINS, "chi_p") if values.get(name)]:
            raise InputError(f"{tilted[0]} {aligned_only(self._model)}")
        # The arrival at LISA is the well-measured time, so it stays as it is when the sky is changed.
        by_arrival = "lisa_time" in values and "coalescence_time" not in changes
        _require(names, {*values, "coalescence_time"} if by_arrival else values)
        if by_arrival:
            values["coalescence_time"] = barycentre_time(self._observation.instrument, values)
        source = {name: float(values[name]) for name in names}
        if not (np.isfinite(list(source.values())).all() and source["luminosity_distance"] > 0):
            raise InputError(f"need finite parameters and a positive distance, got {source}")
        try:
            binary = Binary.of(source, extra)
        except ValueError as error:
            raise InputError(str(error)) from None
        if violation := self._model.violation(binary):
            raise InputError(f"{self._model.name} cannot make this source: {violation}")
        return source, binary

    def _precessing(self, parameters: Source, changes: Source) -> dict[str, float]:
        """Return a precessing source, given in any form, with the program's parameters too."""
        try:
            values = {**self._defaults, **overridable(parameters, changes), **changes}
            angles = SPIN_ANGLES if spin_form(values) is SPIN_ANGLES else ()
            own = [name for name in self._model.extra_names if name not in VIEW_SPINS]
            if angles and "reference_phase" not in values:
                raise ValueError("bilby's angles go with reference_phase, which is what bilby calls phase")
            _require([*BINARY_PARAMETERS, "phase", *angles, *own], values)
            return own_form(self._model, values)
        except (ValueError, WaveformError) as error:
            raise InputError(f"{self._model.name} cannot make this source: {error}") from None


def _require(names: Iterable[str], given: Iterable[str]) -> None:
    if missing := lacking(names, {*given} - {*OTHER_FORMS.values()}):
        raise InputError(f"these parameters are missing: {', '.join(missing)}")


def _all_data(config: Config) -> tuple[Observation, Model, float, float | None]:
    """Return the data, the model, the time of a merger (the start's or a truth's) and any reference frequency."""
    if config.campaign is None and not dispatch.needs_search(config):
        problem = dispatch.prepare(config)[1]
        data, start = problem.observation, problem.start
        # Noise that is measured in the data themselves needs the best fit first, and so stays their average.
        if data.local_noise is not None and data.local_noise is not in_residual:
            passage = data.passage(start.binary.values | {"lisa_time": start.lisa_time})
            data = data.with_noise(data.local_noise(data, passage))
        return data, problem.model, start.lisa_time, problem.prior.fixed.get("reference_frequency")
    model = choose_model(config)
    data = load_observation(config, model)
    mergers = (arrival_time(data.instrument, source) for source in data.truths.values())
    return data, model, next(mergers, (data.start_time + data.end_time) / 2), config.waveform.reference_frequency
