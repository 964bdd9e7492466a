"""Run a campaign: distribute its injections over groups of ranks, and keep every result."""

import logging
import math
import shlex
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mpirift.campaign.calibration import calibration
from mpirift.campaign.forecast import Forecast, Screened
from mpirift.campaign.injection import CERTAIN_SNR, draw_injection, draw_prior, holds_work, stored_injection
from mpirift.campaign.injection_record import (
    OUTSIDE,
    TOO_QUIET,
    InjectionRecord,
    cause_of,
    injection_folder,
    with_measures,
    write_table,
)
from mpirift.checkpoints.schema import campaign_tree, read_campaign
from mpirift.config import Config, read_config
from mpirift.diagnosis.warning import in_brief, stored_warnings
from mpirift.errors import InputError, NoSignalError
from mpirift.inputs.data import given_gaps
from mpirift.inputs.limits import simulation_bytes
from mpirift.inputs.problem import choose_model, load_problem
from mpirift.io.result import RESULT_FORMAT, load_result, write_summary
from mpirift.parameters.parameter import PRECESSION_COLUMNS, VIEW_SPINS
from mpirift.pipeline.single import check_single, open_folder, run_identity, solve, write_settings
from mpirift.runtime.checkpoint import read_newest
from mpirift.runtime.pool import Pool
from mpirift.runtime.run_folder import RunFolder
from mpirift.runtime.status import Stopped, WriteError
from mpirift.waveforms.interface import Model

logger = logging.getLogger("mpirift")

#: The rows of a catalogue that `check` looks at.
_MOST_CHECKED = 100


class _Plan(NamedTuple):
    """A campaign's settings, its model, and its catalogue if its sources are not drawn."""

    config: Config
    model: Model
    forecast: Forecast | None

    @property
    def size(self) -> int:
        """The number of injections."""
        assert self.config.campaign is not None
        return len(self.forecast.rows) if self.forecast else self.config.campaign.injections or 0

    def screened(self, index: int) -> Screened:
        """Return one injection's configuration: that in its folder, or else a new one."""
        screened = self.forecast.screened(index) if self.forecast else Screened(None)
        if stored := stored_injection(self.config, index):
            return Screened(stored, snr=screened.snr)
        return screened if self.forecast else Screened(draw_injection(self.config, self.model, index))


def _plan(config: Config) -> _Plan:
    """Refuse settings that a campaign cannot use, and read its model and its catalogue."""
    assert config.campaign is not None
    is_drawn = config.campaign.catalogue is None
    for section, _ in config.sections():
        if section.partition(".")[0] in ("start", "search", "truth", "injection", "countdown"):
            raise config.error(section, "", "does not go with [campaign], which makes its own sources and starts")
    for key, cause in (
        ("file", "simulates its data"),
        ("noise_seed", "gives each injection its own noise"),
        ("observed_until", "ends its data by time_left"),
        *[("end_time", "moves each injection's data in time; give duration")] * is_drawn,
    ):
        if getattr(config.data, key) is not None:
            raise config.error("data", key, f"does not go with [campaign], which {cause}")
    if not is_drawn:
        forecast = Forecast.of(config, model := choose_model(config))
        for remark in forecast.remarks:
            logger.warning("[campaign] catalogue: %s", remark)
        return _Plan(config, model, forecast)
    if "chirp_mass" not in config.prior.parameters:
        raise config.error("prior", "chirp_mass", "is missing; a campaign draws its masses from this range")
    if ("luminosity_distance" not in config.prior.parameters) == (config.campaign.snr is None):
        raise config.error("campaign", "snr", "give either this or [prior] luminosity_distance")
    time_left, duration = config.campaign.time_left, config.data.duration
    if time_left is not None and duration is not None and duration < 2 * time_left[1]:
        raise config.error("data", "duration", f"must be at least twice [campaign] time_left, {2 * time_left[1]:.0f} s")
    return _Plan(config, choose_model(config), None)


