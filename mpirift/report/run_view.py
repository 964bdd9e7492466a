"""All that can be known of a run from its folder, whether it is finished, running or killed."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mpirift.checkpoints.schema import kind_of
from mpirift.config import Config, read_config
from mpirift.data.residual import check_residual
from mpirift.diagnosis.best_fit import BestFit
from mpirift.diagnosis.diagnosis import FEWEST_SAMPLES, Diagnosis
from mpirift.errors import InputError
from mpirift.inference.analysis_state import AnalysisState
from mpirift.inference.prepared_likelihood import PreparedLikelihood
from mpirift.inference.problem import Problem
from mpirift.inputs.problem import choose_model
from mpirift.io.result import load_result
from mpirift.likelihood.marginal_likelihood import source_columns
from mpirift.numerics.arrays import Real, Records
from mpirift.parameters.parameter import (
    SKY_PARAMETERS,
    VIEW_SPINS,
    Parameter,
    declared,
    intrinsic_parameters,
    own_names,
)
from mpirift.parameters.prior import Prior
from mpirift.parameters.sky_regions import localised
from mpirift.pipeline.dispatch import reopen, stored_analysis
from mpirift.pipeline.summary import draw_posterior, state_summary, summarise
from mpirift.runtime.checkpoint import read_newest
from mpirift.runtime.console import only_warnings
from mpirift.sampling.samples import Samples
from mpirift.sampling.weights import resample
from mpirift.sky.localisation import Localisation

#: The equal-weight samples that are drawn from an unfinished run, unless it has more effective ones.
_FEWEST_ROWS = 2000


@dataclass(eq=False)
class RunView:
    """A run as it stands. What is None or missing could not be had, and `notes` says why."""

    folder: Path
    finished: bool
    #: As in summary.json. An unfinished run may have only some of the keys, but `warnings` and `checks` are there.
    summary: dict[str, Any]
    prior: Prior
    #: Equal-weight samples; there are none before the first iteration ends.
    posterior: dict[str, Real] = field(default_factory=dict)
    state: AnalysisState | None = None
    best_fit: BestFit | None = None
    #: The model's parameters, with its limits.
    parameters: Mapping[str, Parameter] = field(default_factory=intrinsic_parameters)
    notes: list[str] = field(default_factory=list)

    @property
    def is_sampled(self) -> bool:
        """Whether there are enough samples to show the posterior's shape."""
        return self.summary.get("effective_samples", 0) >= FEWEST_SAMPLES

    @property
    def truth(self) -> dict[str, float] | None:
        """The source that is known to be in the data."""
        return self.summary.get("truth")

    @cached_property
    def localisation(self) -> Localisation | None:
        """Where the source is, if the sky is free and there are samples enough."""
        return localised(self.posterior) if self.is_sampled else None

    def _columns(self, point_nd: Real, value_n: Records) -> dict[str, Real]:
        """Return those parameters of grid points that do not depend on the orbits."""
        columns = source_columns(self.prior, point_nd, value_n)
        with np.errstate(invalid="ignore"):  # Points at which the model failed have no distance.
            return columns | self.prior.derived_columns(columns)

    @cached_property
    def points(self) -> dict[str, Real]:
        """Every point and sky that has a marginal likelihood, with that as `ln_marginal`."""
        parts = []
        for grid in self.state.history.grids if self.state else ():
            if (known_ns := np.isfinite(grid.value_ns["ln_marginal"]) & grid.done_n[:, None]).any():
                parts.append(self._columns(grid.point_nsd[known_ns], grid.value_ns[known_ns]))
        return {name: np.concatenate([part[name] for part in parts]) for name in (parts[0] if parts else ())}

    @cached_property
    def weighted(self) -> list[tuple[Samples, dict[str, Real]]]:
        """The weighted posterior after each iteration, with its parameters."""
        assert self.state is not None
        posteriors = []
        for samples in map(self.state.history.posterior, range(len(self.state.history.iterations))):
            columns = self._columns(samples.point_nd, samples.value_n)
            posteriors.append((samples, {name: np.nan_to_num(column) for name, column in columns.items()}))
        return posteriors


