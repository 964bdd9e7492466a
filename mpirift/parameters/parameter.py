"""Every parameter, declared once. Settings, priors, grids, result files, campaigns and figures loop over these.

Masses are redshifted, in solar masses; distances are in Mpc, angles in radians and times in seconds of mission time.
A waveform model declares its own parameters, such as an eccentricity, with the same class.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from enum import Enum
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mpirift.numerics.arrays import Range, Real
from mpirift.parameters.cosmology import PLANCK15

#: A probability density, up to a constant factor.
Density = Callable[[Real], Real]
#: One source: a value for each of `SOURCE_PARAMETERS`, and for the model's own parameters.
Source = Mapping[str, float]

#: How closely a value must match one that a model holds fixed.
FIXED_TOLERANCE = 1e-3


class Role(Enum):
    """How an analysis treats a parameter. The prior is a product over all but the derived ones."""

    INTRINSIC = "a coordinate of the grid, on which the waveform depends"
    SKY = "a coordinate of the grid, which changes only LISA's response"
    EXTRINSIC = "integrated out at each grid point"
    DERIVED = "a function of the others"


class Substitution(NamedTuple):
    """A function of a parameter that stands for it on the grid, because the posterior is simpler in it."""

    name: str
    forward: Callable[[Any], Any]
    inverse: Callable[[Any], Any]
    #: |d parameter / d coordinate|, as a function of the parameter.
    jacobian: Density


@dataclass(frozen=True)
class Parameter:
    """A named quantity. Only `name` and `limits` are needed for a model's own parameter."""

    name: str
    #: The values that it can take. A model or a prior narrows them, and equal ends hold it fixed.
    limits: Range = (-np.inf, np.inf)
    #: Whether `limits` span one period.
    periodic: bool = False
    role: Role = Role.INTRINSIC
    #: For figures, in matplotlib's mathtext.
    symbol: str = ""
    unit: str = ""
    #: Where it is a key of the settings: "source" ([injection] and [truth]), "start" and "prior".
    keys: tuple[str, ...] = ()
    #: The values that the settings accept, if these are not `limits`, and a reminder of what is meant.
    accepted: Range | None = None
    hint: str = ""
    #: The word of [prior] fixed that holds it at the start's value.
    group: str = ""
    #: Its prior density, and the key of [prior] that chooses another among `SHAPES`.
    density: Density = np.ones_like
    shape_key: str = ""

    # The rest describes an intrinsic parameter as a coordinate of the grid.
    substitution: Substitution | None = None
    #: The range of a model that states none.
    usual_range: Range | None = None
    #: The longest step that an optimiser takes; by default a quarter of the range.
    scale: float | None = None
    #: The step of a numerical derivative; by default it follows from the post-Newtonian order, if that is known.
    step: float | None = None
    pn_order: float | None = None
    #: Coordinates are ordered from the worst measured, of low precision, to the best.
    precision: int = 0
    #: As in `Coordinate`.
    odd: bool = False

    @property
    def is_fixed(self) -> bool:
        """Whether it can take only one value."""
        return self.limits[0] == self.limits[1]

    @property
    def coordinate_name(self) -> str:
        """The name of what stands for it on the grid."""
        return self.name if self.substitution is None else self.substitution.name

    def within(self, limits: Range) -> Parameter:
        """Return the same parameter with other limits. A part of a period is not periodic."""
        if self.periodic and np.allclose(limits, self.limits, atol=1e-3):
            return self
        return replace(self, limits=(float(limits[0]), float(limits[1])), periodic=False)

    def allows(self, value: float) -> bool:
        """Return whether a value lies within the limits, but for rounding."""
        low, high = self.limits
        slack = FIXED_TOLERANCE * max(abs(low), 1) if self.is_fixed else 1e-9 * min(abs(value), high - low)
        return self.periodic or low - slack <= value <= high + slack

    def wrapped(self, value: Any) -> Any:
        """Return the value or values, moved by whole periods to within the limits if the parameter is periodic."""
        low, high = self.limits
        return low + (value - low) % (high - low) if self.periodic else value


def _mass_ratio_density(mass_ratio: Real) -> Real:
    """Uniform component masses have dm1 dm2 = Mc (1 + q)^(2/5) q^(-6/5) dMc dq."""
    return (1 + mass_ratio) ** 0.4 / mass_ratio**1.2


def _mass_difference(mass_ratio: Any) -> Any:
    """Return (m1 - m2) / (m1 + m2). This function is its own inverse."""
    return (1 - mass_ratio) / (1 + mass_ratio)


def _mass_difference_jacobian(mass_ratio: Real) -> Real:
    return (1 + mass_ratio) ** 2 / 2


def _projected_spin_density(spin_z: Real) -> Real:
    """The z component of an isotropic spin of uniform magnitude. Capping the cusp at zero loses a millionth of it."""
    return -np.log(np.maximum(abs(spin_z), 1e-6))


