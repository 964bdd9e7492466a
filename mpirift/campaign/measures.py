"""The figures by which the tables of campaigns and countdowns describe one posterior."""

from mpirift.io.result import Result
from mpirift.parameters.intervals import HEADLINE, Interval, shown_names, unwrapped
from mpirift.parameters.prior import Prior
from mpirift.parameters.sky_regions import REGIONS

_ALSO = ("mass_ratio", "redshift", "mass_1_source", "mass_2_source")
#: What follows a parameter's name in the columns of its `Interval`.
_SUFFIXES = ("_median", "_05", "_95")


def measures_of(result: Result) -> dict[str, float]:
    """Return the sizes of the regions on the sky and in space, and the medians and 90% intervals."""
    prior = Prior.from_summary(result.summary["prior"])
    posterior = unwrapped(result.posterior, result.posterior, prior)
    areas = {name: result.summary.get(name) for name in REGIONS}
    measures = {name: area for name, area in areas.items() if area is not None}
    for name in (*HEADLINE, *_ALSO, *shown_names(prior)):
        measures |= zip((name + suffix for suffix in _SUFFIXES), Interval.of(posterior[name]), strict=True)
    return measures


def interval_in(measures: dict[str, float], name: str) -> Interval:
    """Return one parameter's interval among some `measures`."""
    return Interval(*(measures[name + suffix] for suffix in _SUFFIXES))
