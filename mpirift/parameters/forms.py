"""The other forms in which a source may be given: its masses in its own frame, its redshift, its place in the ICRS."""

from collections.abc import Iterable

from mpirift.parameters.parameter import GROUPS, ICRS_PARAMETERS, SKY_PARAMETERS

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


def lacking(wanted: Iterable[str], given: Iterable[str]) -> list[str]:
    """Return those of the `wanted` parameters that are `given` in neither form."""
    given = set(given)
    return [name for name in wanted if name not in given and OTHER_FORMS.get(name) not in given]


def either_form(name: str) -> str:
    """Return a parameter's names, for a message."""
    return f"{name} or {OTHER_FORMS[name]}" if name in OTHER_FORMS else name
