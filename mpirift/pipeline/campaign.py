"""Run a campaign: distribute its injections over groups of ranks, and keep every result."""

import logging
import shlex
import time
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from hashlib import sha256
from pathlib import Path

import numpy as np

from mpirift.campaign.calibration import calibration
from mpirift.campaign.injection import draw_injection, draw_prior, holds_work
from mpirift.campaign.injection_record import InjectionRecord, injection_folder, write_table
from mpirift.checkpoints.schema import campaign_tree, read_campaign
from mpirift.config import Config, read_config
from mpirift.diagnosis.warning import in_brief, stored_warnings
from mpirift.errors import InputError
from mpirift.inputs.data import given_gaps
from mpirift.inputs.problem import choose_model, load_problem
from mpirift.io.result import RESULT_FORMAT, load_result, write_summary
from mpirift.pipeline.single import check_single, open_folder, run_identity, solve, write_settings
from mpirift.runtime.checkpoint import read_newest
from mpirift.runtime.pool import Pool
from mpirift.runtime.run_folder import RunFolder
from mpirift.runtime.status import Stopped, WriteError
from mpirift.waveforms.interface import Model

logger = logging.getLogger("mpirift")


def _validated_model(config: Config) -> Model:
    """Refuse settings that a campaign cannot use, and return its model."""
    assert config.campaign is not None
    for section, _ in config.sections():
        if section.partition(".")[0] in ("start", "search", "truth", "injection"):
            raise config.error(section, "", "does not go with [campaign], which draws its own sources and starts")
    for key, cause in (
        ("file", "simulates its data"),
        ("noise_seed", "gives each injection its own noise"),
        ("end_time", "moves each injection's data in time; give duration"),
    ):
        if getattr(config.data, key) is not None:
            raise config.error("data", key, f"does not go with [campaign], which {cause}")
    if "chirp_mass" not in config.prior.parameters:
        raise config.error("prior", "chirp_mass", "is missing; a campaign draws its masses from this range")
    if ("luminosity_distance" not in config.prior.parameters) == (config.campaign.snr is None):
        raise config.error("campaign", "snr", "give either this or [prior] luminosity_distance")
    time_left, duration = config.campaign.time_left, config.data.duration
    if time_left is not None and duration is not None and duration < 2 * time_left[1]:
        raise config.error("data", "duration", f"must be at least twice [campaign] time_left, {2 * time_left[1]:.0f} s")
    return choose_model(config)


def check_campaign(config: Config, n_ranks: int) -> str:
    """Validate the settings, and say what the first injection would cost."""
    assert config.campaign is not None
    n_injections = config.campaign.injections
    first, size = draw_injection(config, _validated_model(config), 0), _group_size(config, n_ranks, n_injections)
    header = f"Campaign: {n_injections} injections, {min(n_ranks // size, n_injections)} at a time. The first:"
    return f"{header}\n{check_single(first, size)}"


