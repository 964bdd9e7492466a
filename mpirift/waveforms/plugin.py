"""The user's own model: a function marked with `frequency_domain` or `time_domain`. See docs/models.md."""

import hashlib
import importlib
import inspect
import re
import sys
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from mpirift.errors import InputError, WaveformError
from mpirift.numerics.arrays import Complex, Range, Real
from mpirift.parameters.binary import Binary
from mpirift.parameters.parameter import (
    GROUPS,
    PARAMETERS,
    PRECESSION,
    PRECESSION_COLUMNS,
    SHAPES,
    Parameter,
    declared,
    intrinsic_parameters,
)
from mpirift.waveforms.chirp import Chirp
from mpirift.waveforms.frequency_domain import FrequencyDomainModel
from mpirift.waveforms.harmonics import Mode
from mpirift.waveforms.inertial_modes import co_precessing_series, whole_multipoles
from mpirift.waveforms.interface import Model
from mpirift.waveforms.mirror import asymmetry_in_time, mirror_asymmetry, require_symmetry, warn_of_asymmetry
from mpirift.waveforms.mode_series import InterpolatedModes, ModeSeries, SampledModes
from mpirift.waveforms.time_domain import TimeDomainModel, precessing_start

_MARK = "mpirift_model"
#: No remnant's (2,2) mode rings at a higher frequency, times the total mass.
_RINGDOWN = 0.15
#: Keys of the settings that are no parameters, and stand beside them. A test compares them with the sections.
_OTHER_KEYS = {"model", "modes", "catalogue", "row", "run", "injection", "time_window", "fixed", *SHAPES}
_TAKEN = {*PARAMETERS, *PRECESSION_COLUMNS, *(parameter.name for parameter in PRECESSION), *_OTHER_KEYS}
#: The usual names of spins in the orbital plane: spin_1x, S2y, chi_p, tilt_1, phi_12 and the like.
_IN_PLANE_SPIN = re.compile(
    r"(spin|chi|s)_?[12]?_?(x|y|perp|in_plane)_?[12]?|chi_?[12]?_?p|(cos_)?tilt_?[12]|phi_?(12|jl)", re.IGNORECASE
)


def frequency_domain[Function: Callable](
    *, modes: Iterable[Mode] = ((2, 2),), cutoff: float = 0.3, costly: bool = True, **keywords: Any
) -> Callable[[Function], Function]:
    """Mark `function(binary, f)`, which returns {(l, m): spectrum of h_{l,-m} at 1 Mpc}, for ascending f in Hz.

    The spectra end at `cutoff` / (total mass). Other keywords declare its parameters.
    """
    if keywords.get("precessing"):
        raise ValueError("a precessing model must be given in time, where its modes show the orbital plane")
    if not cutoff > _RINGDOWN:
        raise ValueError(f"the cutoff, a frequency times the total mass, must lie above the ringdown at {_RINGDOWN}")
    return _marker(
        lambda plugin, **common: FrequencyDomainModel(raw_modes=plugin.spectra, cutoff=cutoff, costly=costly, **common),
        modes,
        keywords,
    )


def time_domain[Function: Callable](
    *,
    modes: Iterable[Mode] = ((2, 2),),
    any_step: bool = False,
    eccentric: bool = False,
    precessing: bool = False,
    **keywords: Any,
) -> Callable[[Function], Function]:
    """Mark `function(binary, step, f_start)`, which returns times (s) and {(l, m): h_lm at 1 Mpc}.

    The (2,2) mode must start at `f_start` (Hz) or below. Other keywords declare its parameters. With `precessing`,
    the `modes` are those of the co-precessing frame, and the function returns every m of each l in the fixed frame.
    """
    if precessing and (any_step or eccentric):
        raise ValueError("a precessing model can be neither any_step nor eccentric; it may return uneven times")
    return _marker(
        lambda plugin, **common: TimeDomainModel(
            raw_series=replace(plugin, is_precessing=precessing).series,
            any_step=any_step,
            eccentric=eccentric,
            costly=True,
            **common,
        ),
        modes,
        keywords | {"precessing": precessing},
    )


