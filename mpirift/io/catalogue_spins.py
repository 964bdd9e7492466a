"""A catalogue row's tilted spins: whether it has any, and what they are in our names."""

import logging
import math
import re
from collections.abc import Collection
from pathlib import Path

from mpirift.io.catalogue_rows import LDC_NAMES, TILTS, Row, Unmodelled, log_once
from mpirift.parameters.forms import PRECESSING_NAMES, SPIN_ANGLES, spin_form
from mpirift.parameters.parameter import IN_PLANE_SPINS, SOURCE_PARAMETERS, VIEW_SPINS, Source, declared
from mpirift.parameters.spins import spin_components
from mpirift.spelling import lookup

#: The columns of a spin's magnitude and of its aligned part, which is less if the spin is tilted.
_MAGNITUDES = {
    "a_1": "spin_1z",
    "a_2": "spin_2z",
    "PrimarySpinParameter": "PrimarySpinCompZ",
    "SecondarySpinParameter": "SecondarySpinCompZ",
}
#: Smaller tilts are taken for rounding, as of pi to 3.1416.
_ROUNDING = 1e-4

#: A spin's columns must agree this well with each other.
_AGREEMENT = 2e-3
#: The columns of a precessing source under our names, and all that they are called.
_PATTERNS = {name: name.replace("_", "_?") for name in PRECESSING_NAMES} | {
    **{
        name: pattern
        for n, body in (("1", "Primary"), ("2", "Secondary"))
        for name, pattern in (
            *((f"spin_{n}{axis}", rf"(spin|chi|[sa])_?{n}_?{axis}|{body}SpinComp{axis}") for axis in "xy"),
            (f"spin_{n}z", rf"spin_?{n}z|{body}SpinCompZ"),
            (f"a_{n}", rf"a_?{n}|{body}SpinParameter|Spin{n}"),
            (f"tilt_{n}", rf"tilt_?{n}|PolarAngleOfSpin{n}"),
            (f"cos_tilt_{n}", rf"cos_?tilt_?{n}"),
            (f"phi_{n}", rf"phi_?{n}|AzimuthalAngleOfSpin{n}"),
        )
    },
    "reference_frequency": r"ref(erence)?_?freq(uency)?|f_?ref",
}


def _tilts(row: Row, extra: Collection[str]) -> dict[str, float]:
    """Return the columns that show a spin out of line with the orbital angular momentum."""
    found = {}
    for name, value in row.as_written.items():
        sizes = [measure(value) for pattern, measure in TILTS.items() if re.fullmatch(pattern, name, re.I)]
        if aligned := _MAGNITUDES.get(lookup(name, _MAGNITUDES) or ""):
            sizes.append(abs(value) - abs(row.get(aligned)))
        if any(abs(size) > _ROUNDING for size in sizes) and not lookup(name, set(extra) - set(VIEW_SPINS)):
            found[name] = value
    return found


def _cause(tilts: Source) -> str:
    return f"its spins are tilted ({', '.join(f'{name} = {value:g}' for name, value in tilts.items())})"


def check_aligned(path: Path, number: int, row: Row, approximate: bool, extra: Collection[str] = ()) -> None:
    """Refuse in-plane spins, which an aligned model lacks, or log that they are left out."""
    tilts = _tilts(row, extra)
    # Radler, Sangria and Spritz list tilts, but made their signals with IMRPhenomD from the aligned parts alone.
    if others := {name: tilts[name] for name in tilts if not (row.convention is LDC_NAMES and lookup(name, LDC_NAMES))}:
        if not approximate:
            raise Unmodelled(
                f"{_cause(others)}, and the model's are aligned; choose a precessing one such as IMRPhenomXPHM, "
                "or remove those columns to use the aligned parts alone"
            )
        log_once(logging.WARNING, f"{path}, row {number}: {_cause(others)}; only their aligned parts are used")
    elif tilts:
        message = f"{path}: only the aligned parts of its tilted spins are used, as in LDC's own signals"
        log_once(logging.INFO, f"{message}; an injection by IMRPhenomXPHM would use the tilts")


def tilt_columns(row: Row) -> dict[str, str]:
    """Return our name for each of the row's columns that describe its spins, and the column's own."""
    columns: dict[str, str] = {}
    for column in row.as_written:
        name = next((name for name, pattern in _PATTERNS.items() if re.fullmatch(pattern, column, re.I)), None)
        if name and columns.setdefault(name, column) != column and row.get(column) != row.get(columns[name]):
            raise ValueError(f"its columns {columns[name]} and {column} both give {name}, and differ")
    return columns


