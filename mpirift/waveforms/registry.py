"""The built-in models, and the choice of one by name."""

from dataclasses import replace

from mpirift.harmonics import Mode
from mpirift.waveforms.frequency_domain import FrequencyDomainModel
from mpirift.waveforms.interface import Model, Validity
from mpirift.waveforms.phenom import phenom_d, phenom_xhm

MODELS: dict[str, Model] = {model.name: model for model in (
    FrequencyDomainModel("IMRPhenomD", ((2, 2),), phenom_d, 0.2, any_order=True, validity=Validity((1 / 18, 1))),
    FrequencyDomainModel("IMRPhenomXAS", ((2, 2),), phenom_xhm, 0.3),
    FrequencyDomainModel("IMRPhenomXHM", ((2, 2), (2, 1), (3, 3), (3, 2), (4, 4)), phenom_xhm, 0.3),
)}


def load_model(name: str, modes: tuple[Mode, ...] | None = None) -> Model:
    """Return the model called `name`, with `modes` or all that it has."""
    return replace(MODELS[name], modes=modes or MODELS[name].modes)
