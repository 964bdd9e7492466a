"""The built-in models, and the choice of one by name."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from difflib import get_close_matches
from functools import partial
from math import tau
from pathlib import Path

from mpirift.errors import InputError
from mpirift.harmonics import Mode
from mpirift.waveforms import lal_models, seobnr
from mpirift.waveforms.frequency_domain import FrequencyDomainModel
from mpirift.waveforms.interface import Model, Validity
from mpirift.waveforms.lal_models import TimeDomainModes, require_data_file
from mpirift.waveforms.names import split_file
from mpirift.waveforms.time_domain import TimeDomainModel

_DOMINANT = ((2, 2),)
_FIVE = lal_models.PHENOM_THM_MODES
_SIX = ((2, 2), (2, 1), (3, 3), (3, 2), (4, 4), (4, 3))
_NINE = ((2, 2), (2, 1), (3, 3), (3, 2), (3, 1), (4, 4), (4, 3), (4, 2), (5, 5))

_native = partial(FrequencyDomainModel, native=True)
_tabulated = partial(FrequencyDomainModel, costly=True)
_in_time = partial(TimeDomainModel, costly=True)

MODELS: dict[str, Model] = {
    model.name: model
    for model in (
        _native("IMRPhenomD", _DOMINANT, lal_models.phenom_d, 0.2, any_order=True, validity=Validity((1 / 18, 1))),
        _native("IMRPhenomXAS", _DOMINANT, lal_models.phenom_xhm, 0.3),
        _native("IMRPhenomXHM", _SIX[:5], lal_models.phenom_xhm, 0.3),
        _tabulated("IMRPhenomHM", _SIX, lal_models.phenom_hm, 0.45, validity=Validity((1 / 18, 1))),
        _tabulated("SEOBNRv4HM_ROM", _FIVE, lal_models.seobnr_v4hm_rom, 0.45),
        _tabulated("SEOBNRv5HM_ROM", (*_SIX, (5, 5)), lal_models.seobnr_v5hm_rom, 0.45),
        _in_time(
            "IMRPhenomTHM",
            _FIVE,
            TimeDomainModes("IMRPhenomTHM"),
            any_step=True,
            longest_step=lal_models.phenom_thm_longest_step,
        ),
        _in_time("SEOBNRv4HM_PA", _FIVE, TimeDomainModes("SEOBNRv4HM_PA")),
        _in_time(
            "NRHybSur3dq8",
            _NINE,
            TimeDomainModes("NRHybSur3dq8", f_lowest=2.2e-4),
            any_step=True,
            validity=Validity((1 / 8, 1), (-0.8, 0.8), (-0.8, 0.8)),
        ),
        _in_time("SEOBNRv5HM", (*_SIX, (5, 5)), seobnr.seobnr_v5hm, any_step=True),
        _in_time(
            "SEOBNRv5EHM",
            _SIX,
            seobnr.seobnr_v5ehm,
            eccentric=True,
            validity=Validity(
                extra={"eccentricity": (0, 0.2), "anomaly": (0, tau)},
                periodic=("anomaly",),
                steps={"eccentricity": 0.008, "anomaly": 0.25},
            ),
        ),
    )
}

#: Checks that raise InputError unless what the named model needs is installed.
_REQUIREMENTS: dict[str, Callable[[str], None]] = {
    "SEOBNRv4HM_ROM": partial(require_data_file, name="SEOBNRv4HMROM_v1.0.hdf5"),
    "SEOBNRv5HM_ROM": partial(require_data_file, name="SEOBNRv5HMROM_v1.0.hdf5"),
    "NRHybSur3dq8": partial(require_data_file, name="NRHybSur3dq8_lal_v1.0.h5"),
    "SEOBNRv5HM": seobnr.require_pyseobnr,
    "SEOBNRv5EHM": seobnr.require_pyseobnr,
}


def load_model(name: str, modes: tuple[Mode, ...] | None = None, folder: Path = Path(".")) -> Model:
    """Return a built-in model, a plug-in or a simulation, with `modes` or its default ones.

    A relative file starts at `folder`.
    """
    model, default = _find(name.strip(), folder)
    if unknown := [mode for mode in modes or () if mode not in model.modes]:
        raise InputError(f"{model.name} has no mode {_listed(unknown)}; it has {_listed(model.modes)}")
    if modes and (2, 2) not in modes:
        raise InputError("the modes must include 22, which sets the origin of time and phase")
    chosen = tuple(dict.fromkeys(((2, 2), *(modes or default))))
    return replace(model, modes=chosen, unused_modes=tuple(mode for mode in model.modes if mode not in chosen))


def guide_model(model: Model) -> Model:
    """Return `model` if it is cheap, or else the cheap model nearest to it, with which to find the peak."""
    if not model.costly:
        return model
    guide = MODELS["IMRPhenomXHM"]
    return replace(guide, modes=tuple(mode for mode in model.modes if mode in guide.modes))


def _find(name: str, folder: Path) -> tuple[Model, Sequence[Mode]]:
    """Return the model with all its modes, and those that it uses by default."""
    file = split_file(name, folder)
    if file is not None and file[0].suffix.lower() != ".py":
        from mpirift.waveforms.nr_file import load_simulation

        simulation = load_simulation(file[0])
        return simulation, [mode for mode in simulation.modes if mode in _NINE]
    if file is not None or ":" in name:
        from mpirift.waveforms.plugin import load_plugin

        module, _, function = (part.strip() for part in name.rpartition(":"))
        model = load_plugin(file[0], file[1], folder) if file else load_plugin(module, function, folder)
    else:
        model = _built_in(name)
        if model.name in _REQUIREMENTS:
            _REQUIREMENTS[model.name](model.name)
    return model, model.modes


def _built_in(name: str) -> Model:
    by_folded_name = {known.lower(): model for known, model in MODELS.items()}
    if name.lower() in by_folded_name:
        return by_folded_name[name.lower()]
    nearest = get_close_matches(name.lower(), by_folded_name, n=1)
    hint = f" (did you mean {by_folded_name[nearest[0]].name}?)" if nearest else ""
    raise InputError(
        f"unknown model {name!r}{hint}. Give one of {', '.join(MODELS)}, a plug-in as FILE.py or "
        "package.module:function, or a numerical-relativity waveform as FILE.h5"
    )


def _listed(modes: Sequence[Mode]) -> str:
    return ", ".join(f"{ell}{m}" for ell, m in modes)
