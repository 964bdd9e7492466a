"""The sections of the configuration file, and their keys. docs/configuration.md lists the same."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mpirift.config import values
from mpirift.config.keys import BadKey, key, parameter_keys
from mpirift.constants import YEAR
from mpirift.lisa.noise import NOISE_MODELS
from mpirift.numerics.arrays import Range
from mpirift.parameters.parameter import GROUPS, PARAMETERS, SHAPES, SOURCE_PARAMETERS, keyed_in
from mpirift.spelling import lookup, suggestion
from mpirift.waveforms.interface import split_file, write_modes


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


ORBIT_KINDS = ("equal_arm", "keplerian", "lisa_rift")


def series_names(text: str) -> tuple[str, ...]:
    """Read the names of a file's series: `obs`, or `mbhb, vgb`."""
    return tuple(dict.fromkeys(word.lower().strip("/").removesuffix("/tdi") for word in values.words(text)))


def _channels(text: str) -> tuple[str, ...]:
    if re.fullmatch(r"[xyz, ]+", text.lower()):
        raise ValueError("choose among A, E and T; a file's X, Y and Z are converted to them")
    return values.choices("A", "E", "T")(" ".join(text) if re.fullmatch("[aet]+", text.lower()) else text)


def _generation(text: str) -> float:
    if (generation := values.number(text)) not in (1, 1.5, 2):
        raise ValueError(f"expected 1.5 or 2, got {text}")
    return max(generation, 1.5)  # LDC's "first generation" is 1.5


def _orbits(text: str, folder: Path) -> str | Path:
    if kind := lookup(text, ORBIT_KINDS):
        return kind
    if not Path(text).suffix and not (folder / text).exists():
        raise ValueError(f"expected {', '.join(ORBIT_KINDS)} or a file{suggestion(text, ORBIT_KINDS)}")
    return values.input_path(text, folder)


def _gaps(text: str) -> tuple[Range, ...]:
    return tuple(sorted(_gap(item.strip()) for item in text.split(",")))


def _gap(text: str) -> Range:
    ends = re.split(r"\s+to\s+", text.lower())
    if len(ends) != 2 or (gap := (values.seconds(ends[0]), values.seconds(ends[1])))[0] >= gap[1]:
        raise ValueError(f"expected 'START to END, START to END, ...' in rising time, got {text!r}")
    # A unit applies to one end only, so `20 to 20.3 d` would begin at 20 s, which is unlikely to be meant.
    end = re.fullmatch(r"(.*[\d.])\s*(?!s)([a-z]+)", ends[1])
    if end and not ends[0][-1].isalpha() and 0 < gap[0] < values.number(end[1]):
        raise ValueError(f"{text!r} is ambiguous: write its start as '{ends[0]} {end[2]}' or '{ends[0]} s'")
    return gap


def _write_gaps(gaps: tuple[Range, ...]) -> str:
    return ", ".join(f"{values.as_setting(first)} to {values.as_setting(last)}" for first, last in gaps)


def _step(text: str) -> float:
    if not 0.1 <= (step := values.seconds(text)) <= 1000:
        raise ValueError(f"must lie between 0.1 and 1000 s, got {text}")
    return step


_frequency = values.between(1e-5, 5, "Hz")


@dataclass(frozen=True)
class DataSection:
    """[data]. Times are in seconds of mission time. With a file, they select a part of it."""

    file: Path | None = key(values.input_path, in_folder=True)
    series: tuple[str, ...] = key(series_names, ())
    subtract: tuple[str, ...] = key(series_names, ())
    start_time: float | None = key(values.seconds)
    end_time: float | None = key(values.seconds)
    duration: float | None = key(values.duration)
    sample_interval: float | None = key(_step)
    gaps: tuple[Range, ...] = key(_gaps, (), write=_write_gaps)
    noise: str = key(values.choice("none", "gaussian"), "none")
    noise_seed: int | None = key(values.whole(0))
    f_min: float = key(_frequency, 1e-4)
    f_max: float | None = key(_frequency)
    channels: tuple[str, ...] | None = key(_channels)
    tdi: float | None = key(_generation)
    orbits: str | Path | None = key(_orbits, in_folder=True)
    initial_position: float | None = key(values.parameter(PARAMETERS["phase"]))
    initial_rotation: float | None = key(values.parameter(PARAMETERS["phase"]))

    def __post_init__(self) -> None:
        if self.f_max is not None and self.f_max <= self.f_min:
            raise BadKey("f_max", f"must lie above f_min = {self.f_min:g} Hz")
        if self.end_time is not None and self.duration is not None:
            raise BadKey("end_time", "give either this or duration")
        if self.start_time is not None and self.end_time is not None and self.end_time <= self.start_time:
            raise BadKey("end_time", "must lie after start_time")
        for name in ("series", "subtract"):
            if getattr(self, name) and self.file is None:
                raise BadKey(name, "names series of a file, but there is no file")
        if self.file is not None and self.sample_interval is not None:
            raise BadKey("sample_interval", "is for simulated data; the file sets its own")
        for name in ("initial_position", "initial_rotation"):
            if getattr(self, name) is not None and isinstance(self.orbits, Path):
                raise BadKey(name, "does not apply to orbits from a file")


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


