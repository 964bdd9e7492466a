"""The whole configuration file: reading it, writing it back, and naming its faults."""

import configparser
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mpirift.config.keys import BadKey, key_names, parse_section, section_texts, unknown_key
from mpirift.config.provisional import Provisional
from mpirift.config.sections.campaign import CampaignSection
from mpirift.config.sections.countdown import CountdownSection
from mpirift.config.sections.data import DataSection
from mpirift.config.sections.noise import NoiseSection
from mpirift.config.sections.prior import PriorSection
from mpirift.config.sections.run import RunSection
from mpirift.config.sections.search import SearchSection
from mpirift.config.sections.sources import InjectionSection, StartSection, TruthSection
from mpirift.config.sections.template import LikelihoodSection, WaveformSection
from mpirift.errors import InputError
from mpirift.parameters.cosmology import PLANCK15, Cosmology, named_cosmology
from mpirift.spelling import suggestion

#: Each section's name and class. All but `injection` are attributes of `Config`.
SECTIONS: dict[str, type] = {
    "run": RunSection,
    "data": DataSection,
    "noise": NoiseSection,
    "waveform": WaveformSection,
    "start": StartSection,
    "prior": PriorSection,
    "likelihood": LikelihoodSection,
    "search": SearchSection,
    "campaign": CampaignSection,
    "countdown": CountdownSection,
    "truth": TruthSection,
    "injection": InjectionSection,
}

_HEADER = re.compile(r"\[\s*(?P<header>[^]]*?)\s*]\s*(?:[;#].*)?$")
#: A value in quotes is taken as it stands. Any other ends where a comment begins.
_VALUE = re.compile(r"""(["'])(?P<quoted>(?:(?!\1).|\1\1)*)\1\s*(?:[;#].*)?|(?P<bare>.*?)(?:(?:^|\s+)[;#].*)?""")


@dataclass(frozen=True)
class Config:
    """Every setting of a run. A key that is None takes a default that depends on the data, start or model."""

    path: Path = field(compare=False)
    run: RunSection = field(default_factory=RunSection)
    data: DataSection = field(default_factory=DataSection)
    noise: NoiseSection = field(default_factory=NoiseSection)
    waveform: WaveformSection = field(default_factory=WaveformSection)
    start: StartSection | None = None
    prior: PriorSection = field(default_factory=PriorSection)
    likelihood: LikelihoodSection = field(default_factory=LikelihoodSection)
    search: SearchSection | None = None
    campaign: CampaignSection | None = None
    countdown: CountdownSection | None = None
    truth: TruthSection | None = None
    #: By the section's whole name: "injection" or "injection.NAME".
    injections: Mapping[str, InjectionSection] = field(default_factory=dict)

    @property
    def holds_many(self) -> bool:
        """Whether the output folder holds its runs in sub-folders."""
        return bool(self.campaign or self.countdown or (self.search and self.search.sources == "all"))

    @property
    def keeps_neighbours(self) -> bool:
        """Whether other mergers are left in the data."""
        return self.search is not None and self.search.neighbours == "keep"

    @property
    def listed_neighbours(self) -> Path | None:
        """The catalogue of other mergers that are subtracted first."""
        return self.search.neighbours if self.search and isinstance(self.search.neighbours, Path) else None

    @property
    def data_seed(self) -> int:
        """The seed of all that is drawn for the data."""
        return self.run.seed if self.data.noise_seed is None else self.data.noise_seed

    @property
    def cosmology(self) -> Cosmology:
        """What relates redshifts to distances, in the sources that are given as in the results."""
        return named_cosmology(self.prior.cosmology or PLANCK15.name)

    def sections(self) -> Iterator[tuple[str, Any]]:
        """Yield the name and the settings of each section that is present."""
        for name in SECTIONS:
            if name == "injection":
                yield from self.injections.items()
            elif (section := getattr(self, name)) is not None:
                yield name, section

    def error(self, section: str, key: str, cause: str) -> InputError:
        """Return the error for a setting that cannot be used. `key` may be empty."""
        return _error(self.path, section, key, cause)

    def parameters(self, section: str, extra_names: Iterable[str]) -> dict[str, Any]:
        """Return the parameters that a section gives. Refuse unknown ones unless they are among a model's own.

        Those come back spelt as the model spells them.
        """
        if (settings := dict(self.sections()).get(section)) is None:
            return {}
        known = {name.lower(): name for name in (*key_names(settings), *extra_names)}
        for name in settings.parameters:
            if name.lower() not in known:
                raise self.error(section, name, unknown_key(name, list(known.values())).cause)
        return {known[name.lower()]: value for name, value in settings.parameters.items()}

    def to_ini(self) -> str:
        """Return a file that reads back equal, from any folder."""
        return "\n".join(
            f"[{name}]\n"
            + "".join(
                f"{key} = {_quote(text)}\n"
                for key, text in section_texts(section)
                if text and not isinstance(getattr(section, key, None), Provisional)
            )
            for name, section in self.sections()
        )

    def identity(self) -> dict[str, str]:
        """Return "section.key" and its value for every setting that changes the samples."""
        return {
            f"{name}.{key}": text
            for name, section in self.sections()
            if name != "truth"
            for key, text in section_texts(section, identity=True)
            if text is not None
        }


