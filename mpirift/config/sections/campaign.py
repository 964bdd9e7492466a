"""The section [campaign]."""

from dataclasses import dataclass
from pathlib import Path

from mpirift.config import values
from mpirift.config.durations import Recurrence, duration_range
from mpirift.config.keys import BadKey, key
from mpirift.constants import YEAR
from mpirift.numerics.arrays import Range

MAX_INJECTIONS = 100_000


@dataclass(frozen=True)
class CampaignSection:
    """[campaign]. An injection depends only on the seed and its number, so a campaign can be extended."""

    #: By default 100, or all the rows of a catalogue.
    injections: int | None = key(values.whole(1), identity=False)
    #: Its rows are injected, in place of sources drawn from the prior.
    catalogue: Path | None = key(values.input_path, in_folder=True)
    #: Each injection's prior spans this factor in chirp mass, somewhere within [prior] chirp_mass.
    mass_band: float | None = key(values.between(1.01, 1e8))
    #: Each injection's range of distances gives a typical SNR somewhere within this range.
    snr: Range | None = key(values.span(values.between(10, 1e5)))
    #: Data whose best match has a lower SNR are drawn again. A catalogue's quieter rows are only listed.
    min_snr: float | None = key(values.between(10, 1e4))
    #: Each injection's data begin at a random time within this long after [data] start_time.
    spread: float = key(values.duration, YEAR)
    #: The data end this long before the merger, or before the centre of the window that it is drawn from.
    time_left: Range | None = key(duration_range)
    scheduled_gaps: Recurrence | None = key(Recurrence.parse, write=Recurrence.text)
    random_gaps: Recurrence | None = key(Recurrence.parse, write=Recurrence.text)
    #: The share of injections that merge in or right beside a gap.
    merger_in_gap: float | None = key(values.between(0, 1))
    group_size: int | None = key(values.whole(1), identity=False)

    def __post_init__(self) -> None:
        defaults = {"injections": 100, "min_snr": 15.0} if self.catalogue is None else {"min_snr": 10.0}
        for name, default in defaults.items():
            object.__setattr__(self, name, getattr(self, name) or default)
        for name in ("mass_band", "snr", "merger_in_gap") if self.catalogue is not None else ():
            if getattr(self, name) is not None:
                raise BadKey(name, "is for drawn sources, and does not go with catalogue")
        if (self.injections or 0) > MAX_INJECTIONS:
            raise BadKey("injections", f"must be at most {MAX_INJECTIONS}, got {self.injections}")
        if self.snr is not None and self.snr[0] < self.least_snr:
            raise BadKey("snr", f"must not begin below min_snr, which is {self.min_snr:g}")
        if self.time_left is not None and self.time_left[0] < 10:
            raise BadKey("time_left", f"must be at least 10 s, got {self.time_left[0]:g} s; is a unit missing?")
        if self.merger_in_gap and self.time_left is not None:
            raise BadKey("merger_in_gap", "does not go with time_left, which ends the data before the merger")
        if self.merger_in_gap and self.random_gaps is None and self.scheduled_gaps is None:
            raise BadKey("merger_in_gap", "needs random_gaps or scheduled_gaps, which give the gap its length")

    @property
    def least_snr(self) -> float:
        """`min_snr`, which always has a value once the section is made."""
        assert self.min_snr is not None
        return self.min_snr
