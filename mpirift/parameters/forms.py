"""The other forms in which a source may be given.

These are its masses in its own frame, its redshift, its place in the ICRS, and the three forms of tilted spins.
"""

from collections.abc import Collection, Iterable

from mpirift.parameters.parameter import GROUPS, ICRS_PARAMETERS, IN_PLANE_SPINS, SKY_PARAMETERS, VIEW_SPINS, Source

SOURCE_FRAME_MASSES = tuple(f"{name}_source" for name in GROUPS["masses"])
#: Each of the eleven parameters that another may stand for, and that other.
OTHER_FORMS = {
    **dict(zip(GROUPS["masses"], SOURCE_FRAME_MASSES, strict=True)),
    "luminosity_distance": "redshift",
    **dict(zip(SKY_PARAMETERS, ICRS_PARAMETERS, strict=True)),
    "coalescence_time": "lisa_time",
}
#: What a population model does not predict. An injection that lacks any of them has it drawn.
DRAWABLE = ("iota", "phase", "psi", *SKY_PARAMETERS, "coalescence_time")
#: These are about the limits of `luminosity_distance`.
REDSHIFTS = (2.3e-4, 700.0)

#: bilby's form of the spins. It also sets the aligned parts and the inclination.
SPIN_ANGLES = ("a_1", "a_2", "tilt_1", "tilt_2", "phi_12", "phi_jl", "theta_jn")
#: The forms of tilted spins. Of a source that has several, as a posterior sample does, the first counts.
SPIN_FORMS = (IN_PLANE_SPINS, VIEW_SPINS, SPIN_ANGLES)
#: What stands for each of these parameters in a precessing source.
PRECESSING_FORMS = {
    "phase": "reference_phase",
    "coalescence_time": "reference_time",
    "spin_1z": "tilt_1",
    "spin_2z": "tilt_2",
    "iota": "theta_jn",
}
#: All that only a precessing source is given by.
PRECESSING_NAMES = (
    *IN_PLANE_SPINS,
    "reference_phase",
    "reference_time",
    "reference_frequency",
    *SPIN_ANGLES,
    *VIEW_SPINS,
)
_TIMES, _PHASES = ("coalescence_time", "lisa_time", "reference_time"), ("phase", "reference_phase")


def lacking(wanted: Iterable[str], given: Iterable[str]) -> list[str]:
    """Return those of the `wanted` parameters that are `given` in no form."""
    given = set(given)
    return [name for name in wanted if given.isdisjoint({name, OTHER_FORMS.get(name), PRECESSING_FORMS.get(name)})]


def spin_form(names: Collection[str]) -> tuple[str, ...]:
    """Return the first of the `SPIN_FORMS` that has any of the `names`, or no names."""
    return next((form for form in SPIN_FORMS if any(name in names for name in form)), ())


def signs_of_precession(values: Source) -> list[str]:
    """Return the names among `values` that mean nothing to an aligned model. An in-plane spin of zero does."""
    zeros = [name for name in (*IN_PLANE_SPINS, *VIEW_SPINS) if values.get(name) == 0]
    return [name for name in PRECESSING_NAMES if name in values and name not in zeros]


def overridable(values: Source, overrides: Source) -> dict[str, float]:
    """Return a precessing source's `values` with the spins in one form, and without what would hide the `overrides`.

    Raise ValueError if those change spins that the values have only in another form.
    """
    own = spin_form(values)
    form = spin_form(overrides) or own
    if own and values.keys().isdisjoint(form):
        changed = next(name for name in form if name in overrides)
        raise ValueError(f"its spins are given by {', '.join(own)}, so {changed} cannot change them")
    hidden = {name for other in SPIN_FORMS if other is not form for name in other}
    hidden |= {name for rivals in (_TIMES, _PHASES) if not overrides.keys().isdisjoint(rivals) for name in rivals}
    if form is SPIN_ANGLES:
        for name, other in PRECESSING_FORMS.items():
            if other in SPIN_ANGLES and other in (*values, *overrides):
                if name in overrides:
                    raise ValueError(f"its {name} follows from {other}, so change that")
                hidden.add(name)
    return {name: value for name, value in values.items() if name not in hidden}


def either_form(name: str) -> str:
    """Return a parameter's names, for a message."""
    return f"{name} or {OTHER_FORMS[name]}" if name in OTHER_FORMS else name
