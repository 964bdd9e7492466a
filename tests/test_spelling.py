"""A typing error gets a suggestion, and the name of other physics gets none."""

import re

import lalsimulation
import pytest

from mpirift.parameters.parameter import SOURCE_PARAMETERS
from mpirift.spelling import suggestion
from mpirift.waveforms.registry import MODELS

KEYS = (*SOURCE_PARAMETERS, "lisa_time", "chirp_mass", "mass_ratio", "catalogue", "row", "f_min", "f_max", "equal_arm")
OUR_MODELS = ("IMRPhenomD", "IMRPhenomXAS", "IMRPhenomXHM", "IMRPhenomTHM", "SEOBNRv5HM", "SEOBNRv4HM_PA")


@pytest.mark.parametrize(
    ("word", "meant"),
    [
        ("mass1", "mass_1"),
        ("Mas_2", "mass_2"),
        ("chirp_mas", "chirp_mass"),
        ("spin1z", "spin_1z"),
        ("sipn_2z", "spin_2z"),
        ("catalog", "catalogue"),
        ("rwo", "row"),
        ("fmin", "f_min"),
        ("ecliptic_lattitude", "ecliptic_latitude"),
        ("longitude", "ecliptic_longitude"),
        ("coalesence_time", "coalescence_time"),
        ("IMRPhenomXHN", "IMRPhenomXHM"),
        ("IMRPhemonXHM", "IMRPhenomXHM"),
        ("IMRPhenmD", "IMRPhenomD"),
        ("PhenomD", "IMRPhenomD"),
        ("SEOBNR5HM", "SEOBNRv5HM"),
    ],
)
def test_a_typing_error_gets_the_name(word, meant):
    assert suggestion(word, (*KEYS, *OUR_MODELS)) == f"; did you mean {meant}?"


@pytest.mark.parametrize(
    "word",
    "mass_1_source mass1_src mass_1_sorce chirp_mass_source ln_chirp_mass total_mass symmetric_mass_ratio mass_3 "
    "spin_1x spin2y sipn_1x spin_1 a_1 tilt_1 chi_1 chi_eff ra dec phi cos_iota psi_L iota_0 comoving_distance "
    "ecliptic_colatitude lisa_longitude geocent_time reference_phase f_ref unequal_arm IMRPhenomXPHM PhenomXPHM "
    "IMRPhenomXPHN IMRPhenomXE IMRPhenomTEHM SEOBNRv5PHM SEOBNRv6HM SEOBNRv4HM".split(),
)
def test_other_physics_gets_no_suggestion(word):
    assert suggestion(word, (*KEYS, *OUR_MODELS)) == ""


def test_a_real_name_is_not_taken_for_its_only_neighbour():
    assert {suggestion(*case) for case in [("mass_2", ["mass_1"]), ("f_max", ["f_min"]), ("dgb", ["vgb"])]} == {""}


def test_no_other_approximant_of_lal_is_taken_for_one_of_ours():
    others = {name for name in dir(lalsimulation) if re.match("IMR|S?EOB|TEOB|NR|Taylor|Spin", name)} - MODELS.keys()
    assert len(others) > 50
    assert [name for name in others if suggestion(name, MODELS)] == []