@dataclass(frozen=True)
class _SourceSection:
    """What [start], [injection] and [truth] share. Parameters that are given override a catalogue's values."""

    parameters: dict[str, float] = parameter_keys(keyed_in("start"), values.parameter)
    catalogue: Path | None = key(values.input_path, in_folder=True)
    #: One row or several: each section declares this key in its own way.
    row: Any = None

    def __post_init__(self) -> None:
        if self.parameters.get("mass_1", math.inf) < self.parameters.get("mass_2", 0):
            raise BadKey("mass_1", "must be the heavier body; swap the masses, and the spins with them")
        if {"lisa_time", "coalescence_time"} <= self.parameters.keys():
            raise BadKey("coalescence_time", "give either this or lisa_time")
        if self.row is not None and self.catalogue is None:
            raise BadKey("catalogue", "is missing; it goes with row")


@dataclass(frozen=True)
class StartSection(_SourceSection):
    """[start]: parameters, a row of a catalogue, or another run."""

    row: int | None = key(values.whole(0))
    run: Path | None = key(values.input_path, in_folder=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.catalogue is None and self.run is None:
            for pair in (GROUPS["masses"], GROUPS["sky"]):
                for given, missing in (pair, pair[::-1]):
                    if given in self.parameters and missing not in self.parameters:
                        raise BadKey(missing, f"is missing; it goes with {given}")
        if self.catalogue is not None and self.run is not None:
            raise BadKey("run", "give either this or catalogue")


def _rows(text: str) -> tuple[int, ...] | str:
    if text.lower() == "all":
        return "all"
    return tuple(dict.fromkeys(values.whole(0)(word) for word in values.words(text)))


@dataclass(frozen=True)
class TruthSection(_SourceSection):
    """[truth]: sources known to be in a file's data."""

    row: tuple[int, ...] | str | None = key(_rows)
    parameters: dict[str, float] = parameter_keys(keyed_in("source", "start"), values.parameter)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.catalogue is None:
            for name in SOURCE_PARAMETERS:
                if name not in self.parameters and not (name == "coalescence_time" and "lisa_time" in self.parameters):
                    raise BadKey(name, "is missing; give all eleven parameters, or a catalogue and a row")


@dataclass(frozen=True)
class InjectionSection(TruthSection):
    """[injection]: sources to add to the data. Without a `model`, they take the template's model and modes."""

    model: str | None = key(parse_model, in_folder=True, identity=False)  # part of the data's digest
    modes: Modes | None = key(parse_modes, write=write_modes)


@dataclass(frozen=True)
class PriorSection:
    """[prior]. Ranges not given follow from the start and the model. Equal ends hold a parameter fixed."""

    parameters: dict[str, Range] = parameter_keys(keyed_in("prior"), values.parameter_range)
    time_window: float | None = key(values.duration)
    distance: str = key(values.choice(*SHAPES["distance"]), "uniform")
    spins: str = key(values.choice(*SHAPES["spins"]), "uniform")
    sky: str = key(values.choice(*SHAPES["sky"]), "isotropic")
    fixed: tuple[str, ...] = key(values.choices(*GROUPS), ())

    @property
    def shapes(self) -> dict[str, str]:
        """The densities that are chosen."""
        return {name: getattr(self, name) for name in SHAPES}


@dataclass(frozen=True)
class LikelihoodSection:
    """[likelihood]. `compressed` is relative binning, and `full` visits every Fourier bin at every grid point."""

    sum: str = key(values.choice("compressed", "full"), "compressed")


@dataclass(frozen=True)
class SearchSection:
    """[search]. A run whose [start] lacks the masses or the time searches, even without this section."""

    sources: str = key(values.choice("loudest", "all"), "loudest")
    #: The range of `lisa_time`, in seconds of mission time; by default that of the data.
    start_time: float | None = key(values.seconds)
    end_time: float | None = key(values.seconds)
    #: By default what [prior] chirp_mass allows, or else 1e5 to 1e8.
    total_mass: Range | None = key(values.span(values.between(1e4, 1e9, "solar masses")))
    min_snr: float = key(values.between(9, 1e5), 10.0)
    #: With a whole [start]: a catalogue whose other mergers are subtracted first.
    neighbours: Path | None = key(values.input_path, in_folder=True)

    def __post_init__(self) -> None:
        if self.start_time is not None and self.end_time is not None and self.end_time <= self.start_time:
            raise BadKey("end_time", "must lie after start_time")


MAX_INJECTIONS = 100_000


@dataclass(frozen=True)
class CampaignSection:
    """[campaign]. An injection depends only on the seed and its number, so a campaign can be extended."""

    injections: int = key(values.whole(1), 100, identity=False)
    #: Each injection's prior spans this factor in chirp mass, somewhere within [prior] chirp_mass.
    mass_band: float | None = key(values.between(1.01, 1e8))
    #: Each injection's range of distances gives a typical SNR somewhere within this range.
    snr: Range | None = key(values.span(values.between(10, 1e5)))
    #: Data whose best match has a lower SNR are drawn again.
    min_snr: float = key(values.between(10, 1e4), 15.0)
    #: Each injection's data begin at a random time within this long after [data] start_time.
    spread: float = key(values.duration, YEAR)
    group_size: int | None = key(values.whole(1), identity=False)

    def __post_init__(self) -> None:
        if self.injections > MAX_INJECTIONS:
            raise BadKey("injections", f"must be at most {MAX_INJECTIONS}, got {self.injections}")
        if self.snr is not None and self.snr[0] < self.min_snr:
            raise BadKey("snr", f"must not begin below min_snr, which is {self.min_snr:g}")
