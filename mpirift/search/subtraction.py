"""Iterative subtraction: fit each merger with all the others subtracted, in rounds, until the fits stop moving."""

import logging
from collections.abc import Callable
from contextlib import suppress

from mpirift.config import Config
from mpirift.data.observation import Observation
from mpirift.errors import NoSignalError
from mpirift.runtime.pool import Pool
from mpirift.search.follow_up import fit_from_afar, negated, refit
from mpirift.search.search_space import SearchSpace
from mpirift.search.search_state import ECHO, MERGER, Candidate, SearchState
from mpirift.waveforms.interface import Model

logger = logging.getLogger("mpirift")

#: A fit has moved if it gains this much in ln L. Its signal then changes by an SNR of about 0.5, of which a
#: neighbour sees only the part that overlaps with its own.
_MOVED = 0.1
MAX_ROUNDS = 10


def settle(
    config: Config,
    space: SearchSpace,
    observation: Observation,
    model: Model,
    pool: Pool,
    state: SearchState,
    checkpoint: Callable[[], None],
) -> None:
    """Refit the mergers in `state` with the run's own model, for at most `MAX_ROUNDS`."""

    def made_by(merger: Candidate) -> Model:
        return model if merger.n_refits else space.guide

    if state.settled or state.n_rounds >= MAX_ROUNDS:
        return
    residual = observation
    for merger in state.having(MERGER):
        residual = residual.subtract(made_by(merger), [merger.source])
    while not state.settled and state.n_rounds < MAX_ROUNDS:
        n_moved = 0
        for merger in state.having(MERGER):
            if merger.settled:
                continue
            alone = residual.subtract(made_by(merger), [negated(merger.source)])
            start, fit = space.start_values(merger.source, model), None
            if model.is_precessing and not merger.n_refits:  # An aligned fit may lie far from the peak.
                with suppress(NoSignalError):
                    fit = fit_from_afar(config, alone, model, start, pool)
            fit = fit or refit(config, alone, model, start, merger.snr, pool)
            vanished = fit.snr < space.settings.min_snr
            moved = made_by(merger) is not model or fit.gain_over(merger.source) > _MOVED
            if vanished:
                logger.info("Rejected at %.0f s: SNR %.1f once the others are fitted", merger.lisa_time, fit.snr)
                merger.verdict, residual = ECHO, alone
            elif moved:
                merger.source, merger.lisa_time = fit.source, fit.source["lisa_time"]
                residual = alone.subtract(model, [fit.source])
            if vanished or moved:
                n_moved += 1
                for other in state.candidates:
                    other.settled = False
            merger.snr, merger.settled, merger.n_refits = fit.snr, True, merger.n_refits + 1
            checkpoint()
        state.n_rounds += 1
        logger.info("Round %d: %d of %d fits moved", state.n_rounds, n_moved, len(state.having(MERGER)))
