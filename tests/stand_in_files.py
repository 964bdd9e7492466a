"""Data files in the layouts of LAL's surrogate and reduced-order models, made from IMRPhenomTHM.

Each holds that model at `CENTRE`, and is linear in the mass ratio and the spins about it. A mode that IMRPhenomTHM
lacks is a hundredth of its mode of the same m.
"""

import h5py
import lal
import lalsimulation
import numpy as np
from scipy.interpolate import CubicSpline
from waveform_cases import binary_of, lal_modes_in_time

from mpirift.waveforms.chirp import LN_STEP, Chirp, excess_phase
from mpirift.waveforms.interface import Reach
from mpirift.waveforms.lal_models import strain_scale
from mpirift.waveforms.registry import MODELS

#: m1 / m2 and the spins: the centre, and a step from it in each.
CENTRE = np.array([3.0, 0.6, 0.25])
POINTS = np.vstack([CENTRE, CENTRE + np.diag([0.02, 0.01, 0.02])])
BINARIES = [binary_of(4.5e6, 1 / q, spin_1z, spin_2z) for q, spin_1z, spin_2z in POINTS]
#: The surrogate's first time, in total masses before the merger.
EARLIEST = 2e5
SOURCE = MODELS["IMRPhenomTHM"]
BORROWED = 0.01


def source_mode(mode):
    """Return the mode of IMRPhenomTHM that stands for a mode, and its factor."""
    return (mode, 1.0) if mode in SOURCE.modes else (next(own for own in SOURCE.modes if own[1] == mode[1]), BORROWED)


def linear_terms(coordinate_nd, value_nk):
    """Return the constant and the slopes of the linear function through four points."""
    return np.linalg.solve(np.column_stack([np.ones(4), coordinate_nd]), value_nk)


def write_surrogate(folder):
    """NRHybSur3dq8 has the (2,2) amplitude, its phase less TaylorT3's, and the other modes in the orbit's frame."""
    t, t_ref = np.append(-np.geomspace(EARLIEST, 100, 500, endpoint=False), np.arange(-100, 135, 0.5)), 1000.0
    modes, pieces, coordinates = [(2, 0), (3, 0), *MODELS["NRHybSur3dq8"].modes], {}, []
    modes.sort(key=lambda mode: mode != (2, 2))
    for binary, (q, spin_1z, spin_2z) in zip(BINARIES, POINTS, strict=True):
        chirp, scale = Chirp.of(binary), binary.time_scale
        spin = (chirp.chi_eff - 38 * chirp.eta / 113 * (spin_1z + spin_2z)) / (1 - 76 * chirp.eta / 113)
        coordinates.append([np.log(q), spin, (spin_1z - spin_2z) / 2])
        times, strains = lal_modes_in_time("IMRPhenomTHM", binary, scale, 0.9 * chirp.frequency(EARLIEST) / scale)
        phase_t = -np.unwrap(np.angle(strains[2, 2]))
        phase_t += 2 * np.pi * ((strains[3, 3][0] * np.exp(1.5j * phase_t[0])).imag > 0)
        phase = CubicSpline(times / scale, phase_t)(t)
        taylor = -2 * ((t_ref - t) / 5) ** (5 / 8) / chirp.eta ** (3 / 8)
        own = {"l2_m2/phase": phase - phase[400] - (taylor - taylor[400])}
        for ell, m in modes:
            mode, factor = source_mode((ell, m)) if m else ((2, 2), 0.0)
            orbiting = CubicSpline(times / scale, factor * strains[mode] * np.exp(0.5j * m * phase_t))(t)
            parts = {"amp": abs(orbiting)} if (ell, m) == (2, 2) else {"re": orbiting.real, "im": orbiting.imag}
            own |= {f"l{ell}_m{m}/{name}": part / strain_scale(binary) for name, part in parts.items()}
        for name, values in own.items():
            pieces.setdefault(name, []).append(values)
    with h5py.File(folder / "NRHybSur3dq8_lal_v1.0.h5", "w") as file:
        file.attrs["CANONICAL_FILE_BASENAME"] = "NRHybSur3dq8_lal_v1.0.h5"
        file.update(
            domain=t, GPR_X_train=np.zeros((1, 3)), mode_list=modes, phaseAlignIdx=[400], TaylorT3_t_ref=[t_ref]
        )
        for name, values in pieces.items():
            file[f"{name}/ei_basis"], file[f"{name}/n_nodes"] = linear_terms(coordinates, values), [4]
            for n, term in enumerate(np.eye(4)):
                node = file.create_group(f"{name}/node_num_{n}")
                node.update(lin_intercept=term[:1], lin_coef=term[1:], length_scale=np.ones(3), alpha=[0.0])
                node.update(constant_value=[1.0], y_train_mean=[0.0], data_mean=[0.0], data_std=[1.0])


