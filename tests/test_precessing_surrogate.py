"""The surrogate of a precessing model: its sidebands, its origin and its checkpoints."""

import numpy as np
import pytest
from analysis_cases import problem_of
from precessing_cases import tilted_source
from waveform_cases import sensitivity

from mpirift.checkpoints.schema import progress_tree, read_progress
from mpirift.inference.global_search import SearchProgress
from mpirift.inference.surrogate_calls import planned
from mpirift.inference.surrogate_state import SurrogateState
from mpirift.parameters.parameter import VIEW_SPINS
from mpirift.runtime.checkpoint import encode, read_checkpoint
from mpirift.waveforms.encoding import Encoding
from mpirift.waveforms.harmonics import polarisations
from mpirift.waveforms.interface import Reach
from mpirift.waveforms.kriging import Kriging
from mpirift.waveforms.lal_form import own_form
from mpirift.waveforms.registry import load_model
from mpirift.waveforms.surrogate import Surrogate, principal

MODEL, REACH, SNR = load_model("IMRPhenomTPHM", ((2, 2), (2, 1), (3, 3))), Reach(1e-4, 2e5), 300
F = np.geomspace(2.5e-4, 7e-3, 800)
#: The parameters that vary, by a few times the width of a posterior.
WIDTHS = {"mass_1": 3e4, VIEW_SPINS[0]: 0.03, VIEW_SPINS[3]: 0.1}


@pytest.fixture(scope="module")
def source():
    return own_form(MODEL, tilted_source(8e6, 1 / 3, (0.45, 0.2, 0.4), (-0.2, 0.3, 0.1), reference=0.006))


@pytest.fixture(scope="module")
def encoding(source):
    waveform = MODEL.generate(MODEL.binary(source), REACH)

    def weigh(f):
        return (waveform.times(f) > -REACH.duration) * (f > REACH.f_min) * f / sensitivity(f)

    square = np.sum(weigh(F) * abs(waveform.spectra(F)) ** 2) * np.log(F[1] / F[0])
    return Encoding.about(waveform, MODEL.modes, MODEL.binary(source), REACH, lambda f: SNR**2 * weigh(f) / square)


def seen(waveform):
    return polarisations(MODEL.modes, waveform.sidebands(F), 1.0, 0.3, 0.0).sum(axis=0) * np.sqrt(F / sensitivity(F))


def test_fit_predicts_the_polarisations_and_the_origin(tmp_path, source, encoding):
    problem = problem_of(
        tmp_path,
        waveform={"model": "IMRPhenomXPHM", "reference_frequency": source["reference_frequency"]},
        injection={"model": "IMRPhenomD"},
    )
    prior, rng = problem.prior, np.random.default_rng(0)
    changed = [
        source | {name: source[name] + width * rng.uniform(-1, 1) for name, width in WIDTHS.items()} for _ in range(63)
    ]
    # Half have the spins of the sky's mirror image.
    binaries = [
        MODEL.binary(item | {name: (-1) ** n * item[name] for name in VIEW_SPINS}) for n, item in enumerate(changed)
    ]
    waveforms = [MODEL.generate(binary, REACH) for binary in binaries]
    batch = planned(encoding, np.array(list(map(prior.point, binaries[3:]))))
    batch.carrier_nj[:], batch.remainder_nmk[:] = zip(
        *map(encoding.code, waveforms[3:], binaries[3:], strict=True), strict=True
    )
    point_nd, codes, fold = SurrogateState(encoding, REACH, [batch]).training(1, prior)
    kriging = Kriging.guessed(point_nd, prior.space.period_d, np.zeros((8, 8)), point_nd, fold)
    surrogate = Surrogate.through(
        MODEL, prior, encoding, kriging.tuned(principal(encoding.whitened(codes)), 0.01), codes
    )
    assert np.ptp([waveform.origin.azimuth for waveform in waveforms]) > 0.5
    for binary, waveform in zip(binaries[:3], waveforms):
        copy = surrogate.generate(binary, REACH)
        assert SNR * np.linalg.norm(seen(copy) - seen(waveform)) / np.linalg.norm(seen(waveform)) < 0.05
        assert copy.origin.time == pytest.approx(waveform.origin.time, abs=0.02)
        # LAL finds the time of the reference frequency only to 1e-4 of itself, which is up to 0.007 rad here.
        assert np.exp(1j * copy.origin.azimuth) == pytest.approx(np.exp(1j * waveform.origin.azimuth), abs=0.01)


def test_audit_sees_an_error_that_lies_only_in_the_sidebands(source, encoding):
    """Turning both spins about the orbit's axis leaves the co-precessing modes as they are."""
    spin_s = np.array([source[name] for name in VIEW_SPINS]).view(complex) * np.exp(0.01j)
    turned = source | dict(zip(VIEW_SPINS, spin_s.view(float), strict=True))
    first, second = (MODEL.generate(MODEL.binary(item), REACH) for item in (source, turned))
    np.testing.assert_allclose(first.spectra(F), second.spectra(F), rtol=1e-5)
    plain = SNR * np.linalg.norm(seen(first) - seen(second)) / np.linalg.norm(seen(first))
    # Matching time and phase takes a part of it.
    assert 0.3 * plain < np.linalg.norm(encoding.difference(first, second, MODEL.modes, 1.0, SNR)) < 1.1 * plain


@pytest.mark.parametrize("is_older", [False, True])
def test_checkpoint_keeps_the_sidebands_and_an_older_one_has_none(tmp_path, encoding, is_older):
    tree = progress_tree(SearchProgress(surrogate=SurrogateState(encoding)))
    if is_older:
        del tree["global search"]["surrogate"]["encoding"]["ell"]
    (tmp_path / "checkpoint.h5").write_bytes(encode({}, tree))
    assert read_progress(read_checkpoint(tmp_path)).surrogate.encoding.ell_m.tolist() == ([] if is_older else [2, 2, 3])
