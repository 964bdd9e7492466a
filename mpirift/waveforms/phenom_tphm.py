"""IMRPhenomTPHM, in the limit of a short sampling step. Times are in total masses, from LAL's zero.

LAL's own modes err in proportion to its step, and jump as the samples move past the merger: it reads the spins at
`reference_frequency` up to a step early, starts its integration into the past a further step early, and begins the
ringdown's precession from two steps before the peak. So LAL's co-precessing modes and its integration of the spins are
used here, but each at its true time. Before the merger those modes are IMRPhenomTHM's.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import lal
import lalsimulation
import numpy as np

from mpirift.errors import WaveformError
from mpirift.numerics.arrays import Real
from mpirift.parameters.binary import Binary
from mpirift.waveforms.chirp import Chirp
from mpirift.waveforms.harmonics import Mode
from mpirift.waveforms.lal_models import MEGAPARSEC, choice_of, pick_modes, rounded_binary
from mpirift.waveforms.mode_series import ModeSeries, SampledModes
from mpirift.waveforms.moving_frame import FrameInTime, at_whole_counts, frame_through
from mpirift.waveforms.nufft import Edge
from mpirift.waveforms.time_domain import MAX_COARSE_STEP, TimeDomainModel, checked_length, fine_step

#: The binary must pass its reference frequency within these times. LAL samples all that follows finely, in up to 2 GB.
_EARLIEST_REFERENCE, _LATEST_REFERENCE = -3e6, -30.0
#: The rate of precession is at most about 2 v^5. The frame's knots lie this far apart in the integral of v^5.
_KNOT_SPACING = 0.06
#: LAL interpolates v(t), so its step is at most this share of the time from the reference frequency to the merger.
_STEP_SHARE = 1 / 6


@dataclass(frozen=True)
class PhenomTPHM(TimeDomainModel):
    """Its `raw_series`, which gives the early inspiral, must be IMRPhenomTHM's."""

    def _late(self, binary: Binary, modes: tuple[Mode, ...], duration: float) -> tuple[ModeSeries, Edge | None]:
        late_duration, join = self._split(binary, duration)
        chirp, f_ref = Chirp.of(binary), binary.reference_frequency * binary.time_scale
        if (rough := chirp.time_to_merger(f_ref)) > -_EARLIEST_REFERENCE:
            lowest = chirp.frequency(-_EARLIEST_REFERENCE) / binary.time_scale
            raise WaveformError(
                f"reference_frequency lies too long before the merger; raise it to {1.1 * lowest:.2g} Hz"
            )
        later = _Orbit.of(binary, fine_step(rough), f_ref, f_ref)
        if (reference := later.first) > _LATEST_REFERENCE:
            raise WaveformError("reference_frequency lies too near to the merger; lower it")
        # The remnant's spin is that at LAL's last sample but one, which this step holds at one time before the peak.
        step = -reference / (round(-reference / later.step) + 0.02)
        f_start = min(chirp.start_frequency(late_duration), f_ref)
        linked = _co_precessing(binary, modes, step, f_start, f_ref)[0]
        first, strains = float(linked.mode.epoch) / binary.time_scale, pick_modes(linked, modes)
        frame = _with_ringdown(_inspiral_frame(binary, later, duration), *_final_precession(binary, step, f_ref))
        return SampledModes(modes, first, first + (strains[0].size - 1) * step, step, strains, frame=frame), join


def _arguments(binary: Binary) -> tuple[float, ...]:
    return *rounded_binary(binary)[:2], *binary.spin_1, *binary.spin_2


def _sampling(binary: Binary, step: float, f_start: float, f_ref: float) -> tuple[float, ...]:
    """Return LAL's step, first and reference frequencies, and a reference phase that it ignores."""
    return step * binary.time_scale, f_start / binary.time_scale, f_ref / binary.time_scale, 0.0


def _co_precessing(binary: Binary, modes: tuple[Mode, ...], step: float, f_start: float, f_ref: float) -> Any:
    """Return LAL's list of modes, its series of alpha, cos(beta) and gamma, and a final spin."""
    return lalsimulation.SimIMRPhenomTPHM_CoprecModes(
        *_arguments(binary), MEGAPARSEC, 0.0, *_sampling(binary, step, f_start, f_ref), choice_of(modes), 0
    )


