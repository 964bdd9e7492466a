"""Find the co-precessing frame and its modes, from all the modes in a fixed frame. Times are in total masses.

The frame's z axis is the principal axis of the mass quadrupole about which that turns, and it rotates minimally about
it (Boyle, Owen and Pfeiffer, arXiv:1110.2965). For modes that are mirror symmetric about a plane, that axis is exactly
the plane's normal.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from mpirift.errors import WaveformError
from mpirift.numerics.arrays import Complex, Real
from mpirift.parameters.binary import Binary
from mpirift.waveforms.chirp import Chirp
from mpirift.waveforms.harmonics import Mode
from mpirift.waveforms.mirror import asymmetry_in_time, mirrored
from mpirift.waveforms.mode_series import InterpolatedModes
from mpirift.waveforms.moving_frame import at_whole_counts, frame_through, twisted, without_flips

#: This many samples are kept for each cycle of the (2,2) mode, and all of them from this long before the peak.
_SAMPLES_PER_CYCLE, _MERGER = 16, 500.0
#: The model's time zero must lie this near to its peak, and its orbital axis this near to z at the reference (rad).
_MAX_OFFSET, _MAX_TILT = 200.0, 0.3

_X, _Y, _Z = np.eye(3)
_RAISING = _X + 1j * _Y
#: The traceless tensors whose contraction with a direction is its harmonic (2, m), for m from 0 up, but for a factor.
_HARMONIC_MXX = np.array(
    [
        np.sqrt(2 / 3) * np.diag([-1, -1, 2]),
        -np.outer(_Z, _RAISING) - np.outer(_RAISING, _Z),
        np.outer(_RAISING, _RAISING),
    ]
)


def whole_multipoles(modes: Sequence[Mode]) -> list[Mode]:
    """Return all the modes (l, -l) to (l, l) for each l among some."""
    return [(ell, m) for ell in sorted({ell for ell, _ in modes}) for m in range(-ell, ell + 1)]


def co_precessing_series(
    modes: tuple[Mode, ...], t: Real, strains: Mapping[Mode, Complex], binary: Binary
) -> tuple[InterpolatedModes, float]:
    """Return the mirror-symmetric part of some co-precessing modes, with their frame, and their `asymmetry_in_time`.

    `strains` has their `whole_multipoles`. The two frames agree at the binary's reference frequency.
    """
    chirp, f_ref = Chirp.of(binary), binary.reference_frequency * binary.time_scale
    peak = t[np.argmax(sum(abs(strains[2, m]) ** 2 for m in range(-2, 3)))]
    if abs(peak) > _MAX_OFFSET:
        raise WaveformError(f"a precessing model's time zero must lie at the merger, not {peak:.0f} M before it")
    tau_t = np.maximum(peak - t, _MERGER)
    cycles_t = 8 / 5 * chirp.frequency(1.0) * tau_t ** (5 / 8)
    kept = at_whole_counts(np.cumsum(tau_t == _MERGER) - _SAMPLES_PER_CYCLE * cycles_t)
    t, strains = t[kept], {mode: strain_t[kept] for mode, strain_t in strains.items()}

    axis_tx = _orbital_axis(strains, t > peak)
    quaternion_tq = _minimally_rotating(axis_tx)
    phase_t = np.unwrap(np.angle(_untwisted([(2, 2)], strains, quaternion_tq)[0]))
    has_passed_t = (-np.gradient(phase_t, t) > 2 * np.pi * f_ref) & (t < peak)
    if (reference := int(np.argmax(has_passed_t))) == 0:
        raise WaveformError("the waveform must pass reference_frequency between its start and its peak")
    if not axis_tx[reference, 2] > np.cos(_MAX_TILT):
        raise WaveformError(
            "at reference_frequency the orbit must turn about +z, with h_lm as exp(-i m phi), but its axis is "
            f"{np.round(axis_tx[reference], 2)}; change the frame, or conjugate the modes"
        )
    quaternion_tq = _turned(quaternion_tq, -_turn_about_z(quaternion_tq[reference]))

    direct_mt, opposite_mt = (_untwisted([(l, sign * m) for l, m in modes], strains, quaternion_tq) for sign in (1, -1))
    series = InterpolatedModes.through(modes, t, list((direct_mt + mirrored(modes, opposite_mt)) / 2))
    offset = t[0] - series.first
    series = replace(series, frame=frame_through(t - offset, quaternion_tq), offset=offset)
    return series, asymmetry_in_time(modes, t, direct_mt, opposite_mt)


def _orbital_axis(strains: Mapping[Mode, Complex], in_ringdown_t: np.ndarray) -> Real:
    """Return the axis about which the mass quadrupole turns. Its eigenvalue lies between the other two."""
    mass_mt = np.array([strains[2, m] + (-1) ** m * strains[2, -m].conj() for m in range(3)]) * [[0.5], [1], [1]]
    tensor_txx = np.tensordot(mass_mt.T, _HARMONIC_MXX, 1).real
    vector_txx = np.linalg.eigh(tensor_txx)[1]
    axis_tx = vector_txx[..., 1].copy()
    # In the ringdown the memory, which lies along the axis, outlasts the rest and changes the eigenvalues' order.
    for index in np.flatnonzero(in_ringdown_t):
        axis_tx[index] = vector_txx[index, :, np.argmax(abs(axis_tx[index - 1] @ vector_txx[index]))]
    axis_tx = without_flips(axis_tx)
    # The commutator of two successive tensors points along their angular velocity.
    product_txx = tensor_txx[1:] @ tensor_txx[:-1]
    turning_tx = (product_txx.swapaxes(1, 2) - product_txx)[:, [1, 2, 0], [2, 0, 1]]
    return axis_tx * np.sign(np.vdot(turning_tx, axis_tx[1:]))


def _minimally_rotating(axis_tx: Real) -> Real:
    """Return the quaternions of a frame that has these z axes, and does not turn about them."""
    from scipy.spatial.transform import Rotation

    x, y, z = axis_tx.T
    rotation_t = Rotation.from_euler("ZY", np.column_stack((np.arctan2(y, x), np.arctan2(np.hypot(x, y), z))))
    turn_t = _turn_about_z((rotation_t[:-1].inv() * rotation_t[1:]).as_quat())
    return _turned(rotation_t.as_quat(), -np.append(0.0, np.cumsum(turn_t)))


def _turn_about_z(quaternion_q: Real) -> Real:
    """Return the angle about z that is left of a rotation, once its z axis is taken back the shortest way."""
    return 2 * np.arctan2(quaternion_q[..., 2], quaternion_q[..., 3])


def _turned(quaternion_tq: Real, angle_t: Real) -> Real:
    """Return the frames turned about their own z axes."""
    from scipy.spatial.transform import Rotation

    return (Rotation.from_quat(quaternion_tq) * Rotation.from_rotvec(np.multiply.outer(angle_t, _Z))).as_quat()


def _untwisted(modes: Sequence[Mode], strains: Mapping[Mode, Complex], quaternion_tq: Real) -> Complex:
    """Return some modes in the moving frame. Each is a projection on its sidebands, as a rotation is unitary."""
    unit_mt, rows = np.ones((1, len(quaternion_tq)), complex), []
    for ell, m in modes:
        fixed_bt = np.array([strains[mode] for mode in whole_multipoles([(ell, m)])])
        rows.append(np.vecdot(twisted(((ell, -m),), unit_mt, quaternion_tq).T, fixed_bt.T))
    return np.array(rows)
