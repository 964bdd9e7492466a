"""Everything that an analysis has done so far."""

from dataclasses import dataclass, field

from mpirift.inference.audit import Audit
from mpirift.inference.prepared_likelihood import Recipe
from mpirift.inference.surrogate_state import SurrogateState
from mpirift.inference.surroundings import Surroundings
from mpirift.numerics.arrays import Range
from mpirift.sampling.sampler import History

#: The share of the posterior's grid points at which the model may fail.
MAX_FAILED = 0.005


@dataclass
class AnalysisState:
    """What a checkpoint holds."""

    #: One for each cluster of peaks. The first has the best fit.
    recipes: list[Recipe]
    history: History
    #: The ranges that are in use, for parameters whose default range may be widened.
    bounds: dict[str, Range] = field(default_factory=dict)
    audits: list[Audit] = field(default_factory=list)
    #: Waveforms made outside the grids, by the model and by its guide or its surrogate. Those that the surrogate was
    #: fitted to, or audited with, are counted there.
    n_waveforms: int = 0
    n_guide_waveforms: int = 0
    #: Wall-clock seconds by stage.
    seconds: dict[str, float] = field(default_factory=dict)
    surrogate: SurrogateState = field(default_factory=SurrogateState)
    surroundings: Surroundings = field(default_factory=Surroundings)

    def count(self, n_waveforms: int) -> None:
        """Count waveforms of whatever the grids are evaluated with."""
        if self.surrogate.is_used:
            self.n_guide_waveforms += n_waveforms
        else:
            self.n_waveforms += n_waveforms

    @property
    def n_model_calls(self) -> int:
        """All the waveforms that the model itself has made."""
        direct = [] if self.surrogate.is_used else self.history.grids[self.surrogate.first_direct :]
        return sum(grid.size for grid in direct) + self.n_waveforms + self.surrogate.n_calls

    @property
    def recipe(self) -> Recipe:
        """The recipe that has the best fit."""
        return self.recipes[0]

    @property
    def audit_error(self) -> float | None:
        """The largest error that the audits of the present likelihood found, if there has been one."""
        return max((audit.error for audit in self.audits if audit.iteration >= self.history.first_valid), default=None)

    @property
    def failed_share(self) -> float:
        """The share of the posterior's grid points at which the model failed."""
        kept = self.history.grids[self.history.iterations[-1].first_kept :]
        return sum(grid.n_failed for grid in kept) / sum(grid.size for grid in kept)
