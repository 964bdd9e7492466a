"""The ICRS against astropy."""

import numpy as np
import pytest
from astropy import units
from astropy.coordinates import BarycentricMeanEcliptic, SkyCoord
from hypothesis import given, settings
from hypothesis import strategies as st

from mpirift.lisa import frames


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.floats(0, 6.28), st.floats(-1.5, 1.5), st.floats(0, 3.14))
def test_position_and_polarisation_axis_are_astropys(ra, dec, psi):
    source = SkyCoord(ra, dec, unit="rad")
    # psi runs from west to north, and a position angle from north to east.
    along_axis = source.directional_offset_by((psi - np.pi / 2) * units.rad, 1e-3 * units.rad)
    there, along_axis = (point.transform_to(BarycentricMeanEcliptic()) for point in (source, along_axis))
    longitude, latitude, turned = frames.icrs_to_ecliptic(ra, dec, psi)
    assert frames.direction(longitude, latitude) == pytest.approx(there.cartesian.xyz.value, abs=1e-12)
    assert np.sin(turned - there.position_angle(along_axis).rad - np.pi / 2) == pytest.approx(0, abs=1e-9)
    back = frames.ecliptic_to_icrs(longitude, latitude, turned)
    assert frames.direction(*back[:2]) == pytest.approx(frames.direction(ra, dec), abs=1e-12)
    assert np.sin(back[2] - psi) == pytest.approx(0, abs=1e-12)