def read_config(path: Path | str) -> Config:
    """Read and check a configuration file. Raise InputError, naming the file, the key and the cause."""
    if not (document := _read_ini(Path(path))):
        raise InputError(f"{path}: the configuration file is empty")
    return parse_config(document, Path(path))


def parse_config(document: dict[str, dict[str, str]], path: Path) -> Config:
    """Check the texts of each section's keys. Messages name the `path`, and files are sought beside it."""
    sections, injections = dict[str, Any](), dict[str, InjectionSection]()
    if "run" not in map(str.lower, document):
        document["run"] = {}
    for header, texts in document.items():
        kind, label = re.split(r"\s*[.: ]\s*|$", header, maxsplit=1)
        kind = kind.lower()
        if kind not in SECTIONS or (label and kind != "injection"):
            hint = suggestion(header, SECTIONS) or f"; the sections are {', '.join(SECTIONS)}"
            raise _error(path, header, "", f"unknown section{hint}")
        name = f"{kind}.{label}" if label else kind
        if name in sections or name in injections:
            raise _error(path, header, "", "the section appears twice")
        if kind == "run":
            texts.setdefault("output", f"runs/{path.stem}")
        try:
            section = parse_section(SECTIONS[kind], texts, path.absolute().parent)
        except BadKey as error:
            raise _error(path, name, error.key, _with_home(error, kind)) from None
        (injections if kind == "injection" else sections)[name] = section
    run = sections["run"]
    sections["run"] = replace(run, label=run.label or run.output.name)
    return Config(path, **sections, injections=injections)


def _read_ini(path: Path) -> dict[str, dict[str, str]]:
    """Return the text of each key in each section, without comments."""
    parser = configparser.ConfigParser(interpolation=None, default_section="\0")
    parser.SECTCRE = _HEADER  # type: ignore[misc]
    try:
        # No value spans lines, so indentation means nothing.
        lines = [line.strip() for line in path.read_text(encoding="utf-8-sig").split("\n")]
        parser.read_file(lines)
    except OSError as error:
        raise InputError(f"{path}: cannot read the configuration file: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not a configuration file in UTF-8 text; save it with that encoding") from None
    except configparser.DuplicateOptionError as error:
        raise _error(path, str(error.section), error.option, f"the key appears twice (line {error.lineno})") from None
    except configparser.DuplicateSectionError as error:
        section = str(error.section)
        hint = "; name each, as in [injection.first]" if section.lower() == "injection" else ""
        raise _error(path, section, "", f"the section appears twice (line {error.lineno}){hint}") from None
    except configparser.MissingSectionHeaderError as error:
        raise InputError(
            f"{path}, line {error.lineno}: {error.line[:80]!r} stands before the first [section]; "
            "a comment begins with # or ;"
        ) from None
    except configparser.ParsingError as error:
        line = error.errors[0][0]
        raise InputError(
            f"{path}, line {line}: expected 'key = value' or '[section]', got {lines[line - 1][:80]!r}"
        ) from None
    return {header: {key: _unquote(text) for key, text in parser[header].items()} for header in parser.sections()}


def _unquote(text: str) -> str:
    match = _VALUE.fullmatch(text.strip())
    assert match is not None  # the bare form matches any line
    return match["bare"] if match["quoted"] is None else match["quoted"].replace(2 * match[1], match[1])


def _quote(text: str) -> str:
    return text if _unquote(text) == text else '"' + text.replace('"', '""') + '"'


def _with_home(error: BadKey, kind: str) -> str:
    """Return the error's cause or, for a key in the wrong section, the right one."""
    homes = [f"[{name}]" for name, section in SECTIONS.items() if error.key in key_names(section)]
    if homes and error.key not in key_names(SECTIONS[kind]):
        return f"unknown key here; it belongs in {' or '.join(homes)}"
    return error.cause


def _error(path: Path, section: str, key: str, cause: str) -> InputError:
    return InputError(f"{path}: [{section}]{key and ' '}{key}: {cause}")
