"""Convert a source from any of the forms in which it may be given to the parameters that the program works with."""

from mpirift.lisa import frames
from mpirift.parameters.cosmology import PLANCK15, Cosmology
from mpirift.parameters.forms import OTHER_FORMS, PRECESSING_NAMES, SOURCE_FRAME_MASSES, overridable
from mpirift.parameters.parameter import GROUPS, ICRS_PARAMETERS, SKY_PARAMETERS, Source

_RIVALS = OTHER_FORMS | {other: name for name, other in OTHER_FORMS.items()}


def standard_form(values: Source, overrides: Source | None = None, cosmology: Cosmology = PLANCK15) -> dict[str, float]:
    """Add the redshifted masses, the distance and the ecliptic position, wherever only their other forms are given.

    An override replaces both forms of its quantity. So a new redshift moves a source that has source-frame masses
    further away and makes it heavier. The time is left as it is, since its two forms differ by LISA's orbit.
    Tilted spins are left in one form; raise ValueError if the overrides do not go with it.
    """
    overrides = overrides or {}
    if not {*values, *overrides}.isdisjoint(PRECESSING_NAMES):
        values = overridable(values, overrides)
    source = {name: value for name, value in _with_ecliptic(values).items() if _RIVALS.get(name) not in overrides}
    source |= _with_ecliptic(overrides)
    if "redshift" in source:
        source.setdefault("luminosity_distance", float(cosmology.luminosity_distance(source["redshift"])))
    for name, own in zip(GROUPS["masses"], SOURCE_FRAME_MASSES, strict=True):
        if name not in source and own in source and "luminosity_distance" in source:
            redshift = source.get("redshift") or float(cosmology.redshift(source["luminosity_distance"]))
            source[name] = source[own] * (1 + redshift)
    return source


def _with_ecliptic(values: Source) -> dict[str, float]:
    if not values.keys().isdisjoint(SKY_PARAMETERS) or not values.keys() >= set(ICRS_PARAMETERS):
        return dict(values)
    longitude, latitude, _ = frames.icrs_to_ecliptic(*(values[name] for name in ICRS_PARAMETERS))
    return {**values, **dict(zip(SKY_PARAMETERS, (float(longitude), float(latitude)), strict=True))}
