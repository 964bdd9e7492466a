"""Give a finished run another prior: a new run that begins with the old one's grid points, under new weights."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mpirift.checkpoints.schema import analysis_tree
from mpirift.config import Config
from mpirift.config.keys import BadKey, parse_section, section_texts
from mpirift.config.sections.prior import PriorSection
from mpirift.config.sections.sources import StartSection
from mpirift.errors import InputError
from mpirift.inference.analysis_state import AnalysisState
from mpirift.inference.problem import Problem
from mpirift.inputs.limits import within_limits
from mpirift.inputs.problem import given_prior, with_defaults
from mpirift.io.result import read_summary
from mpirift.likelihood.marginal_likelihood import source_columns
from mpirift.likelihood.sky_coordinates import SkyCoordinates
from mpirift.lisa import frames
from mpirift.lisa.standard_form import standard_form
from mpirift.numerics.arrays import Real
from mpirift.parameters.distributions import DensityTable, own_density
from mpirift.parameters.forms import SOURCE_FRAME_MASSES
from mpirift.parameters.parameter import BINARY_PARAMETERS, GROUPS, ICRS_PARAMETERS, SKY_PARAMETERS
from mpirift.parameters.parameter_space import ParameterSpace
from mpirift.parameters.prior import Prior
from mpirift.parameters.stand_ins import ONE_TO_ONE, subject
from mpirift.pipeline.dispatch import prepare, reopen, stored_analysis
from mpirift.pipeline.single import open_folder, run_identity, solve
from mpirift.pipeline.summary import with_derived
from mpirift.runtime.checkpoint import read_checkpoint
from mpirift.runtime.pool import Pool
from mpirift.sampling.anchors import Anchors
from mpirift.sampling.clustered_proposal import ClusteredProposal
from mpirift.sampling.grid import Grid, pooled
from mpirift.sampling.mixture import Mixture
from mpirift.sampling.proposal import Proposal
from mpirift.sampling.sampler import History, Iteration, Purpose
from mpirift.sampling.samples import Samples
from mpirift.sampling.weights import resample

logger = logging.getLogger("mpirift")

#: With fewer effective samples left than this, the new posterior may lie where the old run hardly looked.
_FEWEST = 50
#: What a reweighted run takes by default, unless the old one wanted fewer.
_ENOUGH = 2000
_SKY = SKY_PARAMETERS[0]
#: Grids that agreed still count as agreeing if this share of their effective samples remains.
_MILD = 0.8


def reweight_run(
    run: Path, output: Path, settings: Sequence[tuple[str, str]], pool: Pool, effective_samples: int | None = None
) -> dict[str, Any]:
    """Write to `output` the run whose [prior] has these `settings` changed, or resume it. Return its summary."""
    summary, saved = read_summary(run), read_checkpoint(run)
    if output.resolve() == run.resolve():
        raise InputError(f"{output}: is the run itself; the reweighted run needs a folder of its own")
    if not summary["converged"]:
        raise InputError(f"{run}: has not converged, so nor would a reweighted run; finish it first")
    state = stored_analysis(run, saved)
    config, old = reopen(run, saved.identity, state)
    own = replace(
        config.run,
        output=output.absolute(),
        label=output.name,
        effective_samples=effective_samples or min(config.run.effective_samples, _ENOUGH),
        max_iterations=config.run.max_iterations + len(state.history.grids),
    )
    config = replace(
        _with_sources_in_place(config), path=output / "config.ini", run=own, prior=_changed(config, settings)
    )
    with within_limits(config):
        config, new = prepare(replace(config, start=_start_at(config, run, old, summary["best_fit"])))
        if new.observation.digest != old.observation.digest:
            raise InputError(
                f"{run}: its data are simulated from a catalogue's redshifts, which another cosmology would move"
            )
        identity = run_identity(with_defaults(config, new.prior), new.observation.digest, new.model)
        with open_folder(config, identity) as folder:
            if folder.saved is None and (carried := _carried(state, old, new)) is not None:
                folder.checkpoint(partial(analysis_tree, carried), True)
        return solve(config, new, pool)


def _with_sources_in_place(config: Config) -> Config:
    """Give known sources by their distances and redshifted masses, which no other cosmology will move."""

    def in_place(section: Any) -> Any:
        if section is None or section.catalogue is not None:
            return section
        values = standard_form(section.parameters, None, config.cosmology)
        others = {"redshift", *SOURCE_FRAME_MASSES, *ICRS_PARAMETERS}
        return replace(section, parameters={name: value for name, value in values.items() if name not in others})

    injections = {name: in_place(section) for name, section in config.injections.items()}
    return replace(config, truth=in_place(config.truth), injections=injections)


def _changed(config: Config, settings: Sequence[tuple[str, str]]) -> PriorSection:
    """Return [prior] with new `settings`, and without the old ones that these replace."""
    new = {name.strip().lower(): text.strip() for name, text in settings}
    if len(new) < len(settings):
        raise InputError("[prior]: a key is given twice")
    # An old key yields to a new one that sets the same part of the prior.
    parts = {"sky": _SKY, "time_window": "lisa_time"}
    touched = {parts.get(name) or subject(name) for name in new}
    old = {
        name: text
        for name, text in section_texts(config.prior)
        if text and (parts.get(name) or subject(name)) not in touched
    }
    if any(subject(name) == "luminosity_distance" and "(" in text for name, text in new.items()):
        old.pop("distance", None)
    if held := old.pop("fixed", ""):
        if kept := [group for group in held.split(", ") if touched.isdisjoint(map(subject, GROUPS[group]))]:
            old["fixed"] = ", ".join(kept)
    try:
        return parse_section(PriorSection, old | new, Path.cwd())
    except BadKey as error:
        raise InputError(f"[prior] {error}") from None


def _start_at(config: Config, run: Path, old: Problem, best_fit: Mapping[str, float]) -> StartSection:
    """Return a start that inherits the old run's ranges and its window, at the nearest point to its best fit."""
    kept = {name: old.prior.bounds[name] for name in ("chirp_mass", "reference_frequency") if name in old.prior.bounds}
    prior = given_prior(config, old.model, **kept)
    values = prior.binary(prior.space.confined(prior.point(old.model.binary(best_fit)))).values
    names = (*BINARY_PARAMETERS, *prior.extra_names)
    time = sum(old.prior.bounds["lisa_time"]) / 2
    return StartSection({name: float(values[name]) for name in names} | {"lisa_time": time}, run=run.absolute())