def ringdown_frequency(version, binary, mode):
    """Return the frequency, times the total mass, in units of which a reduced-order model's late part is stored."""
    omega, total = lal.CreateCOMPLEX16Vector(1), binary.mass_1 + binary.mass_2
    bodies = binary.mass_1 / total, binary.mass_2 / total, [0, 0, binary.spin_1z], [0, 0, binary.spin_2z]
    if version == 4:
        lalsimulation.SimIMREOBGenerateQNMFreqV2(omega, *bodies, *mode, 1, lalsimulation.SEOBNRv4)
    else:
        lalsimulation.SimIMREOBGenerateQNMFreqV5(omega, *bodies, *mode, 1, lalsimulation.SEOBNRv5_ROM)
    return omega.data[0].real * lal.MTSUN_SI / (2 * np.pi)


def stored_modes(binary):
    """Return functions of M f for a reduced-order model's modes, which merge at 1000 M, and for the orbital phase."""
    scale, chirp = binary.time_scale, Chirp.of(binary)
    waveform = SOURCE.generate(binary, Reach(4e-4 / scale, 1.2 * chirp.time_to_merger(4e-4) * scale))
    f = np.exp(np.arange(np.log(4e-4), np.log(0.095), LN_STEP))
    phase = CubicSpline(f, chirp.phase(f) + excess_phase(chirp, f, waveform.spectra(f / scale)[0]))

    def carrier(f):
        return 2000 * np.pi * f - phase(np.minimum(2 * f, 0.09)) / 2

    def mode(ell, m, f):
        own, factor = source_mode((ell, m))
        strain = factor * waveform.spectra(f / scale)[SOURCE.modes.index(own)] / (strain_scale(binary) * scale)
        return (-1) ** ell * strain.conj() * np.exp(2000j * np.pi * f)

    return mode, carrier


def write_reduced_orders(folder):
    """Each has an early part and a late one, with the orbital phase and each mode in the orbit's frame."""
    stored = list(map(stored_modes, BINARIES))
    bounds = {"qvec": [1.0, 100.0], "chi1vec": [-1.0, 1.0], "chi2vec": [-1.0, 1.0]}
    # On one interval, a linear function's cubic B-spline has its values at four even steps for coefficients.
    grid_nd = np.stack(np.meshgrid(*(np.linspace(*ends, 4) for ends in bounds.values()), indexing="ij"), -1).reshape(
        -1, 3
    )

    def write(group, suffix, value_nk):
        basis_kk, coefficient_kn = np.zeros((value_nk.shape[1],) * 2), np.zeros((value_nk.shape[1], len(grid_nd)))
        basis_kk[:4], coefficient_kn[0], coefficient_kn[1:4] = linear_terms(POINTS, value_nk), 1, grid_nd.T
        group[f"basis{suffix}"], group[f"coeff{suffix}_flattened"] = basis_kk, coefficient_kn.ravel()

    for version, late_parts in ((4, ("hqhs", "hqls", "lqhs", "lqls")), (5, ("highf",))):
        name = f"SEOBNRv{version}HMROM_v1.0.hdf5"
        with h5py.File(folder / name, "w") as file:
            file.attrs.update(CANONICAL_FILE_BASENAME=name, Email="none", Description="A stand-in")
            for part in ("lowf", late_parts[0]):
                file.create_group(part).update(bounds)

                def units(mode, part=part, version=version):
                    return [1.0 if part == "lowf" else ringdown_frequency(version, item, mode) for item in BINARIES]

                grid = np.geomspace(2.1e-4, 5e-3, 300) if part == "lowf" else np.geomspace(0.02, 2.2, 500)
                group = file.create_group(f"{part}/phase_carrier")
                group["MF_grid"] = grid
                write(group, "", np.array([carrier(grid * unit) for (_, carrier), unit in zip(stored, units((2, 2)))]))
                for ell, m in MODELS[f"SEOBNRv{version}HM_ROM"].modes:
                    group = file.create_group(f"{part}/CF_modes/{ell}{m}")
                    group["MF_grid"] = own = m * grid[::2] if part == "lowf" else np.geomspace(0.015, 1.75, 500)
                    shift = (1 - m) * np.pi / 4 + (version == 4) * {1: 0.5, 2: 0, 3: -0.5, 4: 1, 5: 0.5}[m] * np.pi
                    value_nk = np.array(
                        [
                            mode(ell, m, own * unit) * np.exp(1j * (shift - m * carrier(own * unit / m)))
                            for (mode, carrier), unit in zip(stored, units((ell, m)), strict=True)
                        ]
                    )
                    write(group, "_re", value_nk.real)
                    write(group, "_im", value_nk.imag)
            for part in late_parts[1:]:
                file[part] = file[late_parts[0]]
