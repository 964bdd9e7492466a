"""What a search has found so far: the state in its checkpoint, and its table of candidates."""

from dataclasses import dataclass, field
from pathlib import Path

from mpirift.io.tables import write_rows
from mpirift.numerics.arrays import Real

#: A candidate's verdicts, as candidates.csv gives them. "echo" is an artefact of a louder source or its subtraction.
MERGER, INSPIRAL, GLITCH, ECHO = "merger", "inspiral only", "glitch", "echo"
POOR_FIT, QUIET, UNEXAMINED = "poor fit", "too quiet", "not examined"


@dataclass
class Candidate:
    """A trigger that has been judged. It accounts for all triggers from `t_first` to `t_last`, a glitch's gate."""

    verdict: str
    lisa_time: float
    snr: float
    t_first: float
    t_last: float
    #: A merger's best fit, or an inspiral's rough masses.
    source: dict[str, float] = field(default_factory=dict)
    #: How often it has been fitted again, with the run's own model, and whether no other fit has moved since.
    n_refits: int = 0
    settled: bool = False


@dataclass
class SearchState:
    """Each block's triggers, the blocks whose data have changed since, and the candidates in the order of judging."""

    triggers: dict[int, Real] = field(default_factory=dict)
    stale: set[int] = field(default_factory=set)
    candidates: list[Candidate] = field(default_factory=list)
    #: Whether every trigger that matters has been judged.
    sifted: bool = False
    #: The rounds of iterative subtraction that have ended.
    n_rounds: int = 0

    def having(self, verdict: str) -> list[Candidate]:
        """Return the candidates with this verdict."""
        return [candidate for candidate in self.candidates if candidate.verdict == verdict]

    @property
    def settled(self) -> bool:
        """Whether every merger's fit is the best one, given all the others."""
        return all(merger.settled for merger in self.having(MERGER))

    def write_table(self, path: Path) -> None:
        """Write the candidates, loudest first."""
        write_rows(
            path,
            [item.source | vars(item) for item in sorted(self.candidates, key=lambda item: -item.snr)],
            ("lisa_time", "snr", "verdict", "mass_1", "mass_2"),
        )