def _unexplored(old: Problem, new: Prior) -> str | None:
    """Return a parameter in which the new prior allows what the old run never sampled, or holds what that left free."""
    before = old.prior
    if "chi_p" in before.derived.keys() ^ new.derived.keys():
        return "chi_p"
    for name, parameter in {**before.factors, **before.derived}.items():
        if name in ONE_TO_ONE and not isinstance(own_density(before.ranges[name]), DensityTable):
            continue
        if (other := new.factors.get(name) or new.derived.get(name)) is None or other.is_fixed != parameter.is_fixed:
            return name
        # Default ranges of mass, distance and time have been widened until they cut nothing off.
        is_within = (name in old.movable and name not in old.model.widest) or (
            (parameter.periodic or not other.periodic) and all(map(parameter.allows, other.limits))
        )
        has_holes = isinstance(table := parameter.density, DensityTable) and 0 in table.densities[1:-1]
        is_moved = parameter.is_fixed and not np.isclose(parameter.limits[0], other.limits[0], 1e-12, 1e-12)
        if not is_within or is_moved or (has_holes and other.density != table):
            return name
    # Source-frame masses and the effective spin bound other values under another cosmology or other ranges of spin.
    if before.cosmology != new.cosmology and any(name.endswith("_source") for name in before.derived):
        return "cosmology"
    return "sky" if before.region not in (None, new.region) else None


