"""The built-in models, and the choice of one by name."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from math import tau
from pathlib import Path
from typing import Any, NamedTuple

from mpirift.errors import InputError
from mpirift.numerics.arrays import Range
from mpirift.parameters.parameter import GROUPS, PRECESSION, Parameter, intrinsic_parameters
from mpirift.spelling import lookup, suggestion
from mpirift.waveforms import lal_models, seobnr
from mpirift.waveforms.frequency_domain import FrequencyDomainModel, RawModes
from mpirift.waveforms.harmonics import Mode, distinct_modes
from mpirift.waveforms.interface import Model, split_file, write_modes
from mpirift.waveforms.lal_models import TimeDomainModes, require_data_file
from mpirift.waveforms.phenom_tphm import PhenomTPHM
from mpirift.waveforms.phenom_xphm import PhenomXPHM, co_precessing_modes
from mpirift.waveforms.time_domain import RawSeries, TimeDomainModel

_DOMINANT = ((2, 2),)
_FIVE = lal_models.PHENOM_THM_MODES
_SIX = ((2, 2), (2, 1), (3, 3), (3, 2), (4, 4), (4, 3))
_SEVEN = (*_SIX, (5, 5))
_NINE = ((2, 2), (2, 1), (3, 3), (3, 2), (3, 1), (4, 4), (4, 3), (4, 2), (5, 5))
_NR_HYBRID_FILE = "NRHybSur3dq8_lal_v1.0.h5"

#: Takes a model's name, and raises InputError unless the package or the file that the model needs is installed.
_Check = Callable[[str], None]


class _Row(NamedTuple):
    model: Model
    needs: _Check | None


def _in_frequency(
    name: str, modes: tuple[Mode, ...], raw_modes: RawModes, needs: _Check | None = None, **fields: Any
) -> _Row:
    """`fields` are those of `FrequencyDomainModel`. A model is costly unless they say otherwise."""
    return _Row(FrequencyDomainModel(name, modes, raw_modes, **{"costly": True, **fields}), needs)


def _in_time(
    name: str, modes: tuple[Mode, ...], raw_series: RawSeries, needs: _Check | None = None, **fields: Any
) -> _Row:
    """`fields` are those of `TimeDomainModel`."""
    return _Row(TimeDomainModel(name, modes, raw_series, costly=True, **fields), needs)


def _box(least_ratio: float, largest_spin: float) -> dict[str, Range]:
    return {"mass_ratio": (least_ratio, 1.0)} | dict.fromkeys(GROUPS["spins"], (-largest_spin, largest_spin))


def _ranges(
    widest: tuple[float, float], calibration: tuple[float, float], *own: Parameter, **usual: Range
) -> dict[str, Any]:
    """Return the fields of a model that has these least mass ratios and largest spins, and its `own` parameters."""
    return {
        "parameters": intrinsic_parameters(*own, **usual),
        "widest": _box(*widest),
        "calibration": _box(*calibration),
    }


def _precessing(least_ratio: float, calibration: tuple[float, float]) -> dict[str, Any]:
    """Return the same for a precessing model, whose default prior has every spin."""
    return {
        "parameters": intrinsic_parameters(*PRECESSION, **dict.fromkeys(GROUPS["spins"], (-1.0, 1.0))),
        "widest": {"mass_ratio": (least_ratio, 1.0)},
        "calibration": _box(*calibration),
    }


_PHENOM_D = _ranges((1 / 100, 1.0), (1 / 18, 0.98), mass_ratio=(1 / 18, 1.0))
_PHENOM_X = _ranges((1 / 1000, 1.0), (1 / 20, 0.99))
_SEOBNR_V4, _SEOBNR_V5 = (1 / 10, 0.98), (1 / 20, 0.99)


def _data_file(name: str) -> _Check:
    return partial(require_data_file, name=name)


#: To build in a model, add a row here, and one to the table in docs/models.md.
_BUILT_IN = (
    _in_frequency(
        "IMRPhenomD", _DOMINANT, lal_models.phenom_d, cutoff=0.2, costly=False, native=True, any_order=True, **_PHENOM_D
    ),
    _in_frequency("IMRPhenomXAS", _DOMINANT, lal_models.phenom_xhm, cutoff=0.3, costly=False, native=True, **_PHENOM_X),
    _in_frequency("IMRPhenomXHM", _SIX[:5], lal_models.phenom_xhm, cutoff=0.3, costly=False, native=True, **_PHENOM_X),
    _Row(
        PhenomXPHM(
            "IMRPhenomXPHM", _SIX[:5], co_precessing_modes, 0.3, native=True, **_precessing(1 / 1000, (1 / 20, 0.99))
        ),
        None,
    ),
    _in_frequency("IMRPhenomHM", _SIX, lal_models.phenom_hm, cutoff=0.45, **_PHENOM_D),
    _in_frequency(
        "SEOBNRv4HM_ROM",
        _FIVE,
        lal_models.seobnr_v4hm_rom,
        cutoff=0.45,
        needs=_data_file("SEOBNRv4HMROM_v1.0.hdf5"),
        **_ranges((1 / 50, 1.0), _SEOBNR_V4),
    ),
    _in_frequency(
        "SEOBNRv5HM_ROM",
        _SEVEN,
        lal_models.seobnr_v5hm_rom,
        cutoff=0.45,
        needs=_data_file("SEOBNRv5HMROM_v1.0.hdf5"),
        **_ranges((1 / 100, 0.998), _SEOBNR_V5),
    ),
    _in_time(
        "IMRPhenomTHM",
        _FIVE,
        TimeDomainModes("IMRPhenomTHM"),
        any_step=True,
        longest_step=lal_models.phenom_thm_longest_step,
        **_ranges((1 / 200, 1.0), (1 / 20, 0.99)),
    ),
    _Row(
        PhenomTPHM(
            "IMRPhenomTPHM",
            _FIVE,
            TimeDomainModes("IMRPhenomTHM"),
            any_step=True,
            longest_step=lal_models.phenom_thm_longest_step,
            costly=True,
            **_precessing(1 / 200, (1 / 20, 0.99)),
        ),
        None,
    ),
    _in_time("SEOBNRv4HM_PA", _FIVE, TimeDomainModes("SEOBNRv4HM_PA"), **_ranges((1 / 100, 1.0), _SEOBNR_V4)),
    _in_time(
        "NRHybSur3dq8",
        _NINE,
        TimeDomainModes("NRHybSur3dq8", _NR_HYBRID_FILE),
        any_step=True,
        parameters=intrinsic_parameters(**_box(1 / 8, 0.8)),
        widest=_box(1 / 9, 0.9),
        calibration=_box(1 / 8, 0.8),
        needs=_data_file(_NR_HYBRID_FILE),
    ),
    _in_time(
        "SEOBNRv5HM",
        _SEVEN,
        seobnr.seobnr_v5hm,
        any_step=True,
        needs=seobnr.require_pyseobnr,
        **_ranges((1 / 100, 1.0), _SEOBNR_V5),
    ),
    _in_time(
        "SEOBNRv5PHM", _SIX, seobnr.seobnr_v5phm, needs=seobnr.require_pyseobnr, **_precessing(1 / 100, _SEOBNR_V5)
    ),
    _in_time(
        "SEOBNRv5EHM",
        _SIX,
        seobnr.seobnr_v5ehm,
        eccentric=True,
        needs=seobnr.require_pyseobnr,
        **_ranges(
            (1 / 100, 1.0),
            _SEOBNR_V5,
            Parameter("eccentricity", (0, 0.2), step=0.008),
            Parameter("anomaly", (0, tau), periodic=True, step=0.25),
        ),
    ),
)
MODELS = {row.model.name: row.model for row in _BUILT_IN}


def load_model(name: str, modes: tuple[Mode, ...] | None = None, folder: Path = Path(".")) -> Model:
    """Return a built-in model, a plug-in or a simulation, with `modes` or its default ones.

    A relative file starts at `folder`.
    """
    model, default = _find(name.strip(), folder)
    if unknown := [mode for mode in modes or () if mode not in model.modes]:
        raise InputError(f"{model.name} has no mode {write_modes(unknown)}; it has {write_modes(model.modes)}")
    if modes and (2, 2) not in modes:
        raise InputError("the modes must include 22, which sets the origin of time and phase")
    return model.with_modes(modes or default)


def guide_model(model: Model) -> Model:
    """Return `model` if it is cheap, or else a cheap proxy with the same modes, with which to find the peak."""
    return _stand_in("IMRPhenomXPHM" if model.is_precessing else "IMRPhenomXHM", model) if model.costly else model


def aligned_guide(model: Model) -> Model:
    """Return the same, but without precession."""
    return _stand_in("IMRPhenomXHM", model) if model.is_precessing else guide_model(model)


def _stand_in(name: str, model: Model) -> Model:
    return replace(
        MODELS[name], modes=tuple(mode for mode in distinct_modes(model.modes) if mode in MODELS[name].modes)
    )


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
    return model, model.modes


def _built_in(name: str) -> Model:
    for model, needs in _BUILT_IN:
        if lookup(name, [model.name]):
            if needs is not None:
                needs(model.name)
            return model
    raise InputError(
        f"unknown model {name!r}{suggestion(name, MODELS) or '.'} Give one of {', '.join(MODELS)}, a plug-in as "
        "FILE.py or package.module:function, or a numerical-relativity waveform as FILE.h5"
    )
