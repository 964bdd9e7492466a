"""Run a campaign: deal its injections to groups of ranks, and keep what comes back."""

import logging
import shlex
import time
from dataclasses import asdict
from functools import partial

import numpy as np

from mpirift.campaign.calibration import calibration
from mpirift.campaign.injection import draw_injection, draw_prior
from mpirift.campaign.injection_record import InjectionRecord, injection_folder, write_table
from mpirift.checkpoints.schema import campaign_tree, read_campaign
from mpirift.config import Config
from mpirift.errors import InputError
from mpirift.inputs.problem import choose_model, load_problem
from mpirift.io.result import RESULT_FORMAT, load_result, write_summary
from mpirift.pipeline.single import check_single, open_folder, run_identity, solve, write_settings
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


def _analyse(context: tuple[Config, Model], index: int, pool: Pool) -> InjectionRecord:
    began, drawn = time.perf_counter(), None
    try:
        drawn = draw_injection(*context, index)
        config, problem = load_problem(drawn)
        solve(config, problem, pool, time.perf_counter() - began)
        return InjectionRecord.of(index, load_result(config.run.output))
    except (Stopped, WriteError):
        raise
    except Exception as error:  # One source must not cost a campaign all the others.
        if drawn is not None and not drawn.path.exists():
            with open_folder(drawn, {}) as folder:
                write_settings(folder, drawn)
        cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        return InjectionRecord(index, cause, time.perf_counter() - began, pool.size)


def _is_done(record: InjectionRecord | None, config: Config) -> bool:
    return record is not None and not record.failure and record.effective_samples >= config.run.effective_samples


def run_campaign(config: Config, pool: Pool) -> bool:
    """Run or resume a campaign, and return whether every injection has converged. Failures are tried again."""
    assert config.campaign is not None
    model, n_injections = _validated_model(config), config.campaign.injections
    # Faults in the settings that all injections share are found here, once.
    digest = draw_prior(config, model, np.random.default_rng(0))[2].digest
    with open_folder(config, run_identity(config, digest, model)) as folder:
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
        try:
            for n_done, (_, record) in enumerate(pool.map_groups(_analyse, (config, model), waiting, group_size), 1):
                records[record.index] = record
                logger.info(
                    "%s (%d of %d): %s",
                    injection_folder(record.index),
                    n_done,
                    len(waiting),
                    f"FAILED: {record.failure}"
                    if record.failure
                    else f"SNR {record.snr:.0f}, {record.iterations} iterations, {record.seconds:.1f} s",
                )
                folder.checkpoint(state, False)
        except Stopped:
            folder.checkpoint(state, True)
            raise
        folder.checkpoint(state, True)
        return _conclude(config, folder, [records[index] for index in range(n_injections)])


def _conclude(config: Config, folder: RunFolder, records: list[InjectionRecord]) -> bool:
    failed = [record for record in records if record.failure]
    test = calibration(records) if config.data.noise == "gaussian" else None
    with folder.write("campaign.csv") as path:
        write_table(path, records)
    with folder.write("campaign.json") as path:
        write_summary(
            path,
            {
                "format_version": RESULT_FORMAT,
                "converged": not failed,
                "injections": len(records),
                "failures": {injection_folder(record.index): record.failure for record in failed},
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
    if failed:
        logger.warning(
            "NOT CONVERGED: %d of %d injections, listed in %s", len(failed), len(records), folder.path / "campaign.csv"
        )
    else:
        logger.info("All %d injections converged", len(records))
    logger.info("For the P-P plot and the costs: mpirift report %s", shlex.quote(str(folder.path)))
    return not failed
