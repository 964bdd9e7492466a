"""The samples of a run, before its PSD is chosen."""

from dataclasses import dataclass

from mpirift.data.time_series import TimeSeries
from mpirift.io.formats.layout import Metadata
from mpirift.lisa.response import Instrument
from mpirift.parameters.parameter import Source


@dataclass(frozen=True, eq=False)
class LoadedData:
    """The samples, and all that is known of them before a PSD is chosen."""

    series: TimeSeries
    metadata: Metadata
    instrument: Instrument
    f_max: float
    noisy: bool
    truths: dict[str, Source]
    #: Text that differs between data that differ.
    identity: str
