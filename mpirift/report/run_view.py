"""All that can be known of a run from its folder, whether it is finished, running or killed."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mpirift.config import Config, read_config
from mpirift.data.residual import check_residual
from mpirift.errors import InputError
from mpirift.inference.analysis import Analysis
from mpirift.inference.problem import Problem
from mpirift.inference.setup import Setup
from mpirift.inference.state import State
from mpirift.inputs.problem import choose_model
from mpirift.io.result import load_result
from mpirift.likelihood.marginalisation import marginaliser as marginal
from mpirift.likelihood.segment import sources
from mpirift.lisa.orbits import equal_arm_orbits
from mpirift.numerics.arrays import Real
from mpirift.parameters.binary import BINARY_PARAMETERS, mass_and_spin_combinations
from mpirift.parameters.prior import Prior
from mpirift.pipeline import summary as results
from mpirift.pipeline.dispatch import reopen
from mpirift.report.best_fit import BestFit
from mpirift.runtime.checkpoint import read_newest
from mpirift.runtime.pool import SerialPool
from mpirift.sampling.grid import Samples, pooled
from mpirift.sampling.weights import resample
from mpirift.waveforms.interface import Validity

#: The effective samples that contours and checks of the posterior's shape need.
FEWEST_SAMPLES = 50
#: The equal-weight samples that are drawn from an unfinished run, unless it has more effective ones.
_FEWEST_ROWS = 2000


@dataclass(eq=False)
class RunView:
    """A run as it stands. What is None or missing could not be had, and `notes` says why."""

    folder: Path
    finished: bool
    #: As in summary.json. An unfinished run may have only some of the keys.
    summary: dict[str, Any]
    prior: Prior
    #: Equal-weight samples; there are none before the first iteration ends.
    posterior: dict[str, Real] = field(default_factory=dict)
    state: State | None = None
    best_fit: BestFit | None = None
    validity: Validity = field(default_factory=Validity)
    notes: list[str] = field(default_factory=list)

    @property
    def is_sampled(self) -> bool:
        """Whether there are enough samples to show the posterior's shape."""
        return self.summary.get("effective_samples", 0) >= FEWEST_SAMPLES

    @property
    def truth(self) -> dict[str, float] | None:
        """The source that is known to be in the data."""
        return self.summary.get("truth")

    def _columns(self, intrinsic_nd: Real, ecliptic_nd: Real, value_nd: Real, epoch: float) -> dict[str, Real]:
        """Return those parameters of grid points that do not depend on the orbits."""
        columns = sources(self.prior, equal_arm_orbits(), epoch, intrinsic_nd, ecliptic_nd, value_nd)
        del columns["coalescence_time"]
        return columns | mass_and_spin_combinations(*(columns[name] for name in BINARY_PARAMETERS))

    @cached_property
    def points(self) -> dict[str, Real]:
        """Every point and sky that has a marginal likelihood, with that as `ln_marginal`."""
        parts = []
        for grid in self.state.grids if self.state else ():
            n, s = np.nonzero(np.isfinite(grid.value_nsd[..., marginal.LN_MARGINAL]) & grid.done_n[:, None])
            if n.size:
                value_nd = grid.value_nsd[n, s]
                parts.append(
                    self._columns(grid.intrinsic_nd[n], grid.ecliptic_nsd[n, s], value_nd, grid.epoch)
                    | {"ln_marginal": value_nd[:, marginal.LN_MARGINAL]}
                )
        return {name: np.concatenate([part[name] for part in parts]) for name in (parts[0] if parts else ())}

    @cached_property
    def weighted(self) -> list[tuple[Samples, dict[str, Real]]]:
        """The weighted posterior after each iteration, with its parameters."""
        assert self.state is not None
        posteriors = []
        for n_grids, (record, grid) in enumerate(zip(self.state.records, self.state.grids), 1):
            samples = pooled(self.state.grids[record.first_kept : n_grids])
            value_nd = np.nan_to_num(samples.value_nd)
            posteriors.append((samples, self._columns(samples.intrinsic_nd, samples.ecliptic_nd, value_nd, grid.epoch)))
        return posteriors


