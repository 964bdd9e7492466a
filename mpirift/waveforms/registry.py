"""The built-in models, and the choice of one by name."""

from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

from mpirift.errors import InputError
from mpirift.harmonics import Mode
from mpirift.waveforms.frequency_domain import FrequencyDomainModel
from mpirift.waveforms.interface import Model, Validity
from mpirift.waveforms.phenom import phenom_d, phenom_xhm

MODELS: dict[str, Model] = {model.name: model for model in (
    FrequencyDomainModel("IMRPhenomD", ((2, 2),), phenom_d, 0.2, any_order=True, validity=Validity((1 / 18, 1))),
    FrequencyDomainModel("IMRPhenomXAS", ((2, 2),), phenom_xhm, 0.3),
    FrequencyDomainModel("IMRPhenomXHM", ((2, 2), (2, 1), (3, 3), (3, 2), (4, 4)), phenom_xhm, 0.3),
)}


def load_model(name: str, modes: tuple[Mode, ...] | None = None, folder: Path = Path(".")) -> Model:
    """Return the model called `name`, with `modes` or all that it has. A relative file starts at `folder`."""
    model = _built_in(name.strip())
    if modes is None:
        return model
    if unknown := [mode for mode in modes if mode not in model.modes]:
        raise InputError(f"{model.name} has no mode {_listed(unknown)}; it has {_listed(model.modes)}")
    if (2, 2) not in modes:
        raise InputError("the modes must include 22, which sets the origin of time and phase")
    return replace(model, modes=tuple(dict.fromkeys(((2, 2), *modes))))


def guide_model(model: Model) -> Model:
    """Return `model` if it is cheap, or else the cheap model nearest to it, with which to find the peak."""
    if not model.costly:
        return model
    guide = MODELS["IMRPhenomXHM"]
    return replace(guide, modes=tuple(mode for mode in model.modes if mode in guide.modes))


def _built_in(name: str) -> Model:
    by_folded_name = {known.lower(): model for known, model in MODELS.items()}
    if name.lower() in by_folded_name:
        return by_folded_name[name.lower()]
    nearest = get_close_matches(name.lower(), by_folded_name, n=1)
    hint = f"did you mean {by_folded_name[nearest[0]].name}? " if nearest else ""
    raise InputError(f"unknown model {name!r}; {hint}The built-in models are {', '.join(MODELS)}")


def _listed(modes: list[Mode] | tuple[Mode, ...]) -> str:
    return ", ".join(f"{ell}{m}" for ell, m in modes)
