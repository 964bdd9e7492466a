"""Every file format gives back the samples that were put in it, or a message that names the cause."""

import gzip

import h5py
import numpy as np
import pytest
from data_cases import SOURCE, WEEK, configure, injection, observe, residual_snr

from mpirift.constants import SPEED_OF_LIGHT
from mpirift.errors import InputError
from mpirift.io.writer import write_data
from mpirift.lisa.noise import NoiseModel
from mpirift.lisa.orbits import ECLIPTIC_AXES, keplerian_orbits
from mpirift.pipeline.inject import inject

SHORT = "[data]\nstart_time = 570000\nduration = 40000\nsample_interval = 20\n"
LASER = 2.8e14


def columns(observation):
    """Return t, X, Y and Z, from LDC's definitions of A, E and T."""
    a, e, t = observation.series.strain_ct / np.sqrt([[2], [6], [3]])
    times = observation.start_time + observation.series.grid.step * np.arange(a.size)
    return np.column_stack([times, t - a + e, t - 2 * e, t + a + e])


def write_tables(path, **series):
    with h5py.File(path, "w") as file:
        for name, values in series.items():
            file[f"{name.replace('_', '/')}/tdi"] = np.rec.fromarrays(values.T, names="t,X,Y,Z").reshape(-1, 1)


def write_mojito(path, observation, flags=None):
    orbits = observation.instrument.orbits
    with h5py.File(path, "w") as file:
        file.attrs["laser_frequency"] = LASER
        for letter, values in zip("XYZ", columns(observation).T[1:]):
            file[f"tdis/{letter}2"] = values * LASER
        file["tdis/tdi_flags"] = np.zeros(values.size, int) if flags is None else flags
        file.create_group("tdis/sampling").attrs.update(
            t0=observation.start_time, dt=observation.series.grid.step, size=values.size
        )
        file.create_group("orbits/sampling").attrs.update(t0=0.0, dt=orbits.step, size=40)
        for s in range(3):
            file[f"orbits/sc_position_{s + 1}"] = orbits.position_tsx[:40, s] @ ECLIPTIC_AXES * SPEED_OF_LIGHT
            file[f"orbits/sc_velocity_{s + 1}"] = orbits.velocity_tsx[:40, s] @ ECLIPTIC_AXES * SPEED_OF_LIGHT


def assert_same(read, expected, tolerance=1e-12):
    assert read.series.grid == expected.series.grid
    assert abs(read.series.strain_ct - expected.series.strain_ct).max() < tolerance * expected.series.strain_ct.max()


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return observe(tmp_path_factory.mktemp("clean"), SHORT + injection())


@pytest.fixture(scope="module")
def noisy(tmp_path_factory):
    return observe(tmp_path_factory.mktemp("noisy"), SHORT + "noise = gaussian\n" + injection())


@pytest.fixture(scope="module")
def unequal(tmp_path_factory):
    return observe(
        tmp_path_factory.mktemp("unequal"), WEEK + "tdi = 2\norbits = keplerian\ninitial_position = 1\n" + injection()
    )


def test_radler(tmp_path, clean):
    with h5py.File(tmp_path / "d", "w") as file:
        file["H5LISA/PreProcess/TDIdata"] = columns(clean)
    read = observe(tmp_path, "[data]\nfile = d")
    assert_same(read, clean)
    assert (read.channels, read.noisy, read.psd) == (("A", "E"), False, NoiseModel("SciRDv1"))
    assert read.f_max == pytest.approx(0.02)


def test_sangria_series_add_and_subtract(tmp_path, clean, noisy):
    half = columns(clean) * [1, 0.5, 0.5, 0.5]
    write_tables(tmp_path / "d.h5", obs=columns(noisy), sky_mbhb=half, sky_vgb=half)
    text = "[noise]\npsd = sangria\n[data]\nfile = d.h5\n"
    assert_same(observe(tmp_path, text), noisy)
    assert_same(observe(tmp_path, text + "series = sky"), clean)
    assert_same(observe(tmp_path, text + "series = sky/mbhb/tdi, VGB"), clean)
    assert_same(observe(tmp_path, text + "subtract = mbhb, vgb\n" + injection()), noisy)
    with pytest.raises(InputError, match="no series 'mbh'.*did you mean mbhb"):
        observe(tmp_path, text + "series = mbh")
    with pytest.raises(InputError, match="hold noise already"):
        observe(tmp_path, text + "noise = gaussian")