def _group_size(config: Config, n_ranks: int, n_waiting: int) -> int:
    assert config.campaign is not None
    return min(config.campaign.group_size or max(n_ranks // max(n_waiting, 1), 1), n_ranks)


def _analyse(context: tuple[Config, Model], index: int, pool: Pool) -> tuple[InjectionRecord, str]:
    """Return an injection's record, and the error that ended this attempt, if any.

    After an error, the record is that of the result which the folder already held, or else has no result.
    """
    (campaign, model), began, drawn = context, time.perf_counter(), None
    stored = _stored_record(campaign, model, index)
    if stored is not None and _is_done(stored, campaign):
        return stored, ""
    try:
        drawn = draw_injection(campaign, model, index)
        config, problem = load_problem(drawn)
        solve(config, problem, pool, time.perf_counter() - began)
        return InjectionRecord.of(index, load_result(config.run.output)), ""
    except (Stopped, WriteError):
        raise
    except Exception as error:  # One source must not cost a campaign all the others.
        if drawn is not None and not holds_work(drawn.run.output):
            with suppress(InputError), open_folder(drawn, {}) as folder:  # Another job may hold the folder.
                write_settings(folder, drawn)
        cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        return stored or InjectionRecord(index, cause, time.perf_counter() - began, pool.size), cause


def _stored_record(config: Config, model: Model, index: int) -> InjectionRecord | None:
    """Return the record of the result in an injection's folder. The campaign's checkpoint may lack it."""
    try:
        result = load_result(config.run.output / injection_folder(index))
    except InputError:
        return None
    is_ours = result.summary.get("model") == model.identity and result.summary.get("truth")
    return InjectionRecord.of(index, result) if is_ours else None


def _identity(config: Config, model: Model) -> dict[str, str]:
    """Return what must be unchanged for the campaign to resume. Faults in the shared settings are found here, once."""
    digest = draw_prior(config, model, 0, np.random.default_rng(0))[2].digest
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


def _is_done(record: InjectionRecord | None, config: Config) -> bool:
    return record is not None and not record.failure and record.effective_samples >= config.run.effective_samples


def run_campaign(config: Config, pool: Pool) -> bool:
    """Run or resume a campaign, and return whether every injection has converged. Failures are tried again."""
    assert config.campaign is not None
    model, n_injections = _validated_model(config), config.campaign.injections
    with open_folder(config, _identity(config, model)) as folder:
        records = read_campaign(folder.saved)
        waiting = [index for index in range(n_injections) if not _is_done(records.get(index), config)]
        group_size = _group_size(config, pool.size, len(waiting))
        write_settings(folder, config)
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
            outcomes = pool.map_groups(_analyse, (config, model), waiting, group_size)
            for n_done, (_, (record, error)) in enumerate(outcomes, 1):
                index, earlier = record.index, records.get(record.index)
                if not record.has_result and earlier is not None and earlier.has_result:
                    record = earlier
                records[index] = record
                if error and record.has_result:
                    not_extended[index] = error
                    outcome = f"the extension FAILED, and the earlier result is kept: {error}"
                elif record.failure:
                    outcome = f"FAILED: {record.failure}"
                else:
                    outcome = f"SNR {record.snr:.0f}, {record.iterations} iterations, {record.seconds:.1f} s"
                logger.info("%s (%d of %d): %s", injection_folder(index), n_done, len(waiting), outcome)
                folder.checkpoint(state, False)
        except Stopped:
            folder.checkpoint(state, True)
            raise
        folder.checkpoint(state, True)
        return _conclude(config, folder, [records[index] for index in range(n_injections)], not_extended)


def _conclude(config: Config, folder: RunFolder, records: list[InjectionRecord], not_extended: dict[int, str]) -> bool:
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
    failed = [record for record in records if record.failure]
    test = calibration(records) if config.data.noise == "gaussian" else None
    with folder.write("campaign.csv") as path:
        write_table(path, records, cells)
    with folder.write("campaign.json") as path:
        write_summary(
            path,
            {
                "format_version": RESULT_FORMAT,
                "converged": not failed and not not_extended,
                "injections": len(records),
                "failures": {injection_folder(record.index): record.failure for record in failed},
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
    elif config.data.noise != "gaussian":
        logger.info("No P-P test: it needs [data] noise = gaussian")
    logger.info("For the P-P plot and the costs: mpirift report %s", shlex.quote(str(folder.path)))
    if not failed and not not_extended:
        logger.info("All %d injections converged", len(records))
    for listed, text in (
        (failed, "NOT CONVERGED: %d of %d injections"),
        (not_extended, "NOT CONVERGED: the extension failed for %d of %d injections, which keep their earlier results"),
        (doubted, "DO NOT TRUST %d of %d injections, which converged but fail a check"),
    ):
        if listed:
            logger.warning(f"{text}; see %s", len(listed), len(records), folder.path / "campaign.csv")
    return not failed and not not_extended