def _marker[Function: Callable](
    build: Callable[..., Model], modes: Iterable[Mode], keywords: Mapping[str, Any]
) -> Callable[[Function], Function]:
    listed = tuple((int(ell), int(m)) for ell, m in modes)
    if (2, 2) not in listed or not all(ell >= 2 and 0 < m <= ell for ell, m in listed):
        raise ValueError(f"modes must be pairs (l, m) with l >= 2 and 0 < m <= l, (2, 2) among them; got {listed}")
    parameters = _declared(**keywords)

    def mark(function: Function) -> Function:
        setattr(function, _MARK, partial(build, modes=tuple(dict.fromkeys(((2, 2), *listed))), parameters=parameters))
        return function

    return mark


def _declared(
    extra: Mapping[str, Range] | None = None,
    periodic: str | Sequence[str] = (),
    steps: Mapping[str, float] | None = None,
    precessing: bool = False,
    **ranges: Range,
) -> dict[str, Parameter]:
    """Return the parameters that a decorator's keywords describe, or raise ValueError."""

    def checked(name: str, bounds: Range) -> Range:
        (low, high), (lowest, highest) = map(float, bounds), declared(name).accepted or declared(name).limits
        if not (lowest <= low <= high <= highest and np.isfinite(high - low)):
            raise ValueError(f"{name} needs a finite range (low, high) between {lowest} and {highest}, got {bounds}")
        return low, high

    extra, steps, periodic = extra or {}, steps or {}, (periodic,) if isinstance(periodic, str) else tuple(periodic)
    for name in extra:
        if _IN_PLANE_SPIN.fullmatch(name):
            raise ValueError(
                f"{name!r} is a spin in the orbital plane, and cannot name an extra parameter: mark the model with "
                "@time_domain(precessing=True), and read binary.spin_1 and binary.spin_2"
            )
        if name in _TAKEN or not re.fullmatch(r"[a-zA-Z]\w*", name, re.ASCII):
            raise ValueError(f"{name!r} cannot name an extra parameter: it must be a new name of letters, digits and _")
    if not set(periodic) <= set(extra):
        raise ValueError(f"periodic names {periodic}, but the extra parameters are {tuple(extra)}")
    if not all(name in extra and 0 < step < np.inf for name, step in steps.items()):
        raise ValueError(f"steps must give positive numbers for extra parameters, got {steps}")
    if precessing:
        ranges = dict.fromkeys(GROUPS["spins"], (-1.0, 1.0)) | ranges
    return intrinsic_parameters(
        *(PRECESSION if precessing else ()),
        *(Parameter(name, checked(name, ends), name in periodic, step=steps.get(name)) for name, ends in extra.items()),
        **{name: checked(name, ends) for name, ends in ranges.items()},
    )