def _final_precession(binary: Binary, step: float, f_ref: float) -> tuple[Real, float]:
    """Return the ringdown's axis, which is the total angular momentum's at the reference, and its rate about that."""
    # The angles of a call that starts earlier may be NaN; see `_inspiral_frame`.
    alpha_t, cos_beta_t = (angle.data.data for angle in _co_precessing(binary, ((2, 2),), step, f_ref, f_ref)[1:3])
    sin_beta = np.sqrt(max(1 - cos_beta_t[0] ** 2, 0.0))
    axis_x = np.array([-sin_beta * np.cos(alpha_t[0]), -sin_beta * np.sin(alpha_t[0]), cos_beta_t[0]])
    return axis_x, (alpha_t[-1] - alpha_t[-2]) / step


class _Orbit(NamedTuple):
    """LAL's integration of the spins: the orbital velocity, and the z and x axes of the co-precessing frame."""

    first: float
    step: float
    velocity_t: Real
    axes: list[Any]

    @classmethod
    def of(cls, binary: Binary, step: float, f_start: float, f_ref: float) -> _Orbit:
        velocity, *vectors = lalsimulation.SimIMRPhenomTPHM_EvolveOrbit(
            *_arguments(binary), *_sampling(binary, step, f_start, f_ref), lal.CreateDict()
        )
        axes = [component.data.data for component in vectors[6:]]
        return cls(float(velocity.epoch) / binary.time_scale, step, velocity.data.data, axes)

    def knots(self, first: float, n_samples: int) -> tuple[Real, Real]:
        """Return times and quaternions that resolve the first samples, if those begin at the time `first`."""
        from scipy.spatial.transform import Rotation

        kept = at_whole_counts(np.cumsum(self.velocity_t[:n_samples] ** 5) * (self.step / _KNOT_SPACING))
        z_tx, x_tx = np.hsplit(np.column_stack([component[kept] for component in self.axes]), 2)
        matrix_txx = np.stack([x_tx, np.cross(z_tx, x_tx), z_tx], axis=2)
        return first + self.step * kept, Rotation.from_matrix(matrix_txx, assume_valid=True).as_quat()


def _inspiral_frame(binary: Binary, later: _Orbit, duration: float) -> FrameInTime:
    """Return the frame over the last `duration`, given the orbit from the reference frequency on."""
    t, quaternion_tq = later.knots(later.first, later.velocity_t.size)
    if duration <= -later.first:
        return frame_through(t, quaternion_tq)
    n_steps = int(min(MAX_COARSE_STEP, -_STEP_SHARE * later.first) / later.step)
    step = n_steps * later.step
    checked_length(binary, step, duration)
    # With a reference one step late, the integration into the past starts at the true one.
    f_late, chirp = later.velocity_t[n_steps] ** 3 / np.pi, Chirp.of(binary)
    # If the spins hardly move, round-off can carry LAL's long last step past its table of v(t), which gives NaN.
    for margin in np.linspace(1.02, 1.04, 24):
        earlier = _Orbit.of(binary, step, chirp.start_frequency(margin * duration + 2 * step), f_late)
        if np.isfinite(earlier.axes[0][0]):
            break
    else:
        raise WaveformError("LAL's integration of the spins is not finite")
    # LAL gives the starting values twice, and the first of those samples is the one at the true reference.
    n_before = int(np.flatnonzero((earlier.axes[0] == 0) & (earlier.axes[1] == 0))[-1]) - 1
    early_t, early_tq = earlier.knots(later.first - n_before * step, n_before)
    if early_t[0] > -duration:
        raise WaveformError("LAL's integration of the spins starts later than was asked for")
    return frame_through(np.concatenate((early_t, t)), np.vstack((early_tq, quaternion_tq)))


def _with_ringdown(inspiral: FrameInTime, axis_x: Real, rate: float) -> FrameInTime:
    """Continue a frame from time zero, with steady precession about an axis and with minimal rotation."""
    from scipy.spatial.transform import Rotation

    at_peak = Rotation.from_quat(inspiral(np.zeros(1))[0])
    cos_beta = at_peak.apply([0.0, 0.0, 1.0]) @ axis_x

    def frame(t: Real) -> Real:
        quaternion_tq, angle_tx = inspiral(np.minimum(t, 0.0)), rate * t[t > 0, None]
        if angle_tx.size:
            turns = Rotation.from_rotvec(angle_tx * axis_x), Rotation.from_rotvec(angle_tx * [0, 0, -cos_beta])
            quaternion_tq[t > 0] = (turns[0] * at_peak * turns[1]).as_quat()
        return quaternion_tq

    return frame