def test_a_file_without_obs_has_a_default_only_if_it_has_one_series(tmp_path, clean):
    write_tables(tmp_path / "d.h5", sky_mbhb=columns(clean))
    assert_same(observe(tmp_path, "[data]\nfile = d.h5"), clean)
    write_tables(tmp_path / "d.h5", sky_mbhb=columns(clean), sky_dgb=columns(clean))
    with pytest.raises(InputError, match="no series obs; set series to one of dgb, mbhb"):
        observe(tmp_path, "[data]\nfile = d.h5")


@pytest.mark.parametrize("kind", ["equal_arm", "keplerian", "lisa_rift"])
def test_an_angle_alone_never_changes_the_kind_of_a_file_s_orbits(tmp_path, kind):
    write_data(tmp_path / "d.h5", observe(tmp_path, SHORT + f"orbits = {kind}\n" + injection()), "")
    text = "[data]\nfile = d.h5\ninitial_position = 1\n"
    if kind == "equal_arm":
        centre_x = observe(tmp_path, text).instrument.orbits.centre(0.0)
        assert np.arctan2(centre_x[1], centre_x[0]) == pytest.approx(1)
    else:
        with pytest.raises(InputError, match="orbits: the file has its own orbits"):
            observe(tmp_path, text)


def test_a_time_range_reads_nothing_else(tmp_path, clean):
    values = columns(clean)
    values[100, 0] = -1.0  # would be refused, if read
    write_tables(tmp_path / "d.h5", obs=values)
    read = observe(tmp_path, "[data]\nfile = d.h5\nstart_time = 579995\nduration = 25000")
    assert (read.start_time, read.end_time) == (580000, 605000)
    np.testing.assert_allclose(read.series.strain_ct, clean.series.strain_ct[:, 500:1750], rtol=0, atol=1e-33)
    with pytest.raises(InputError, match="runs from 570000 to 610000 s, and has 0 samples"):
        observe(tmp_path, "[data]\nfile = d.h5\nend_time = 5 d")


def test_spritz_needs_its_orbits_and_has_gaps(tmp_path, unequal):
    values, orbits = columns(unequal), unequal.instrument.orbits
    values[32000:34520, 1:], values[:200, 1:] = np.nan, 1e-11
    write_tables(tmp_path / "d.h5", obs=values, clean=values)
    with pytest.raises(InputError, match="orbits: is missing; Spritz"):
        observe(tmp_path, "[data]\nfile = d.h5")
    for n_rows in (40, 20):
        with h5py.File(tmp_path / f"orbits{n_rows}.h5", "w") as file:
            file.attrs.update(t0=0.0, dt=orbits.step)
            file["tcb/x"] = orbits.position_tsx[:n_rows] * SPEED_OF_LIGHT
            file["tcb/v"] = orbits.velocity_tsx[:n_rows] * SPEED_OF_LIGHT
    read = observe(tmp_path, "[data]\nfile = d.h5\norbits = orbits40.h5")
    assert (read.series.gaps, read.instrument.tdi) == (((31800, 34320),), 2)
    assert residual_snr(read) < 0.1
    with pytest.raises(InputError, match="do not cover the data"):
        observe(tmp_path, "[data]\nfile = d.h5\norbits = orbits20.h5")