@dataclass(frozen=True)
class _Plugin:
    """A marked function, which any rank can find. A file travels as its text, so an edit cannot split the ranks."""

    location: str
    text: bytes | None
    folder: str
    function: str
    is_precessing: bool = False

    def _call(self, *arguments: Any) -> Any:
        try:
            return getattr(_module(self.location, self.text, self.folder), self.function)(*arguments)
        except WaveformError:
            raise
        except Exception as error:  # the user's code may raise anything
            raise WaveformError(_described(error)) from error

    def spectra(self, binary: Binary, modes: Sequence[Mode], f: Real, f_ref: float) -> list[Complex]:
        """Call the function as a `RawModes`."""
        strains = _strains(result := self._call(binary, f.copy()), modes, f.shape)
        # Spectra that are zero say only that h_{l,m} has no positive frequencies.
        if pairs := [(ell, m) for ell, m in modes if np.any(result.get((ell, -m), 0))]:
            weight_f = f * np.sqrt(np.diff(f, prepend=f[0]))
            direct_mf, opposite_mf = _both_signs(result, pairs, f.shape)
            require_symmetry(self.function, mirror_asymmetry(pairs, direct_mf * weight_f, opposite_mf * weight_f))
        return strains

    def series(self, binary: Binary, modes: tuple[Mode, ...], step: float, duration: float) -> ModeSeries:
        """Call the function as a `RawSeries`."""
        f_start, needed = Chirp.of(binary).start_frequency(duration), list(modes)
        if self.is_precessing:
            f_start, needed = precessing_start(binary, step, duration), whole_multipoles(modes)
        result = self._call(binary, step * binary.time_scale, f_start / binary.time_scale)
        if not (isinstance(result, tuple | list) and len(result) == 2):
            raise WaveformError("the function must return the times and a dictionary of modes")
        t = np.asarray(result[0], float) / binary.time_scale
        strains = _strains(result[1], needed, t.shape)
        if not (t.ndim == 1 and t.size > 20 and np.all(np.diff(t) > 0) and np.isfinite(sum(map(np.sum, strains)))):
            raise WaveformError("the times must ascend, from the inspiral to the ringdown, and the modes be finite")
        if self.is_precessing:
            series, asymmetry = co_precessing_series(modes, t, dict(zip(needed, strains)), binary)
            warn_of_asymmetry(self.function, asymmetry)
            return series
        if pairs := [(ell, m) for ell, m in modes if (ell, -m) in result[1]]:
            require_symmetry(self.function, asymmetry_in_time(pairs, t, *_both_signs(result[1], pairs, t.shape)))
        own_step = (t[-1] - t[0]) / (t.size - 1)
        if own_step < 1.001 * step and np.max(abs(t - np.linspace(t[0], t[-1], t.size))) < 1e-5:
            return SampledModes.of(modes, own_step, strains)
        return InterpolatedModes.through(modes, t, strains)


def _strains(result: Any, modes: Sequence[Mode], shape: tuple[int, ...]) -> list[Complex]:
    if not (isinstance(result, Mapping) and all(mode in result and np.shape(result[mode]) == shape for mode in modes)):
        raise WaveformError(
            f"the function must return a dictionary with an array of shape {shape} for each of the "
            f"keys {', '.join(map(str, modes))}"
        )
    return [np.ascontiguousarray(result[mode], complex) for mode in modes]


def _both_signs(result: Any, modes: Sequence[Mode], shape: tuple[int, ...]) -> list[Complex]:
    return [np.array(_strains(result, [(ell, sign * m) for ell, m in modes], shape)) for sign in (1, -1)]


def _described(error: BaseException) -> str:
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if frame.filename != __file__ and "importlib" not in frame.filename
    ]
    return f"{type(error).__name__}: {error}" + (f" ({frames[0].filename}, line {frames[0].lineno})" if frames else "")


@cache
def _module(location: str, text: bytes | None, folder: str) -> ModuleType:
    """Import a module by name, or run the text of the file at `location`. Modules in `folder` can be imported."""
    if folder not in sys.path:
        sys.path.append(folder)
    if text is None:
        return importlib.import_module(location)
    module = ModuleType(f"mpirift_plugin_{hashlib.sha256(text).hexdigest()[:16]}")
    module.__file__, sys.modules[module.__name__] = location, module
    exec(compile(text, location, "exec"), module.__dict__)
    return module


def load_plugin(source: Path | str, function: str | None, folder: Path) -> Model:
    """Return the model of the marked `function` in a file or a module, or of its only marked function."""
    try:
        text, home = (source.read_bytes(), source.parent) if isinstance(source, Path) else (None, folder)
        place = (str(source), text, str(home.resolve()))
        module = _module(*place)
    except Exception as error:  # the user's code may raise anything
        raise InputError(f"cannot load {source}: {_described(error)}") from error
    marked = [name for name, value in vars(module).items() if _MARK in getattr(value, "__dict__", ())]
    if function is None and len(marked) == 1:
        function = marked[0]
    if function is None or function not in marked:
        cause = f"no function {function!r}" if function else "no single function"
        raise InputError(
            f"{source} has {cause} marked with @frequency_domain or @time_domain"
            + (f"; end the name with one of :{', :'.join(marked)}" if marked else "; see docs/models.md")
        )
    content = Path(inspect.getfile(module)).read_bytes() if text is None else text
    return getattr(getattr(module, function), _MARK)(
        _Plugin(*place, function), name=function, digest=hashlib.sha256(content).hexdigest()[:16]
    )