def check_campaign(config: Config, n_ranks: int) -> str:
    """Validate the settings, and say what one injection would cost: the first, or a forecast's with the least data."""
    plan = _plan(config)
    if plan.forecast is None:
        n_analysed, header, example = plan.size, f"Campaign: {plan.size} injections", plan.screened(0).config
    else:
        header, examples = _forecast_outline(plan.forecast)
        n_analysed, example = len(examples), min(examples, key=_n_samples, default=None)
    if example is None:
        return header
    size = _group_size(config, n_ranks, n_analysed)
    which = "The first" if plan.forecast is None else f"The one with the fewest samples, {example.run.label}"
    return f"{header}, {min(n_ranks // size, n_analysed)} at a time. {which}:\n{check_single(example, size)}"


def _forecast_outline(forecast: Forecast) -> tuple[str, list[Config]]:
    """Return what will become of a catalogue's first rows, and the configurations of those to be analysed."""
    rows = [forecast.screened(index) for index in range(min(len(forecast.rows), _MOST_CHECKED))]
    examples, n_listed = (
        [row.config for row in rows if row.config],
        Counter(row.reason.partition(":")[0] for row in rows),
    )
    text = (
        f"Forecast: of {'the first ' * (len(rows) < len(forecast.rows))}{len(rows)} rows, {n_listed[TOO_QUIET]} are "
        f"too quiet and {n_listed[OUTSIDE]} outside the model. {len(examples)} are to be analysed"
    )
    if examples:
        largest = max(examples, key=_n_samples)
        text += f", with up to {_n_samples(largest):.2g} samples ({simulation_bytes(largest) / 1e9:.2g} GB)"
    return text, examples


def _n_samples(config: Config) -> float:
    first, last = config.data.span or (0, 0)
    return (last - first) / config.data.step