#: The keys of [prior] that choose a density, and the choices. The first is the default. `cosmology` also takes other
#: names, and puts its own density in place of that of `comoving_volume`.
SHAPES: dict[str, dict[str, Density]] = {
    "distance": {"uniform": np.ones_like, "volume": np.square, "comoving_volume": PLANCK15.comoving_volume_density},
    "spins": {"uniform": np.ones_like, "isotropic": _projected_spin_density},
    "sky": {"isotropic": np.cos, "uniform_latitude": np.ones_like},
    "cosmology": {PLANCK15.name: PLANCK15.comoving_volume_density},
}

_derived = partial(Parameter, role=Role.DERIVED)
_mass = partial(_derived, limits=(0, np.inf), unit="Msun", accepted=(1e2, 1e10), hint="solar masses")
_time = partial(_derived, unit="s")
_angle = partial(_derived, limits=(0, math.tau), periodic=True, unit="rad", accepted=(-12.6, 12.6), hint="radians")
_latitude = partial(_angle, limits=(-math.pi / 2, math.pi / 2), periodic=False, accepted=(-1.5708, 1.5708))
_spin = partial(
    Parameter,
    limits=(-1, 1),
    keys=("source", "start", "prior"),
    group="spins",
    shape_key="spins",
    usual_range=(-0.99, 0.99),
    scale=0.5,
    pn_order=1.5,
)
_PLACED, _INJECTED, _PRIOR = ("source", "start", "prior"), ("source", "prior"), ("prior",)

#: In the order of the columns of posterior.dat, where a model's own parameters follow `coalescence_time`.
PARAMETERS = {
    parameter.name: parameter
    for parameter in (
        _mass("mass_1", symbol="m_1", keys=_PLACED, group="masses"),
        _mass("mass_2", symbol="m_2", keys=_PLACED, group="masses"),
        _spin("spin_1z", symbol=r"\chi_{1z}", precision=1),
        _spin("spin_2z", symbol=r"\chi_{2z}", precision=-2),
        Parameter(
            "luminosity_distance",
            (0, np.inf),
            role=Role.EXTRINSIC,
            symbol="D_L",
            unit="Mpc",
            keys=_INJECTED,
            accepted=(1, 1e7),
            hint="Mpc",
            shape_key="distance",
        ),
        _angle(
            "iota",
            limits=(0, math.pi),
            periodic=False,
            role=Role.EXTRINSIC,
            symbol=r"\iota",
            keys=_INJECTED,
            accepted=(0, 3.1416),
            density=np.sin,
        ),
        _angle("phase", role=Role.EXTRINSIC, symbol=r"\phi", keys=_INJECTED),
        _angle("psi", limits=(0, math.pi), role=Role.EXTRINSIC, symbol=r"\psi", keys=_INJECTED),
        _angle("ecliptic_longitude", role=Role.SKY, symbol=r"\lambda", keys=_PLACED, group="sky"),
        _latitude("ecliptic_latitude", role=Role.SKY, symbol=r"\beta", keys=_PLACED, group="sky", shape_key="sky"),
        _time("coalescence_time", symbol="t_c", keys=_PLACED),
        _time("lisa_time", role=Role.EXTRINSIC, symbol=r"t_\mathrm{LISA}", keys=("start", "prior")),
        _angle("lisa_longitude"),
        _latitude("lisa_latitude"),
        _angle("lisa_psi", limits=(0, math.pi)),
        _mass(
            "chirp_mass",
            role=Role.INTRINSIC,
            symbol=r"\mathcal{M}_c",
            keys=_PRIOR,
            group="masses",
            density=np.abs,
            substitution=Substitution("ln_chirp_mass", np.log, np.exp, np.abs),
            scale=0.2,
            pn_order=0,
            precision=2,
        ),
        Parameter(
            "mass_ratio",
            (0, 1),
            symbol="q",
            keys=_PRIOR,
            accepted=(1e-8, 1),
            hint="(it is mass_2 / mass_1)",
            group="masses",
            density=_mass_ratio_density,
            substitution=Substitution("mass_difference", _mass_difference, _mass_difference, _mass_difference_jacobian),
            usual_range=(0.05, 1.0),
            scale=0.2,
            pn_order=1.5,
            precision=-1,
        ),
        _derived("symmetric_mass_ratio", (0, 0.25), symbol=r"\eta", keys=_PRIOR, accepted=(1e-8, 0.25)),
        _derived("chi_eff", (-1, 1), symbol=r"\chi_\mathrm{eff}", keys=_PRIOR),
        _derived("redshift", (0, np.inf), symbol="z", keys=_PRIOR, accepted=(3e-4, 700)),
        _mass("mass_1_source", symbol=r"m_1^\mathrm{src}", keys=_PRIOR),
        _mass("mass_2_source", symbol=r"m_2^\mathrm{src}", keys=_PRIOR),
        _mass("chirp_mass_source", symbol=r"\mathcal{M}_c^\mathrm{src}", keys=_PRIOR, density=np.abs),
        _derived("log_likelihood", symbol=r"\ln\,\mathcal{L}"),
        _angle("ra", symbol=r"\alpha", keys=_PRIOR),
        _latitude("dec", symbol=r"\delta", keys=_PRIOR, density=np.cos),
        _derived("log_prior", symbol=r"\ln\,\pi"),
    )
}

