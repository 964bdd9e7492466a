"""The section [noise]."""

import re
from dataclasses import dataclass
from pathlib import Path

from mpirift.config import values
from mpirift.config.keys import BadKey, key
from mpirift.config.sections.data import series_names
from mpirift.lisa.noise import NOISE_MODELS
from mpirift.spelling import lookup, suggestion

_PSD_NAMES = (*NOISE_MODELS, "welch")


def _psd(text: str, folder: Path) -> str | tuple[Path, ...]:
    if name := lookup(text, _PSD_NAMES):
        return name
    if (folder / text).exists():
        return (values.input_path(text, folder),)
    if not Path(text).suffix:
        raise ValueError(f"expected {', '.join(_PSD_NAMES)} or a file, got {text!r}{suggestion(text, _PSD_NAMES)}")
    return tuple(values.input_path(name, folder) for name in re.split(r"\s*,\s*", text))


def _years(text: str) -> float:
    if (years := values.number(text)) != 0 and not 0.25 <= years <= 10:
        raise ValueError(f"must be 0, or between 0.25 and 10 where the fit holds; got {text}")
    return years


@dataclass(frozen=True)
class NoiseSection:
    """[noise]. `psd` is a model's name, "welch", or tables. Its default depends on the data."""

    psd: str | tuple[Path, ...] | None = key(_psd, in_folder=True)
    confusion_years: float = key(_years, 0.0)
    #: The model that simulated noise follows, if it is not `psd`.
    simulate: str | None = key(values.choice(*NOISE_MODELS))
    #: Where the Welch estimate is taken, if not from the data.
    file: Path | None = key(values.input_path, in_folder=True)
    series: tuple[str, ...] = key(series_names, ())
    subtract: tuple[str, ...] = key(series_names, ())

    def __post_init__(self) -> None:
        for name in ("file", "series", "subtract"):
            if getattr(self, name) and self.psd != "welch":
                raise BadKey(name, "is for psd = welch; a table of the PSD goes in psd itself")