def read_run(folder: Path) -> RunView:
    """Read a run without disturbing it. Raise InputError if the folder holds neither a result nor a checkpoint."""
    if not folder.is_dir():
        raise InputError(f"{folder}: is not a folder; name a run's folder, which is the [run] output of its settings")
    with _quiet():
        saved = read_newest(folder)[0]
        if saved is not None and "grids" not in saved[1]:
            raise InputError(
                f"{folder}: holds a search or a campaign, but not its config.ini; name the folder of a run"
            )
        state = None if saved is None else State.from_tree(saved[1])
        result = load_result(folder) if (folder / "summary.json").exists() else None
        # A finished run that was asked for more samples still holds its earlier summary.
        if result is not None and (state is None or len(state.grids) <= len(result.summary["iterations"])):
            view = RunView(folder, True, result.summary, Prior(**result.summary["prior"]), result.posterior, state)
        elif state is not None:
            view = _unfinished(folder, state)
        else:
            raise InputError(
                f"{folder}: holds neither a result nor a checkpoint. A run writes its first checkpoint "
                "once it has found the signal; see run.log"
            )
        if saved is None:
            view.notes.append(
                "The folder holds no usable checkpoint, so the grid points, the posteriors by iteration "
                "and the comparison with the data are left out."
            )
        try:
            view.validity = choose_model(read_config(folder / "config.ini")).validity
            if saved is not None:
                _add_data(view, *reopen(folder, saved[0]))
        except InputError as error:
            view.notes.append(f"What needs the data is left out: {error}")
    return view


def _unfinished(folder: Path, state: State) -> RunView:
    """Return what the checkpoint and the settings give without the data."""
    config = read_config(folder / "config.ini")
    ranges, start = config.prior, config.start.lisa_time if config.start else None
    window = (
        (-np.inf, np.inf)
        if start is None or ranges.time_window is None
        else (start - ranges.time_window / 2, start + ranges.time_window / 2)
    )
    extra = config.check_extra("prior", state.extra_names)
    prior = Prior(
        **{
            name: getattr(ranges, name)
            for name in ("chirp_mass", "mass_ratio", "spin_1z", "spin_2z", "luminosity_distance")
        },
        lisa_time=window,
        extra={name: extra[name] for name in state.extra_names},
    )
    audits = [audit.error for audit in state.audits if audit.iteration >= state.first_valid]
    view = RunView(
        folder,
        False,
        {
            "label": config.run.label,
            "model": str(config.waveform.model),
            "seconds": state.seconds,
            "iterations": [asdict(record) for record in state.records],
            "audit_max_error": max(audits, default=None),
            "failed_waveforms": sum(grid.n_failed for grid in state.grids),
            "best_fit": state.reference.best_fit,
            "snr": float(np.sqrt(2 * state.reference.ln_likelihood)),
            "max_log_likelihood": state.reference.ln_likelihood,
        },
        prior,
        state=state,
    )
    if state.records:
        samples, columns = view.weighted[-1]
        rows = resample(samples.weight_n, max(int(samples.effective_size), _FEWEST_ROWS), np.random.default_rng(0))
        view.posterior = {name: column[rows] for name, column in columns.items()}
        view.summary.update(
            effective_samples=samples.effective_size,
            log_bayes_factor=samples.ln_evidence,
            log_bayes_factor_error=samples.ln_evidence_error,
        )
    return view


def _add_data(view: RunView, config: Config, problem: Problem) -> None:
    assert view.state is not None
    view.prior = problem.prior
    if view.finished or not view.state.records:
        setup = Setup.of(problem, view.state.reference)
    else:
        analysis = Analysis(replace(problem, effective_samples=_FEWEST_ROWS), SerialPool(), view.state.to_tree())
        outcome, setup = results.outcome(analysis), analysis.setup
        view.posterior, view.summary = outcome.posterior, view.summary | outcome.summary
    view.best_fit = BestFit(config, problem, setup, view.state.reference.best_fit)
    if "residual" not in view.summary:
        view.summary["residual"] = check_residual(setup.spectrum, view.best_fit.strain_cf)


@contextmanager
def _quiet() -> Iterator[None]:
    """Hold back the lines that a run logs as it reads its data."""
    logger = logging.getLogger("mpirift")
    level = logger.level
    logger.setLevel(logging.WARNING)
    try:
        yield
    finally:
        logger.setLevel(level)