#: LALSimulation's in-plane spins, and those of the view frame, which stand for them on the grid; see `spins`.
IN_PLANE_SPINS = ("spin_1x", "spin_1y", "spin_2x", "spin_2y")
VIEW_SPINS = tuple(f"{name}_view" for name in IN_PLANE_SPINS)
_tilt = partial(_angle, limits=(0, math.pi), periodic=False, accepted=(0, 3.1416))

#: What a precessing model has as its own parameters. The frequency is the same at every point of a run.
PRECESSION = (
    *(
        Parameter(
            name,
            (-1, 1),
            symbol=rf"\chi_{{{name[5:7]}}}^\mathrm{{view}}",
            scale=0.3,
            pn_order=1.5,
            precision=0 if "1" in name else -3,
            odd=True,
        )
        for name in VIEW_SPINS
    ),
    Parameter("reference_frequency", (1e-7, 10.0), symbol=r"f_\mathrm{ref}", unit="Hz", hint="Hz"),
)
#: The further columns of a precessing source: LALSimulation's arguments, and then bilby's.
PRECESSION_COLUMNS = {
    parameter.name: parameter
    for parameter in (
        *(_derived(name, (-1, 1), symbol=rf"\chi_{{{name[5:]}}}", keys=("source", "start")) for name in IN_PLANE_SPINS),
        _angle("reference_phase", symbol=r"\phi_\mathrm{ref}", keys=("source", "start")),
        _time("reference_time", symbol=r"t_\mathrm{ref}", keys=("source", "start")),
        *(_derived(f"a_{n}", (0, 1), symbol=f"a_{n}", keys=_PRIOR) for n in (1, 2)),
        *(_tilt(f"tilt_{n}", symbol=rf"\theta_{n}") for n in (1, 2)),
        _angle("phi_12", symbol=r"\phi_{12}"),
        _angle("phi_jl", symbol=r"\phi_{JL}"),
        _tilt("theta_jn", symbol=r"\theta_{JN}"),
        _derived("chi_p", (0, 1), symbol=r"\chi_p", keys=_PRIOR),
    )
}
_DECLARED = PARAMETERS | PRECESSION_COLUMNS | {parameter.name: parameter for parameter in PRECESSION}


def keyed_in(*places: str) -> dict[str, Parameter]:
    """Return the parameters that are keys in any of these parts of the settings; see `Parameter.keys`."""
    return {name: parameter for name, parameter in PARAMETERS.items() if set(places) & set(parameter.keys)}


#: The eleven that define a source, and those of them that fix its waveform and its position.
SOURCE_PARAMETERS = tuple(keyed_in("source"))
BINARY_PARAMETERS = tuple(name for name in SOURCE_PARAMETERS if PARAMETERS[name].group in ("masses", "spins"))
SKY_PARAMETERS = tuple(name for name in SOURCE_PARAMETERS if PARAMETERS[name].role is Role.SKY)
#: The same position in the ICRS.
ICRS_PARAMETERS = ("ra", "dec")
#: The words of [prior] fixed, and the keys of [start] that each needs.
GROUPS = {
    group: tuple(name for name in SOURCE_PARAMETERS if PARAMETERS[name].group == group)
    for group in dict.fromkeys(parameter.group for parameter in PARAMETERS.values() if parameter.group)
}


def declared(name: str) -> Parameter:
    """Return a parameter's declaration, or a plain one if it is a model's own."""
    return _DECLARED.get(name) or Parameter(name)


def intrinsic_parameters(*own: Parameter, **ranges: Range) -> dict[str, Parameter]:
    """Return a model's parameters: the usual masses and spins, within any `ranges`, and then its `own`."""
    usual = {
        name: parameter.within(ranges.get(name) or parameter.usual_range or parameter.limits)
        for name, parameter in sorted(PARAMETERS.items())
        if parameter.role is Role.INTRINSIC
    }
    if unknown := ranges.keys() - usual.keys():
        raise TypeError(f"{min(unknown)} is none of {', '.join(usual)}")
    return usual | {parameter.name: parameter for parameter in own}


def own_names(names: Iterable[str]) -> tuple[str, ...]:
    """Return those of `names` that a model has declared itself. The manual calls them extra parameters."""
    return tuple(name for name in names if name not in PARAMETERS and name not in PRECESSION_COLUMNS)


def precession_keys(place: str) -> list[str]:
    """Return the keys that a part of the settings has for precessing sources; see `Parameter.keys`."""
    return [name for name, parameter in PRECESSION_COLUMNS.items() if place in parameter.keys]
