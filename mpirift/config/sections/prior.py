"""The section [prior]."""

from dataclasses import dataclass

from mpirift.config import prior_values, values
from mpirift.config.keys import BadKey, key, parameter_keys
from mpirift.numerics.arrays import Range
from mpirift.parameters.distributions import own_density
from mpirift.parameters.parameter import GROUPS, ICRS_PARAMETERS, SHAPES, SKY_PARAMETERS, keyed_in, precession_keys
from mpirift.parameters.stand_ins import PriorConflict, refuse_rivals, subject
from mpirift.sky.sky_priors import SkyPrior


@dataclass(frozen=True)
class PriorSection:
    """[prior]. Ranges not given follow from the start and the model. Equal ends hold a parameter fixed."""

    parameters: dict[str, Range] = parameter_keys(
        (*keyed_in("prior"), *precession_keys("prior")),
        prior_values.parameter_prior,
        write=prior_values.prior_setting,
        identity=prior_values.prior_identity,
        in_folder=True,
    )
    time_window: float | None = key(values.duration)
    distance: str = key(values.choice(*SHAPES["distance"]), "uniform")
    spins: str = key(values.choice(*SHAPES["spins"]), "uniform")
    sky: str | SkyPrior = key(
        prior_values.sky_prior,
        "isotropic",
        write=prior_values.prior_setting,
        identity=prior_values.prior_identity,
        in_folder=True,
    )
    #: None is the default, so that a run's identity names only another.
    cosmology: str | None = key(prior_values.cosmology_name)
    fixed: tuple[str, ...] = key(values.choices(*GROUPS), ())

    def __post_init__(self) -> None:
        try:
            refuse_rivals(self.parameters)
        except PriorConflict as error:
            raise BadKey(error.name, error.cause) from None
        for name, ends in self.parameters.items():
            if rival := self._rival(name, own_density(ends) is not None, ends[0] == ends[1]):
                raise BadKey(name, f"and {rival} set the same part of the prior; give only one of them")

    def _rival(self, name: str, has_density: bool, is_fixed: bool) -> str:
        """Return another key that contradicts a parameter's prior, or would have no effect beside it."""
        if subject(name) == "lisa_time" and self.time_window is not None:
            return "time_window"
        if subject(name) == "luminosity_distance" and has_density and self.distance != "uniform":
            return "distance"
        if name in (*SKY_PARAMETERS, *ICRS_PARAMETERS):
            if self.region or (name in ICRS_PARAMETERS and self.sky != "isotropic" and not is_fixed):
                return "sky"
            return "fixed" * ("sky" in self.fixed)
        is_derived_mass = subject(name) == "chirp_mass" != name
        return "fixed" * ((is_derived_mass and "masses" in self.fixed) or (name == "chi_eff" and "spins" in self.fixed))

    @property
    def region(self) -> SkyPrior | None:
        """The cone or the map that `sky` gives."""
        return None if isinstance(self.sky, str) else self.sky

    @property
    def shapes(self) -> dict[str, str]:
        """The densities that are chosen by name."""
        return {name: value for name in SHAPES if isinstance(value := getattr(self, name), str)}
