"""Call a costly model at a batch of points, on all ranks, and compare each waveform with the surrogate's."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mpirift.errors import WaveformError
from mpirift.inference.surrogate_state import Batch, CallKind
from mpirift.likelihood.clustered_likelihood import ClusteredLikelihood
from mpirift.likelihood.marginalisation.marginaliser import MAXIMISE
from mpirift.likelihood.templates import Templates
from mpirift.numerics.arrays import Complex, Real
from mpirift.runtime.console import progress
from mpirift.runtime.pool import Pool
from mpirift.sampling.sampler import Save
from mpirift.waveforms.encoding import Code, Encoding
from mpirift.waveforms.interface import FixedModel, Model, Waveform


def planned(encoding: Encoding, point_nd: Real) -> Batch:
    """Return a batch of training calls, none of them made."""
    size = len(point_nd)
    return Batch(
        point_nd,
        point_nd,
        point_nd,
        np.full(size, 1.0),
        np.full(size, CallKind.TRAINING),
        np.zeros(size),
        np.zeros(size),
        np.zeros(size, bool),
        np.full((size, encoding.n_coefficients), np.nan),
        np.zeros((size, *encoding.weight_mk.shape), np.complex64),
        np.full((size, 2), np.nan),
        np.full((size, 2), np.nan),
    )


class _Task(NamedTuple):
    point_d: Real
    twin_d: Real
    whole_d: Real
    iota: float
    kind: int


@dataclass(frozen=True, eq=False)
class Caller:
    """All that a rank needs for a call. Errors are measured as far as there are a surrogate and a target on it."""

    templates: Templates
    encoding: Encoding
    snr: float
    surrogate: Model | None = None
    target: ClusteredLikelihood | None = None

    def complete(self, batch: Batch, pool: Pool, save: Save) -> None:
        """Make the calls that the batch still lacks."""
        waiting = np.flatnonzero(~batch.done_n)
        columns = batch.point_nd, batch.twin_nd, batch.whole_nd, batch.iota_n, batch.kind_n
        tasks = [_Task(*(column[n] for column in columns)) for n in waiting]
        with progress("Calls of the model", waiting.size) as advance:
            for index, result in pool.map(Caller.call, self, tasks):
                n = waiting[index]
                if result is not None:
                    (batch.carrier_nj[n], batch.remainder_nmk[n]), batch.error_ne[n], batch.twin_error_ne[n] = result
                batch.done_n[n] = True
                advance(1)
                save(False)

    def call(self, task: _Task) -> tuple[Code, Real, Real] | None:
        """Return a point's code, the errors there, and their change at the twin; None if the model fails."""
        templates, error_e, change_e = self.templates, np.full(2, np.nan), np.full(2, np.nan)
        if task.kind == CallKind.EXACT and self.target is not None:
            part = self.target.parts[self.target.cluster(task.whole_d[None])[0]]
            templates = replace(templates, reach=part.templates.reach, exact=True)
        try:
            waveform = templates.waveform(task.point_d)
            code = self.encoding.code(waveform, templates.prior.binary(task.point_d))
            if self.surrogate is not None:
                residual_mk, ln_l = self._residuals(waveform, task.point_d, task)
                error_e[:] = np.linalg.norm(residual_mk), ln_l
            if task.kind == CallKind.TWINNED:
                twin_mk, twin_ln_l = self._residuals(templates.waveform(task.twin_d), task.twin_d, task)
                change_e[:] = np.linalg.norm(twin_mk - residual_mk), twin_ln_l - ln_l
        except WaveformError:
            return None
        return code, error_e, change_e

    def _residuals(self, waveform: Waveform, point_d: Real, task: _Task) -> tuple[Complex, float]:
        """Return a waveform less the surrogate's, whitened and free of the fast phase, and the same of ln L."""
        assert self.surrogate is not None
        modes = self.surrogate.modes
        copy = replace(self.templates, model=self.surrogate).waveform(point_d)
        residual_mk = self.encoding.difference(waveform, copy, modes, task.iota, self.snr)
        if self.target is None:
            return residual_mk, np.nan
        part, ln_l = self.target.parts[self.target.cluster(task.whole_d[None])[0]], []
        for item in (waveform, copy):
            alone = replace(part, templates=replace(part.templates, model=FixedModel("", modes, item)))
            ln_l.append(alone.evaluate(task.whole_d[None, None], np.array([[MAXIMISE]]))["log_likelihood"][0, 0])
        return residual_mk, ln_l[0] - ln_l[1]
