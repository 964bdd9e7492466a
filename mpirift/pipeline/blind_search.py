"""Run a search, and analyse the loudest merger or all of them."""

import logging
import shlex
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from mpirift.checkpoints.schema import read_search, search_tree
from mpirift.config import Config
from mpirift.config.sections.data import ordered_gaps
from mpirift.config.sections.search import SearchSection
from mpirift.data.observation import Observation
from mpirift.diagnosis.warning import distrust, reservations, stored_warnings
from mpirift.errors import NoSignalError
from mpirift.inputs.data import load_observation
from mpirift.inputs.limits import check_subtraction_size
from mpirift.inputs.precession import USUAL_MODEL
from mpirift.inputs.problem import build_problem, choose_model
from mpirift.inputs.start_values import start_values
from mpirift.io.tables import write_rows
from mpirift.io.writer import write_data
from mpirift.parameters.parameter import Source
from mpirift.pipeline import catalogue
from mpirift.pipeline.single import open_folder, run_identity, solve, write_settings
from mpirift.runtime.checkpoint import NEWEST
from mpirift.runtime.pool import Pool
from mpirift.runtime.run_folder import RunFolder
from mpirift.search import subtraction
from mpirift.search.follow_up import digest_without, negated
from mpirift.search.search_space import SearchSpace
from mpirift.search.search_state import GLITCH, POOR_FIT, UNEXAMINED, Candidate, SearchState
from mpirift.search.trigger_loop import TriggerLoop, mergers_within
from mpirift.waveforms.interface import Model

logger = logging.getLogger("mpirift")


