"""The sections [waveform] and [likelihood]: the template, and how it is compared with the data."""

import re
from dataclasses import dataclass
from pathlib import Path

from mpirift.config import values
from mpirift.config.keys import key
from mpirift.parameters.parameter import declared
from mpirift.waveforms.interface import split_file, write_modes

Modes = tuple[tuple[int, int], ...]


def parse_model(text: str, folder: Path) -> str:
    """Make the path of a plug-in or a simulation absolute, and leave any other name as it is."""
    file = split_file(text, folder)
    if file is None:
        return text
    path, function = file
    if not path.is_file():
        raise ValueError(f"there is no file {path}")
    return f"{path}:{function}" if function else str(path)


def parse_modes(text: str) -> Modes:
    """Read `22, 21, 33` or `(2,2), (2,1)`. (2,2) comes first, and the rest by l and falling m."""
    pair = r"(\d)[\s,]*(-?\d)"
    if not re.fullmatch(rf"(?:[\s,()\[\]]*{pair})+[\s,()\[\]]*", text):
        raise ValueError(f"expected modes such as '22, 21, 33', got {text!r}")
    modes = {(int(ell), int(m)) for ell, m in re.findall(pair, text)}
    for ell, m in modes:
        if not 0 < m <= ell or ell < 2:
            raise ValueError(f"({ell},{m}) is not a mode with l >= 2 and 0 < m <= l; each brings its mirror mode along")
    if (2, 2) not in modes:
        raise ValueError("the modes must include 22, which sets the origin of time and phase")
    return tuple(sorted(modes, key=lambda mode: (mode[0], -mode[1])))


@dataclass(frozen=True)
class WaveformSection:
    """[waveform]. Without `modes`, the model's default ones. Resuming compares `Model.identity`."""

    model: str = key(parse_model, "IMRPhenomXHM", in_folder=True, identity=False)
    modes: Modes | None = key(parse_modes, write=write_modes)
    #: For a precessing model. The default suits the mass.
    reference_frequency: float | None = key(values.parameter(declared("reference_frequency")))
    #: Unless it is "no", the grids of a costly model are evaluated on a surrogate.
    surrogate: str | None = key(values.choice("yes", "no"))


@dataclass(frozen=True)
class LikelihoodSection:
    """[likelihood]. `compressed` is relative binning, and `full` visits every Fourier bin at every grid point."""

    sum: str = key(values.choice("compressed", "full"), "compressed")
