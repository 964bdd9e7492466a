"""Everything that an analysis has done so far, and its form in a checkpoint."""

from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any, get_args, get_origin, get_type_hints

from mpirift.inference.setup import Reference
from mpirift.runtime.checkpoint import Tree
from mpirift.sampling.grid import Grid
from mpirift.sampling.proposal import Fit


@dataclass(frozen=True)
class Record:
    """How the posterior stood after one iteration."""

    #: The iterations from this one on, counted from 0, make up the posterior.
    first_kept: int
    effective_samples: float
    #: The largest divergence of a marginal from the previous iteration's posterior, in bits.
    jsd: float
    #: The heaviest point's part of the sum of squared weights.
    dominance: float
    #: These describe this iteration's grid alone.
    points: int
    efficiency: float
    fit_error: float
    max_log_likelihood: float
    failed_waveforms: int


@dataclass(frozen=True)
class Audit:
    """The largest error in ln L that an audit found, after which iteration, and at which refinement of the nodes."""

    error: float
    iteration: int
    refinement: int


@dataclass
class State:
    """The latest grid may be only partly evaluated, and then has no record yet."""

    reference: Reference
    fit: Fit
    #: The names of the model's extra parameters, in the order of their coordinates.
    extra_names: list[str]
    grids: list[Grid] = field(default_factory=list)
    records: list[Record] = field(default_factory=list)
    audits: list[Audit] = field(default_factory=list)
    #: The first grid that used the present stretch of data, and the first that used the present likelihood.
    first_located: int = 0
    first_valid: int = 0
    #: Waveforms made outside the grids, by the model and by its guide.
    n_waveforms: int = 0
    n_guide_waveforms: int = 0
    #: Wall-clock seconds by stage.
    seconds: dict[str, float] = field(default_factory=dict)

    def to_tree(self) -> Tree:
        """Return nested dicts of arrays and scalars."""
        return _flatten(self)

    @classmethod
    def from_tree(cls, tree: Tree) -> "State":
        """Invert `to_tree`."""
        return _rebuild(cls, tree)


def _flatten(value: Any) -> Any:
    if is_dataclass(value):
        return {item.name: _flatten(getattr(value, item.name)) for item in fields(value)}
    if isinstance(value, list):
        return {str(index): _flatten(item) for index, item in enumerate(value)}
    return value


def _rebuild(kind: Any, tree: Any) -> Any:
    if isinstance(kind, type) and is_dataclass(kind):
        hints = get_type_hints(kind)
        return kind(**{item.name: _rebuild(hints[item.name], tree[item.name]) for item in fields(kind)})
    if get_origin(kind) is list:
        return [_rebuild(get_args(kind)[0], item) for item in tree.values()]
    return tree
