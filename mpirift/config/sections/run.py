"""The section [run]."""

from dataclasses import dataclass
from pathlib import Path

from mpirift.config import values
from mpirift.config.keys import key


@dataclass(frozen=True)
class RunSection:
    """[run]. `read_config` fills in `output` and `label` from the file's name. Times are in seconds."""

    output: Path = key(values.output_path, Path("runs/run"), identity=False)
    label: str = key(str, "", identity=False)
    seed: int = key(values.whole(0), 1)
    effective_samples: int = key(values.whole(1), 20000, identity=False)
    max_iterations: int = key(values.whole(1), 40, identity=False)
    wall_time: float | None = key(values.clock_duration, identity=False)
    checkpoint_interval: float = key(values.clock_duration, 60.0, identity=False)