def read_run(folder: Path) -> RunView:
    """Read a run without disturbing it. Raise InputError if the folder holds neither a result nor a checkpoint."""
    if not folder.is_dir():
        raise InputError(f"{folder}: is not a folder; name a run's folder, which is the [run] output of its settings")
    with only_warnings():
        saved = read_newest(folder)[0]
        result = load_result(folder) if (folder / "summary.json").exists() else None
        if saved is not None and result is not None and kind_of(saved) == "global search":
            saved = None  # A finished run has lost its checkpoints, and begun again.
        state = None if saved is None else stored_analysis(folder, saved)
        # A finished run that was asked for more samples still holds its earlier summary.
        if result is not None and (state is None or len(state.history.grids) <= len(result.summary["iterations"])):
            view = RunView(
                folder, True, result.summary, Prior.from_summary(result.summary["prior"]), result.posterior, state
            )
        elif state is not None:
            view = _unfinished(folder, state)
        else:
            raise InputError(
                f"{folder}: holds neither a result nor a checkpoint. A run writes none while "
                "it reads its data, or if it finds no signal; see run.log"
            )
        if saved is None:
            view.notes.append(
                "The folder holds no usable checkpoint, so the grid points, the posteriors by iteration "
                "and the comparison with the data are left out."
            )
        try:
            view.parameters = choose_model(read_config(folder / "config.ini")).limits
            if saved is not None and state is not None:
                _add_data(view, *reopen(folder, saved.identity, state))
        except InputError as error:
            view.notes.append(f"What needs the data is left out: {error}")
        if "warnings" not in view.summary:
            defaults = state.bounds.keys() if state else ()
            view.summary |= Diagnosis(
                view.summary, view.posterior, view.prior, view.parameters, view.best_fit, defaults
            ).entries()
    return view


def _unfinished(folder: Path, state: AnalysisState) -> RunView:
    """Return what the checkpoint and the settings give without the data or the model."""
    config, recipe = read_config(folder / "config.ini"), state.recipe
    extra_names = own_names(recipe.best_fit)
    bounds, start = config.parameters("prior", extra_names), config.start.parameters if config.start else {}
    if "lisa_time" in start and (window := config.prior.time_window):
        bounds["lisa_time"] = start["lisa_time"] - window / 2, start["lisa_time"] + window / 2
    if "sky" in config.prior.fixed:
        bounds |= {name: (recipe.best_fit[name],) * 2 for name in SKY_PARAMETERS}
    summary = {
        "label": config.run.label,
        "model": str(config.waveform.model),
        "best_fit": recipe.best_fit,
        "snr": float(np.sqrt(2 * recipe.ln_likelihood)),
        "max_log_likelihood": recipe.ln_likelihood,
    }
    if frequency := recipe.best_fit.get("reference_frequency"):
        bounds["reference_frequency"] = frequency, frequency
    if "spins" in config.prior.fixed:
        bounds |= {name: (recipe.best_fit[name],) * 2 for name in VIEW_SPINS if name in extra_names}
    intrinsic = intrinsic_parameters(*map(declared, extra_names))
    prior = Prior.of(intrinsic, bounds | state.bounds, config.prior.shapes, config.prior.region)
    view = RunView(folder, False, summary | state_summary(state), prior, state=state)
    if state.history.iterations:
        samples, columns = view.weighted[-1]
        rows = resample(samples.weight_n, max(int(samples.effective_size), _FEWEST_ROWS), np.random.default_rng(0))
        view.posterior = {name: column[rows] for name, column in columns.items()}
    return view


def _add_data(view: RunView, config: Config, problem: Problem) -> None:
    assert view.state is not None
    view.prior, likelihood = problem.prior, PreparedLikelihood.of(problem, view.state.recipe)
    if not view.finished and view.state.history.iterations:
        view.posterior = draw_posterior(replace(problem, effective_samples=_FEWEST_ROWS), view.state.history)
        view.summary |= summarise(problem, view.state, likelihood, view.posterior)
    view.best_fit = BestFit(config, problem, likelihood, view.state.recipe.best_fit)
    if "residual" not in view.summary or (view.finished and "warnings" not in view.summary):
        view.summary["residual"] = check_residual(likelihood.spectrum, view.best_fit.strain_cf)