def _group_size(config: Config, n_ranks: int, n_waiting: int) -> int:
    assert config.campaign is not None
    return min(config.campaign.group_size or max(n_ranks // max(n_waiting, 1), 1), n_ranks)


def _analyse(plan: _Plan, index: int, pool: Pool) -> tuple[InjectionRecord, str]:
    """Return an injection's record, and the error that ended this attempt, if any.

    After an error, the record is that of the result which the folder already held, or else has no result.
    """
    began, made = time.perf_counter(), Screened(None)
    stored = _stored_record(plan.config, plan.model, index)
    if stored is not None and _is_done(stored, plan.config):
        return stored, ""
    try:
        if (made := plan.screened(index)).config is not None:
            config, problem = load_problem(made.config)
            solve(config, problem, pool, time.perf_counter() - began)
            return InjectionRecord.of(index, load_result(config.run.output)), ""
        cause = made.reason
    except Stopped, WriteError:
        raise
    except Exception as error:  # One source must not cost a campaign all the others.
        if made.config is not None and not holds_work(made.config.run.output):
            with suppress(InputError), open_folder(made.config, {}) as folder:  # Another job may hold the folder.
                write_settings(folder, made.config)
        cause = cause_of(error)
        if isinstance(error, NoSignalError) and plan.config.data.noise == "gaussian" and made.snr < CERTAIN_SNR:
            cause = f"{TOO_QUIET}: its SNR is about {made.snr:.1f}, and it is not found in this noise"
    truth = dict(plan.forecast.source(index)) if plan.forecast else {}
    return stored or InjectionRecord(index, cause, time.perf_counter() - began, pool.size, made.snr, truth=truth), cause


def _stored_record(config: Config, model: Model, index: int) -> InjectionRecord | None:
    """Return the record of the result in an injection's folder. The campaign's checkpoint may lack it."""
    try:
        result = load_result(config.run.output / injection_folder(index))
    except InputError:
        return None
    is_ours = result.summary.get("model") == model.identity and result.summary.get("truth")
    return InjectionRecord.of(index, result) if is_ours else None


def _identity(plan: _Plan) -> dict[str, str]:
    """Return what must be unchanged for the campaign to resume. Faults in the shared settings are found here, once."""
    config, model, forecast = plan
    digest = draw_prior(config, model, 0, np.random.default_rng(0))[2].digest if forecast is None else forecast.digest
    identity, output = run_identity(config, digest, model), config.run.output
    if any(isinstance(gap, Path) for gap in config.data.gaps):
        identity["the content of the gaps"] = sha256(str(sorted(given_gaps(config))).encode()).hexdigest()
    if (saved := read_newest(output)[0]) is None:
        # Without a checkpoint, only config.ini tells whose injections the folder holds.
        if (output / "config.ini").exists() and any(map(holds_work, output.glob("injection_*"))):
            stored = read_config(output / "config.ini").identity()
            if changed := sorted({name for name, _ in stored.items() ^ config.identity().items()}):
                raise InputError(
                    f"{output}: holds the injections of a campaign with other settings: {', '.join(changed)}. "
                    "Nothing was changed. Restore them to resume, or choose another [run] output"
                )
    elif not _names_a_file(config):
        # The digest then adds nothing to the settings, and it rests on drawn numbers, which vary with the CPU.
        identity |= {name: saved.identity[name] for name in saved.identity if identity.get(name) == digest}
    return identity


def _names_a_file(config: Config) -> bool:
    values = [value for section in (config.data, config.noise) for value in vars(section).values()]
    return any(isinstance(value[0] if value and isinstance(value, tuple) else value, Path) for value in values)


def _refuse_changed_rows(forecast: Forecast, records: Mapping[int, InjectionRecord]) -> None:
    """A catalogue may grow and be mended, but a row that has been worked on must stay as it is."""
    config = forecast.config
    for index in range(len(forecast.rows)):
        if index in records and records[index].has_result:
            was = records[index].truth
        elif stored := stored_injection(config, index):
            was = stored.injections["injection"].parameters
        else:
            continue
        now = forecast.source(index)
        # Of the forms of a precessing source, those that the row lacks follow from the others.
        names = [name for name in was if name in now or name not in (*PRECESSION_COLUMNS, *VIEW_SPINS)]
        if changed := [name for name in names if not math.isclose(was[name], now.get(name, math.nan), abs_tol=1e-9)]:
            raise config.error(
                "campaign",
                "catalogue",
                f"row {index} has another {changed[0]} than when it was analysed in {config.run.output}. "
                "Nothing was changed. Restore it to resume, or choose another [run] output",
            )


def _is_done(record: InjectionRecord | None, config: Config) -> bool:
    return record is not None and not record.failure and record.effective_samples >= config.run.effective_samples


def run_campaign(config: Config, pool: Pool) -> bool:
    """Run or resume a campaign, and return whether every injection has converged. Failures are tried again."""
    plan = _plan(config)
    model, n_injections = plan.model, plan.size
    with open_folder(config, _identity(plan)) as folder:
        records = with_measures(folder.path, read_campaign(folder.saved))
        if plan.forecast is not None:
            _refuse_changed_rows(plan.forecast, records)
        waiting = [index for index in range(n_injections) if not _is_done(records.get(index), config)]
        group_size = _group_size(config, pool.size, len(waiting))
        assert config.campaign is not None
        write_settings(folder, replace(config, campaign=replace(config.campaign, injections=n_injections)))
        state = partial(campaign_tree, records)
        folder.checkpoint(state, True)
        logger.info(
            "Campaign of %d injections with %s: %d to do, %d at a time",
            n_injections,
            model.name,
            len(waiting),
            min(pool.size // group_size, len(waiting)),
        )
        not_extended = {}
        try:
            outcomes = pool.map_groups(_analyse, plan, waiting, group_size)
            for n_done, (_, (record, error)) in enumerate(outcomes, 1):
                index, earlier = record.index, records.get(record.index)
                if not record.has_result and earlier is not None and earlier.has_result:
                    record = earlier
                records[index] = record
                if error and record.has_result:
                    not_extended[index] = error
                    outcome = f"the extension FAILED, and the earlier result is kept: {error}"
                elif record.failure:
                    outcome = "FAILED: " * record.has_failed + record.failure
                else:
                    outcome = f"SNR {record.snr:.0f}, {record.iterations} iterations, {record.seconds:.1f} s"
                logger.info("%s (%d of %d): %s", injection_folder(index), n_done, len(waiting), outcome)
                folder.checkpoint(state, False)
        except Stopped:
            folder.checkpoint(state, True)
            raise
        folder.checkpoint(state, True)
        return _conclude(plan, folder, [records[index] for index in range(n_injections)], not_extended)


def _conclude(plan: _Plan, folder: RunFolder, records: list[InjectionRecord], not_extended: dict[int, str]) -> bool:
    config, _, forecast = plan
    stored = {record.index: stored_warnings(folder.path / injection_folder(record.index)) for record in records}
    warnings = {index: entries for index, entries in stored.items() if entries is not None}
    cells = {index: in_brief(entries) for index, entries in warnings.items()}
    for index, error in not_extended.items():
        cells[index] = f"{cells.get(index, '')}; the extension failed: {error}".removeprefix("; ")
    doubted = [
        injection_folder(record.index)
        for record in records
        if not record.failure and any(entry["serious"] for entry in warnings.get(record.index, ()))
    ]
    failed = [record for record in records if record.has_failed]
    only_listed = [record for record in records if record.failure and not record.has_failed]
    test = calibration(records) if config.data.noise == "gaussian" and forecast is None else None
    with folder.write("campaign.csv") as path:
        write_table(path, records, cells, config.cosmology, [row.carried for row in forecast.rows] if forecast else ())
    with folder.write("campaign.json") as path:
        write_summary(
            path,
            {
                "format_version": RESULT_FORMAT,
                "converged": not failed and not not_extended,
                "injections": len(records),
                "failures": {injection_folder(record.index): record.failure for record in failed},
                "not_analysed": {injection_folder(record.index): record.failure for record in only_listed},
                "failed_extensions": {injection_folder(index): not_extended[index] for index in sorted(not_extended)},
                "failed_checks": doubted,
                "rank_seconds": sum(record.seconds * record.ranks for record in records),
                "calibration": test and asdict(test),
            },
        )
    if test is not None:
        logger.info("\n%s\n", "\n".join(f"{name:22}p = {p_value:.3f}" for name, p_value in test.p_values.items()))
        logger.info(
            "P-P test of %d injections: combined p = %.3g (%.3g if the parameters were independent)",
            test.n_injections,
            test.combined_p_value,
            test.fisher_p_value,
        )
    elif config.data.noise != "gaussian" and forecast is None:
        logger.info("No P-P test: it needs [data] noise = gaussian")
    shown = "P-P plot" if forecast is None else "population"
    logger.info("For the %s and the costs: mpirift report %s", shown, shlex.quote(str(folder.path)))
    for reason, count in Counter(record.status for record in only_listed).items():
        logger.warning("%d of %d rows are %s, and only listed", count, len(records), reason)
    if not failed and not not_extended:
        logger.info("All %d injections converged", len(records) - len(only_listed))
    for listed, text in (
        (failed, "NOT CONVERGED: %d of %d injections"),
        (not_extended, "NOT CONVERGED: the extension failed for %d of %d injections, which keep their earlier results"),
        (doubted, "DO NOT TRUST %d of %d injections, which converged but fail a check"),
    ):
        if listed:
            logger.warning(f"{text}; see %s", len(listed), len(records), folder.path / "campaign.csv")
    return not failed and not not_extended