def spins_to_use(
    path: Path, row: Row, approximate: bool, precessing: bool, changed: Collection[str] = ()
) -> dict[str, float] | None:
    """Return the row's spins in one form and its `reference_` values, or None if only its aligned parts count.

    A start or a truth, which is `approximate`, has the spins that made the signal whatever the model is.
    Of several forms, that is chosen in which some parameters will be `changed`.
    """
    columns = tilt_columns(row) if precessing or approximate else {}
    if not (precessing or "reference_frequency" in columns):
        return None
    if approximate and row.convention is LDC_NAMES:
        return None
    try:
        spins = _read_spins(row, changed)
    except Unmodelled:
        if approximate:
            return None
        raise
    if row.convention is not SOURCE_PARAMETERS and _tilts(row, ()):
        log_once(
            logging.WARNING,
            f"{path}: its format does not say in which frame or when the tilted spins hold. They are taken to be in "
            "LALSimulation's frame at the reference frequency; the time and the phase are read as for aligned spins",
        )
    if "spin_1x" in spins and 0 < len(missing := [name for name in IN_PLANE_SPINS if name not in columns]) < 4:
        log_once(logging.WARNING, f"{path}: has no column {', '.join(missing)}, so that is taken to be 0")
    if "theta_jn" in columns and row.has("phase") and "reference_phase" not in spins:
        log_once(logging.WARNING, f"{path}: has bilby's theta_jn, so its phase is taken as bilby's: reference_phase")
        [spins["reference_phase"]] = row.take("phase")
    return spins


def _read_spins(row: Row, changed: Collection[str]) -> dict[str, float]:
    columns = tilt_columns(row)
    values = dict(zip(columns, row.take(*columns.values()), strict=True))
    for name, value in values.items():
        if (declared(name).unit == "rad" or name in ("phi_1", "phi_2")) and abs(value) > (
            3.1416 if name.startswith(("tilt", "theta")) else 12.6
        ):
            raise ValueError(f"its {columns[name]} is {value:g}; angles must be in radians")
    if not values.get("reference_frequency", 1) > 0:
        raise ValueError(f"its {columns['reference_frequency']} is not positive")
    spins = {name: value for name, value in values.items() if name.startswith("reference_")}
    names = {name.removeprefix("cos_") for name in values}
    form = spin_form(names.intersection(spin_form(changed)) or names)
    if form is SPIN_ANGLES:
        return spins | _from_angles(values)
    if not form and (tilts := _tilts(row, ())):
        needed = "spin_1x, spin_1y, spin_2x and spin_2y, or a_1, a_2, tilt_1 and tilt_2"
        raise Unmodelled(f"{_cause(tilts)}, but that does not define them; give {needed}")
    spins |= {name: values.get(name, 0.0) for name in form}
    for n in "12":
        magnitude = math.hypot(*(values.get(name, 0.0) for name in (*form, f"spin_{n}z") if f"_{n}" in name))
        if magnitude > 1:
            raise ValueError(f"its spin {n} has the magnitude {magnitude:.6g}, above 1")
        if f"spin_{n}z" in values and abs(values.get(f"a_{n}", magnitude) - magnitude) > _AGREEMENT:
            raise ValueError(f"its {columns[f'a_{n}']} is not the magnitude of that spin's components, {magnitude:.6g}")
    return spins


def _from_angles(values: Source) -> dict[str, float]:
    """Return bilby's form, as far as it is given, or LAL's if both spins have an azimuth. Add the aligned parts."""
    spins = {name: values[name] for name in SPIN_ANGLES if name in values}
    for n in "12":
        spins[f"a_{n}"], spins[f"tilt_{n}"] = _magnitude_and_tilt(values, n)
    if "phi_jl" in spins and "theta_jn" not in spins:
        raise ValueError("it has a column phi_jl, but none called theta_jn")
    if values.keys() >= {"phi_1", "phi_2"} and "theta_jn" not in spins:
        return spin_components(spins | {"phi_12": values["phi_2"] - values["phi_1"]}, values["phi_1"])
    return spins | {f"spin_{n}z": spins[f"a_{n}"] * math.cos(spins[f"tilt_{n}"]) for n in "12"}


def _magnitude_and_tilt(values: Source, n: str) -> tuple[float, float]:
    along, magnitude = values.get(f"spin_{n}z"), values.get(f"a_{n}")
    cosine = math.cos(values[f"tilt_{n}"]) if f"tilt_{n}" in values else values.get(f"cos_tilt_{n}")
    if magnitude is None:
        if along is None or (cosine is not None and abs(cosine) < 1 - _ROUNDING):
            raise Unmodelled(f"it has no column a_{n}, which a tilted spin needs")
        magnitude = abs(along)
    if cosine is None:
        if along is None:
            raise ValueError(f"it has a column a_{n}, but neither tilt_{n} nor spin_{n}z")
        cosine = along / magnitude if magnitude else 1.0
    if abs(magnitude) > 1 or abs(cosine) > 1 + _AGREEMENT:
        raise ValueError(f"its spin {n} has the magnitude {magnitude:g} and a tilt whose cosine is {cosine:g}")
    if along is not None and abs(along - magnitude * cosine) > _AGREEMENT:
        raise ValueError(f"its spin_{n}z is {along:g}, but the magnitude and the tilt give {magnitude * cosine:.6g}")
    # A magnitude may carry the sign of the spin.
    return abs(magnitude), math.acos(min(max(cosine if magnitude >= 0 else -cosine, -1.0), 1.0))


def swapped(spins: Source) -> dict[str, float]:
    """Return the same spins with the two bodies exchanged. That turns LAL's frame by half a turn."""
    other = str.maketrans("12", "21")
    found = {name if name == "phi_12" else name.translate(other): value for name, value in spins.items()}
    found |= {name: -found[name] for name in (*IN_PLANE_SPINS, "phi_12") if name in found}
    return found | ({"reference_phase": spins["reference_phase"] + math.pi} if "reference_phase" in spins else {})