class BlindSearch:
    """A configuration with no whole [start], and its data."""

    def __init__(self, config: Config, pool: Pool) -> None:
        began = time.perf_counter()
        self._config, self._pool, self._state = config, pool, SearchState()
        self._model: Model = choose_model(config)
        self._observation: Observation = load_observation(config, self._model)
        self._space = SearchSpace.of(config, self._observation, self._model)
        check_subtraction_size(self._observation, n_copies=3 if self._space.settings.sources == "all" else 1)
        self._data_seconds = time.perf_counter() - began

    def run(self) -> bool:
        """Run or resume the search and its analyses, and return whether they have converged."""
        return self._all() if self._space.settings.sources == "all" else self._loudest()

    def estimate(self, n_ranks: int) -> str:
        """Build the bank, time it on one block, and scale up."""
        n_templates, seconds = TriggerLoop(self._space, self._observation, self._pool, SearchState()).cost()
        first, last = self._space.times
        return (
            f"Model: {self._model.identity}\n"
            f"Search: {n_templates} templates, for mergers from {first:.10g} to {last:.10g} s\n"
            f"Cost: about {seconds:.0f} s of CPU time for the scan, {seconds / n_ranks:.0f} s on {n_ranks} "
            f"{'rank' if n_ranks == 1 else 'ranks'}; then a few seconds for each candidate, and the posteriors"
        )

    @contextmanager
    def _vetted(self, path: Path) -> Iterator[RunFolder]:
        """Find the mergers, unless the folder at `path` has them, and yield that folder."""
        config = self._config
        with open_folder(config, run_identity(config, self._observation.digest, self._model), path) as folder:
            state = self._state = read_search(folder.saved)
            if self._space.settings.sources == "all":  # By this file a report knows the folder, even while it searches.
                write_settings(folder, config)
            if not state.sifted:
                TriggerLoop(
                    self._space,
                    self._observation,
                    self._pool,
                    state,
                    lambda: folder.checkpoint(partial(search_tree, state)),
                ).run()
                with folder.write("candidates.csv") as table:
                    state.write_table(table)
                self._mergers(folder)
                folder.checkpoint(partial(search_tree, state), True)
            self._cut_glitches()
            yield folder

    def _mergers(self, folder: RunFolder) -> list[Candidate]:
        """Return the mergers within the range that is searched, or raise NoSignalError."""
        if not (mergers := mergers_within(self._state, self._space.wanted_times)):
            first, last = self._space.times
            others = [item for item in self._state.candidates if item.snr >= self._space.settings.min_snr]
            raise NoSignalError(
                f"{self._config.path}: no signal found: no merger from {first:.10g} to {last:.10g} s reaches SNR "
                f"{self._space.settings.min_snr:g}"
                + (
                    f". {folder.path / 'candidates.csv'} lists {len(others)} "
                    "that were rejected, merge where there are no data, or lie outside that range"
                    if others
                    else ""
                )
                + self._hint()
            )
        return mergers

    def _hint(self) -> str:
        """Return what to try if an aligned model has left a candidate unexplained."""
        if self._model.is_precessing or not self._state.having(POOR_FIT):
            return ""
        return f". A precessing merger fits aligned templates poorly; try [waveform] model = {USUAL_MODEL.name}"

    def _cut_glitches(self) -> None:
        """Make the glitches gaps of the configuration, so that each folder's config.ini describes the data analysed."""
        if glitches := [
            (float(np.floor(item.t_first)), float(np.ceil(item.t_last))) for item in self._state.having(GLITCH)
        ]:
            data = self._config.data
            self._config = replace(self._config, data=replace(data, gaps=ordered_gaps((*data.gaps, *glitches))))
            logger.info("Cutting out %d %s", len(glitches), "glitch" if len(glitches) == 1 else "glitches")
            self._observation = load_observation(self._config, self._model)
        if poor := self._state.having(POOR_FIT):
            logger.warning(
                "Warning: neither a merger nor a glitch explains %d of the candidates, the loudest at %.0f s with SNR "
                "%.0f. They stay in the data%s",
                len(poor),
                poor[0].lisa_time,
                poor[0].snr,
                self._hint(),
            )

    def _solve(
        self, config: Config, merger: Candidate, observation: Observation, others: Sequence[Source] = ()
    ) -> bool:
        config = replace(config, start=self._space.start_section(merger.source, self._model))
        problem = build_problem(config, observation, self._model, start_values(config, observation, self._model))
        return solve(config, replace(problem, subtracted=tuple(others)), self._pool, self._data_seconds)["converged"]

    def _loudest(self) -> bool:
        output = self._config.run.output
        if (output / NEWEST).exists() and not (output / "search").exists():
            raise self._config.error(
                "run",
                "output",
                f"{output} holds a run with other settings, which began with no search "
                "for the loudest merger. Nothing was changed; choose another output",
            )
        with self._vetted(output / "search") as folder:
            mergers = self._mergers(folder)
            if n_others := len(mergers) - 1 + len(self._state.having(UNEXAMINED)):
                logger.info(
                    "Analysing only the loudest merger; %s lists %d more %s. [search] sources = all fits them all",
                    folder.path / "candidates.csv",
                    n_others,
                    "candidate" if n_others == 1 else "candidates",
                )
        search = SearchSection(neighbours="keep") if self._config.keeps_neighbours else None
        return self._solve(
            replace(self._config, search=search), max(mergers, key=lambda merger: merger.snr), self._observation
        )

    def _all(self) -> bool:
        with self._vetted(self._config.run.output) as folder:
            config, model, state = self._config, self._model, self._state
            subtraction.settle(
                config,
                self._space,
                self._observation,
                model,
                self._pool,
                state,
                lambda: folder.checkpoint(partial(search_tree, state)),
            )
            folder.checkpoint(partial(search_tree, state), True)
            with folder.write("candidates.csv") as path:
                state.write_table(path)
            mergers, fits = self._mergers(folder), [item.source for item in mergers_within(state, (-np.inf, np.inf))]
            with folder.write(catalogue.BEST_FITS) as path:
                write_rows(path, fits)
            residual = self._observation.subtract(model, fits)
            with folder.write("residual.h5") as path:
                write_data(path, residual, digest_without(self._observation, model, fits))
            rows = []
            for number, merger in enumerate(mergers):
                output = folder.path / catalogue.source_folder(number)
                logger.info("\n%s, of %d: the merger at %.0f s", output.name, len(mergers), merger.lisa_time)
                others = [fit for fit in fits if fit is not merger.source]
                digest = digest_without(self._observation, model, others)
                self._solve(
                    replace(
                        config,
                        run=replace(config.run, output=output, label=output.name),
                        search=SearchSection(neighbours=folder.path / catalogue.BEST_FITS),
                    ),
                    merger,
                    replace(residual.subtract(model, [negated(merger.source)]), digest=digest),
                    others,
                )
                rows.append(catalogue.catalogue_row(merger, model, output))
            with folder.write(catalogue.CATALOGUE) as path:
                write_rows(path, rows)
            return self._conclude(folder, rows)

    def _conclude(self, folder: RunFolder, rows: list[dict]) -> bool:
        header, cells = catalogue.overview(rows)
        logger.info(
            "\n%s\n",
            "\n".join(
                "".join(cell.rjust(max(len(name), 11) + 2) for name, cell in zip(header, line, strict=True))
                for line in (header, *cells)
            ),
        )
        faults = [f"{row['folder']} has not converged" for row in rows if not row["converged"]]
        if not self._state.settled:
            faults.append(f"the fits still move after {subtraction.MAX_ROUNDS} rounds")
        logger.info(
            "Wrote %s and residual.h5. For an overview: mpirift report %s",
            catalogue.CATALOGUE,
            shlex.quote(str(folder.path)),
        )
        for row in rows:
            warnings = stored_warnings(folder.path / row["folder"]) or []
            if failed := [warning["kind"] for warning in warnings if warning["serious"]]:
                logger.warning("DO NOT TRUST %s; see its run.log. %s", row["folder"], distrust(failed))
            elif warnings:
                logger.warning("Warning: %s. %s", row["folder"], reservations(warnings))
        for fault in faults:
            logger.warning("NOT CONVERGED: %s", fault)
        return not faults