def _carried(state: AnalysisState, old: Problem, new: Problem) -> AnalysisState | None:
    """Return the old run's state under the new prior, or None if the new run must begin afresh."""
    if name := _unexplored(old, new.prior):
        logger.info("The old samples do not cover the new prior of %s, so the run begins afresh", name)
        return None
    history, last = state.history, state.history.iterations[-1]
    sky = SkyCoordinates(frames.lisa_axes(new.observation.instrument.orbits, state.recipe.segment.epoch), new.prior)
    space = new.prior.space.centred_on(state.recipe.best_d) + sky.space
    grids = [_reweighted(grid, old, new, sky, space) for grid in history.grids[: len(history.iterations)]]
    samples = pooled(grids[last.first_kept :])
    logger.info(
        "Under the new prior, %.0f of %.0f effective samples remain", samples.effective_size, last.effective_samples
    )
    if samples.effective_size < _FEWEST:
        logger.info("That is too few to go on from, so the run begins afresh")
        return None
    iterations = [_recounted(iteration, grids[: n + 1], history) for n, iteration in enumerate(history.iterations)]
    proposal = history.proposal
    if sky.is_free and new.prior.sky_cone != old.prior.sky_cone:
        if proposal.has_networks:
            logger.info("The old proposal does not suit the new bounds of the sky, so the run begins afresh")
            return None
        proposal = _in_new_sky(proposal, sky, space, samples, Purpose.LOCATE.rng(new.seed, 0))
    bounds = {name: ends for name, ends in old.prior.bounds.items() if name in new.movable}
    return replace(
        state, history=replace(history, proposal=proposal, grids=grids, iterations=iterations), bounds=bounds
    )


def _recounted(iteration: Iteration, grids: Sequence[Grid], history: History) -> Iteration:
    """Return how the posterior would have stood after the last of these reweighted grids."""
    grid, posterior, n_before = grids[-1], pooled(grids[iteration.first_kept :]), len(grids) - 1
    before = pooled(grids[history.iterations[n_before - 1].first_kept : -1]) if n_before else None
    jsd = 1.0 if before is None else posterior.divergence(before)
    return replace(
        iteration,
        effective_samples=posterior.effective_size,
        jsd=min(jsd, iteration.jsd) if posterior.effective_size > _MILD * iteration.effective_samples else jsd,
        dominance=posterior.largest_share,
        efficiency=grid.samples.effective_size / grid.size,
        fit_error=grid.samples.ln_weight_spread,
        max_log_likelihood=float(grid.value_ns["log_likelihood"][np.isfinite(grid.ln_weight_ns)].max(initial=0.0)),
    )


def _reweighted(grid: Grid, old: Problem, new: Problem, sky: SkyCoordinates, space: ParameterSpace) -> Grid:
    """Multiply each weight by the ratio of the priors, at the point and its draw of the extrinsic parameters."""
    weighted_ns, ln_measure_ns = np.isfinite(grid.ln_weight_ns), np.full(grid.seed_ns.shape, -np.inf)
    columns = source_columns(old.prior, grid.point_nsd[weighted_ns], grid.value_ns[weighted_ns])
    ln_new_n, ln_old_n = (problem.prior.ln_joint_density(with_derived(problem, columns)) for problem in (new, old))
    ln_measure_ns[weighted_ns] = grid.ln_measure_ns[weighted_ns] + ln_new_n - ln_old_n
    point_nsd = grid.point_nsd.copy()
    if sky.is_free:
        point_nsd[..., space.fast_d] = sky.on_branch(point_nsd[..., space.fast_d])
    return replace(grid, point_nsd=point_nsd, ln_measure_ns=ln_measure_ns)


def _in_new_sky(
    proposal: ClusteredProposal, sky: SkyCoordinates, space: ParameterSpace, samples: Samples, rng: np.random.Generator
) -> ClusteredProposal:
    """Return a proposal that spans the sky's new bounds, with none of the old symmetries. The sampler refits it."""
    sky_nd, period_d = samples.point_nd[:, space.fast_d], space.period_d[space.fast_d]
    heavy = resample(samples.weight_n, 16, rng)
    width_d: Real = np.minimum(
        np.sqrt(np.diag(np.cov(sky_nd.T, aweights=samples.weight_n))), space.scale_d[space.fast_d]
    )
    on_sky = Mixture.on(sky_nd[heavy], np.full(heavy.size, 1 / heavy.size), width_d, period_d)
    anchors = sky.images(sky_nd[samples.weight_n.argmax()])
    parts = [Proposal.first(part.defensive, on_sky, Anchors(anchors, period_d), rng) for part in proposal.parts]
    return ClusteredProposal(parts, proposal.weight_k)
