"""How a source's signal can change within its error bars. Integrating those changes out linearises its posterior."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from mpirift.data.simulate import simulation_reach
from mpirift.data.spectrum import Spectrum
from mpirift.errors import WaveformError
from mpirift.lisa.signal import barycentre_time
from mpirift.numerics.arrays import Complex, Real
from mpirift.parameters.parameter import SOURCE_PARAMETERS, Source
from mpirift.waveforms.interface import Model

#: Steps are this many standard deviations long, and the changes that they make count this many times.
_STEP, _GAIN = 0.3, 8.0
#: The first steps, which only measure the Fisher matrix, are this share of each parameter's scale.
_FIRST_STEP = 1e-5


@dataclass(frozen=True, eq=False)
class Variations:
    """A source with its `lisa_time`, and steps (axis n) in its parameters (axis p) along its principal axes."""

    model: Model
    source: Source
    step_np: Real

    @classmethod
    def of(cls, model: Model, source: Source, spectrum: Spectrum) -> Variations:
        """Find the steps from the Fisher matrix in a spectrum."""
        self = cls(model, source, np.zeros((0, 0)))
        scale_p = np.array(list(self._scales.values()))
        root_cf = np.sqrt(spectrum.weight_cf) / (_GAIN * _FIRST_STEP)
        changes = replace(self, step_np=np.diag(_FIRST_STEP * scale_p))(spectrum)
        change_px = np.array([(spectrum.filled(change_cf) * root_cf).ravel().view(float) for change_cf in changes])
        precision_n, axis_pn = np.linalg.eigh(change_px @ change_px.T)
        return replace(self, step_np=(_STEP * axis_pn / np.sqrt(1 + abs(precision_n))).T[::-1] * scale_p)

    @property
    def _scales(self) -> dict[str, float]:
        """The parameters, each with the change over which the signal is about linear if nothing else limits it."""
        names = [name for name in (*SOURCE_PARAMETERS, *self.model.extra_names) if name != "reference_frequency"]
        scales = dict.fromkeys(names, 0.3) | {
            name: np.ptp(self.model.parameters[name].limits) / 8 for name in names[len(SOURCE_PARAMETERS) :]
        }
        scales |= {name: 0.3 * self.source[name] for name in ("mass_1", "mass_2", "luminosity_distance")}
        del scales["coalescence_time"]
        return scales | {"lisa_time": 100 * self.model.binary(self.source).time_scale}

    def __call__(self, spectrum: Spectrum) -> Iterator[Complex]:
        """Yield the change of the signal for each step. Beside a limit of the model it is taken on one side."""
        for step_p in self.step_np:
            ends = {side: end for side in (1, -1) if (end := self._signal(spectrum, side * step_p)) is not None}
            if len(ends) < 2 and (middle := self._signal(spectrum, 0 * step_p)) is not None:
                ends[0] = middle
            high, low = max(ends, default=0), min(ends, default=0)
            yield (ends[high] - ends[low]) * (_GAIN / (high - low)) if high > low else 0 * spectrum.strain_cf

    def _signal(self, spectrum: Spectrum, step_p: Real) -> Complex | None:
        observation, model = spectrum.observation, self.model
        source = {
            **self.source,
            **{name: self.source[name] + step for name, step in zip(self._scales, step_p.tolist())},
        }
        source["coalescence_time"] = barycentre_time(observation.instrument, source)
        with suppress(ValueError, WaveformError):
            if not model.violation(binary := model.binary(source)):
                reach = simulation_reach(observation.f_min, source["lisa_time"] - observation.start_time)
                return spectrum.signal(model.generate(binary, reach), model.modes, source)(spectrum.f)
        return None