def test_mojito(tmp_path, unequal):
    write_mojito(tmp_path / "d.h5", unequal, flags=np.arange(65536) // 1000 == 20)
    read = observe(tmp_path, "[data]\nfile = d.h5")
    assert (read.series.gaps, read.channels) == (((20000, 21000),), ("A", "E"))
    assert residual_snr(read) < 0.1
    assert residual_snr(observe(tmp_path, "[data]\nfile = d.h5\norbits = equal_arm\ninitial_position = 1")) > 2
    with pytest.raises(InputError, match="tdi: the Mojito file holds TDI 2"):
        observe(tmp_path, "[data]\nfile = d.h5\ntdi = 1.5")


def test_dense_samples_are_decimated_without_loss_delay_or_aliasing(tmp_path):
    def waves(times, frequencies):
        return 1e-20 * sum(np.sin(2 * np.pi * f * times) for f in frequencies)

    times = 1e6 + 0.25 * np.arange(400000)
    strain = waves(times, [1e-3, 0.099, 0.301, 0.4001, 1.2])
    strain[200000] = np.nan
    np.save(tmp_path / "d.npy", np.rec.fromarrays([times, strain, strain, strain], names="t,A,E,T"))
    series = observe(tmp_path, "[data]\nfile = d.npy\n[noise]\npsd = SciRDv1").series
    [(first, last)] = series.gaps
    assert series.grid.step == 2.5 and series.grid.time(first) < 1.05e6 < series.grid.time(last) < 1.0501e6
    error = series.strain_ct[0] - waves(series.grid.times(slice(None)), [1e-3, 0.099])
    assert abs(np.delete(error, slice(first, last))).max() < 1e-28


def write_frames(folder, observation, kind):
    n, step = observation.series.grid.size, observation.series.grid.step
    for channel, strain_t in zip("AET", observation.series.strain_ct):
        if "reversed" in kind:
            strain_t = np.roll(strain_t[::-1], 1)
        data, attrs = step * np.fft.fftshift(np.fft.fft(strain_t)), {"deltaF": 1 / (n * step)}
        if "injection" in kind:
            turn = np.exp(2j * np.pi * SOURCE["coalescence_time"] / (n * step) * (-1 if "reversed" in kind else 1))
            data = np.concatenate([turn * step * np.fft.rfft(strain_t)[::-1], np.zeros(n // 2 - 1)])
        elif "time" in kind:
            data, attrs = strain_t, {"deltaT": step}
        with h5py.File(folder / f"{channel}-fake_strain-1-1.h5", "w") as file:
            file["data"] = data
            file.attrs.update(attrs, length=n, epoch=9.5e8, f0=0.0)
    (folder / "local.cache").write_text(
        "".join(f"{channel} fake_strain 1 1 file://localhost/gone/{channel}-fake_strain-1-1.h5\n" for channel in "TAE")
    )


@pytest.mark.parametrize("order", ["forward", "reversed"])
@pytest.mark.parametrize("kind", ["injection", "two-sided", "time"])
def test_lisa_rift_frames_in_every_convention(tmp_path, kind, order):
    orbits = "orbits = lisa_rift\n" * (kind != "two-sided")
    write_frames(tmp_path, observe(tmp_path, WEEK + orbits + injection()), f"{kind} {order}")
    if kind == "time":
        with pytest.raises(InputError, match="orbits: is missing.*orbital delay"):
            observe(tmp_path, "[data]\nfile = local.cache")
    # Of SNR 1300. The turn of an injection is undone at its loudest sample, which leaves a phase of 1e-3.
    for name in ("local.cache", "E-fake_strain-1-1.h5"):
        assert residual_snr(observe(tmp_path, f"[data]\nfile = {name}\n" + orbits * (kind == "time"))) < 2


def test_the_chirp_shows_the_direction_in_noise_and_noise_alone_does_not(tmp_path):
    noisy = observe(tmp_path, WEEK + "noise = gaussian\n" + injection(luminosity_distance=3e5))
    write_frames(tmp_path, noisy, "two-sided reversed")
    assert_same(observe(tmp_path, "[data]\nfile = local.cache"), noisy)
    write_frames(tmp_path, observe(tmp_path, WEEK + "noise = gaussian\n"), "two-sided")
    with pytest.raises(InputError, match="which way their time runs; set series to one of forward, reversed"):
        observe(tmp_path, "[data]\nfile = local.cache")


def as_text(values, separator=" ", header=""):
    return header + "".join(separator.join(f"{value:.12g}" for value in row) + "\n" for row in values)


@pytest.mark.parametrize(
    "write",
    [
        lambda xyz, aet: as_text(xyz),
        lambda xyz, aet: as_text(aet),
        lambda xyz, aet: as_text(aet, ", ", "# made by my code\n# t, A, E, T\n"),
        lambda xyz, aet: as_text(aet[:, [3, 1, 2, 0]], "\t", "T\tA\tE\tt\n"),
        lambda xyz, aet: as_text(aet, ",", "T,A,E,T\n"),
        lambda xyz, aet: as_text(xyz[:, ::-1], ";", "\ufeffRun 5;;;\n\nZ;Y;X;Time (s)\n;;;\n").replace(".", ","),
        lambda xyz, aet: "t,X,Y,Z,note\n" + as_text(xyz, ",").replace("\n", ",fine\n"),
        lambda xyz, aet: as_text(xyz).replace(".", ",").replace("\n", "\r\n\r\n"),
        lambda xyz, aet: as_text(np.column_stack([np.arange(len(xyz)), xyz]), ",", ',"t","x","y","z"\n'),
    ],
)
@pytest.mark.parametrize("which", ["clean", "noisy"])
def test_text_columns_as_users_save_them(tmp_path, write, which, request):
    expected = request.getfixturevalue(which)
    xyz = columns(expected)
    (tmp_path / "d.txt").write_bytes(write(xyz, np.column_stack([xyz[:, 0], *expected.series.strain_ct])).encode())
    assert_same(observe(tmp_path, "[data]\nfile = d.txt\n[noise]\npsd = sangria"), expected, 1e-10)


def test_npy_in_either_orientation_and_gzip(tmp_path, clean):
    np.save(tmp_path / "rows.npy", columns(clean))
    np.save(tmp_path / "columns.npy", columns(clean).T)
    (tmp_path / "d.gz").write_bytes(gzip.compress(as_text(columns(clean)).encode()))
    for name in ("rows.npy", "columns.npy", "d.gz"):
        assert_same(observe(tmp_path, f"[data]\nfile = {name}"), clean, 1e-10)


def test_zeros_in_noise_are_a_gap_and_one_changed_sample_changes_the_digest(tmp_path, noisy):
    values, text = columns(noisy), "[data]\nfile = d.npy\n[noise]\npsd = sangria"
    values[300:400, 1:] = 0
    np.save(tmp_path / "d.npy", values)
    first = observe(tmp_path, text)
    values[1001, 2] *= 1 + 1e-9
    np.save(tmp_path / "d.npy", values)
    assert first.series.gaps == ((300, 400),) and first.digest != observe(tmp_path, text).digest


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda xyz: as_text(np.delete(xyz, 700, axis=0)), "uneven: sample 700 is at 584020 s"),
        (lambda xyz: as_text(np.delete(xyz, slice(700, 900), axis=0)), "uneven: sample 700"),
        (lambda xyz: as_text(xyz[::-1]), "rising"),
        (lambda xyz: as_text(xyz / [86400, 1, 1, 1]), "time in seconds"),
        (lambda xyz: "Time (min) X Y Z\n" + as_text(xyz / [60, 1, 1, 1]), "line 1: Time is in min"),
        (lambda xyz: as_text(xyz * [1, LASER, LASER, LASER]), "fractional frequency"),
        (lambda xyz: as_text(xyz)[:-30], "line 2000: 3 columns.*truncated"),
        (lambda xyz: as_text(xyz)[:-2], "truncated"),
        (lambda xyz: as_text(xyz).replace("570040", "57OO40"), "line 3: '57OO40' is not a number"),
        (lambda xyz: "t X Y Z\n" + as_text(xyz).replace("570000", "n/a"), "line 2: 'n/a' is not a number"),
        (lambda xyz: as_text(xyz[:, :3]), "unknown layout; it has 3 columns"),
        (lambda xyz: as_text(xyz[:, [0, 1, 2, 2]] * [1, 0, 0, 1]), "cannot tell"),
        (lambda xyz: as_text(xyz[:5]), "too few"),
        (lambda xyz: "<html>Not found</html>", "unknown layout"),
        (lambda xyz: "", "empty"),
    ],
)
def test_bad_text_names_the_cause(tmp_path, noisy, spoil, message):
    (tmp_path / "d.txt").write_text(spoil(columns(noisy)))
    with pytest.raises(InputError, match=rf"case.ini: \[data\] file: .*d.txt.*{message}"):
        observe(tmp_path, "[data]\nfile = d.txt")


def test_bad_binary_files_name_the_cause(tmp_path, clean):
    write_tables(tmp_path / "cut.h5", obs=columns(clean))
    np.save(tmp_path / "cut.npy", columns(clean))
    for path in (tmp_path / "cut.h5", tmp_path / "cut.npy"):
        path.write_bytes(path.read_bytes()[:30000])
    np.save(tmp_path / "pickle.npy", np.array([{}]))
    with h5py.File(tmp_path / "other.h5", "w") as file:
        file["strain"] = [1.0]
    (tmp_path / "noise.bin").write_bytes(bytes(range(128, 256)))
    packed = gzip.compress(as_text(columns(clean)).encode())
    (tmp_path / "bad.gz").write_bytes(packed[:10] + b"\xff" + packed[11:])
    for name, message in {
        "bad.gz": "damaged",
        "cut.h5/d.h5": "Not a directory",
        "cut.h5": "truncated",
        "cut.npy": "truncated",
        "pickle.npy": "no plain array",
        "other.h5": "unknown layout, with strain",
        "noise.bin": "unknown layout",
        "absent.h5": "no such file",
        ".": "directory",
    }.items():
        with pytest.raises(InputError, match=message):
            observe(tmp_path, f"[data]\nfile = {name}")


@pytest.mark.parametrize("tdi", [1.5, 2])
def test_the_noise_betrays_an_undeclared_generation(tmp_path, tdi):
    np.save(tmp_path / "d.npy", columns(observe(tmp_path, WEEK + f"noise = gaussian\ntdi = {tdi}")))
    assert observe(tmp_path, f"[data]\nfile = d.npy\ntdi = {tdi}").noisy
    if tdi == 2:
        with pytest.raises(InputError, match=r"looks like that of TDI 2, but \[data\] tdi is taken as 1.5"):
            observe(tmp_path, "[data]\nfile = d.npy")


def test_an_injected_file_reads_back_whole_and_is_never_overwritten(tmp_path):
    text = (
        f"[run]\noutput = {tmp_path / 'out'}\n[waveform]\nmodel = IMRPhenomD\n[noise]\npsd = sangria\n"
        f"confusion_years = 2\n{WEEK}noise = gaussian\ntdi = 2\norbits = keplerian\ngaps = 1e5 to 1.1e5\n"
        + injection("injection.b/c")
        + injection("injection.a", coalescence_time=3e5)
    )
    path, made = inject(configure(tmp_path, text)), observe(tmp_path, text)
    read = observe(tmp_path, f"[data]\nfile = {path}")
    made.series.strain_ct[:, 10000:11000] = 0
    assert_same(read, made)
    assert (read.truths, list(read.truths), read.psd) == (made.truths, ["b/c", "a"], made.psd)
    assert (read.series.gaps, read.f_max, read.instrument.tdi) == (made.series.gaps, made.f_max, 2)
    np.testing.assert_array_equal(read.instrument.orbits.position_tsx, keplerian_orbits().position_tsx)
    with pytest.raises(InputError, match="simulated only from 4e-05 Hz"):
        observe(tmp_path, f"[data]\nfile = {path}\nf_min = 2e-5")
    assert inject(configure(tmp_path, text)) == path
    with pytest.raises(InputError, match="holds other data"):
        inject(configure(tmp_path, text.replace("3e5", "4e5").replace("300000", "400000")))


def test_a_written_observation_reads_back_without_its_sources(tmp_path, noisy):
    write_data(tmp_path / "residual.h5", noisy, "residual")
    read = observe(tmp_path, "[data]\nfile = residual.h5")
    assert_same(read, noisy)
    assert (read.truths, read.psd, read.channels) == ({}, noisy.psd, noisy.channels)
