"""`ganglion eval` on packed pictures: the features, and the distances against SciPy's."""

import h5py
import numpy as np
import pytest
import scipy.linalg
from safetensors.numpy import load_file, save_file
from scipy.spatial.distance import cdist

import feature_nets
from harness import BUILD, Program

SIZE = (37, 33)


def pictures_of(path):
    with h5py.File(path) as file:
        return file["images"][:]


def rewritten(source, path, change):
    """A user's own HDF5 file, with the changed pictures of `source`."""
    with h5py.File(path, "w") as file:
        file["images"] = np.clip(change(pictures_of(source).astype(float)), 0, 255).astype(np.uint8)
    return path


@pytest.fixture(scope="module")
def sets(make_data):
    return make_data(13, SIZE), make_data(11, SIZE, seed=1)


@pytest.fixture(scope="module")
def compare(ganglion, sets):
    def run(metrics, *flags, data=sets[0], images=sets[1], **how):
        flags = f"--data={data}", f"--images={images}", f"--metrics={metrics}", *flags
        return (ganglion.refuses if "saying" in how else ganglion.json)("eval", *flags, **how)

    return run


@pytest.fixture(scope="module")
def networks(sets, tmp_path_factory):
    """For each network, its weights' file and NumPy's features of the first three pictures."""
    result = {}
    for network in (feature_nets.inception, feature_nets.dinov2):
        weights, path = {}, tmp_path_factory.mktemp("weights") / "weights.safetensors"
        features = network(pictures_of(sets[0])[:3], weights)
        save_file(weights, path)
        result[network.__name__] = path, features
    return result


def frechet(a, b, ddof):
    s1, s2 = np.cov(a.T, ddof=ddof), np.cov(b.T, ddof=ddof)
    # tr sqrt(S1 S2) by singular values, since sqrtm is unreliable where a covariance is singular.
    cross = (a - a.mean(0)) @ (b - b.mean(0)).T / np.sqrt((len(a) - ddof) * (len(b) - ddof))
    root = scipy.linalg.svdvals(cross).sum()
    return ((a.mean(0) - b.mean(0)) ** 2).sum() + np.trace(s1 + s2) - 2 * root


def share_inside(manifold, probes):
    radii = np.sort(cdist(manifold, manifold), 1)[:, 3]
    return (cdist(probes, manifold) <= radii).any(1).mean()


def kernel_distance(a, b):
    def mean_kernel(x, y):
        kernel = (x @ y.T / x.shape[1] + 1) ** 3
        return kernel[~np.eye(len(x), dtype=bool)].mean() if x is y else kernel.mean()

    return mean_kernel(a, a) + mean_kernel(b, b) - 2 * mean_kernel(a, b)


@pytest.mark.parametrize(
    ("network", "names", "ddof", "ranks"),
    [
        ("inception", ("fid50k_full", "pr50k3_full"), 0, 3),
        ("dinov2", ("fd_dinov2", "pr_dinov2"), 1, None),
    ],
)
def test_features_and_distances_match_numpy(
    compare, networks, tmp_path, network, names, ddof, ranks
):
    weights, expected = networks[network]
    out = tmp_path / "features.safetensors"
    flags = f"--metric-weights={weights}", f"--features={out}"
    scores = compare(",".join(names), *flags, ranks=ranks)
    real, fake = (load_file(out)[name].astype(float) for name in ("real", "generated"))

    # float32 through tens of layers; the pictures' features differ by far more.
    assert np.abs(real[:3] - expected).max() < 1e-4 * np.ptp(expected, axis=0).max() + 1e-5
    assert scores[names[0]] == pytest.approx(frechet(real, fake, ddof), rel=1e-5)
    assert scores[names[1] + "_precision"] == pytest.approx(share_inside(real, fake))
    assert scores[names[1] + "_recall"] == pytest.approx(share_inside(fake, real))
    assert set(scores["nonstandard"]) == set(scores) - {"nonstandard"}


@pytest.mark.parametrize("ranks", [None, 3])
def test_the_kernel_distance_is_the_unbiased_mmd(compare, networks, make_data, tmp_path, ranks):
    out = tmp_path / "features.safetensors"
    flags = f"--metric-weights={networks['dinov2'][0]}", f"--features={out}"
    scores = compare("kd_dinov2", *flags, images=make_data(13, SIZE, seed=2), ranks=ranks)
    real, fake = (load_file(out)[name].astype(float) for name in ("real", "generated"))
    assert scores["kd_dinov2"] == pytest.approx(kernel_distance(real, fake), abs=1e-5)


def test_large_sets_are_shared_among_the_ranks():
    Program(BUILD / "unit/test_distances")(ranks=3)


def test_no_score_depends_on_the_ranks_or_the_cache(compare, networks, tmp_path):
    metrics = "swd,fd_dinov2,kd_dinov2,pr_dinov2"
    flags = f"--metric-weights={networks['dinov2'][0]}", f"--metric-cache={tmp_path}"
    alone = compare(metrics, *flags)
    del alone["nonstandard"]
    cached = {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()}
    assert len(cached) == 2

    damaged, kept = cached
    damaged.write_bytes(damaged.read_bytes()[:-100] + bytes(100))
    spread = compare(metrics, *flags, ranks=2)
    assert {key: spread[key] for key in alone} == pytest.approx(alone, rel=1e-4, abs=1e-5)
    assert kept.stat().st_mtime_ns == cached[kept]
    assert damaged.read_bytes()[-100:] != bytes(100)


def test_swd_is_zero_for_equal_sets_and_grows_with_damage(compare, sets, tmp_path):
    noise = np.random.default_rng(0).normal(size=pictures_of(sets[0]).shape)
    scores = []
    for strength in (0, 4, 16, 64):
        noisy = rewritten(sets[0], tmp_path / "noisy.h5", lambda x, s=strength: x + s * noise)
        scores.append(compare("swd", images=noisy)["swd"])
    assert scores[0] == 0
    assert all(a < b for a, b in zip(scores, scores[1:], strict=False))


def test_swd_of_a_brighter_copy_is_its_mean_shadow(compare, make_data, tmp_path):
    """At one level, a shift by s deviations moves each unit projection by s |N(0,1)| on average."""
    dim = rewritten(make_data(64, (16, 16), 1), tmp_path / "dim.h5", lambda x: x // 2)
    bright = rewritten(dim, tmp_path / "bright.h5", lambda x: x + 20)
    patches = np.lib.stride_tricks.sliding_window_view(pictures_of(dim), (7, 7), (1, 2))
    expected = 1000 * 20 / patches.std() * np.sqrt(2 / np.pi)
    # The mean of 256 draws of |N(0,1)| has a deviation of 5%.
    assert compare("swd", data=dim, images=bright)["swd"] == pytest.approx(expected, rel=0.15)


def test_l1_and_psnr_compare_pair_by_pair(compare, sets, make_data):
    other = make_data(13, SIZE, seed=2)
    difference = (pictures_of(sets[0]).astype(float) - pictures_of(other)) / 255
    psnr = -10 * np.log10((difference**2).mean((1, 2, 3)))
    expected = {"l1": np.abs(difference).mean(), "psnr": psnr.mean()}
    assert compare("l1,psnr", images=other, ranks=2) == pytest.approx(expected)


def test_unsuitable_requests_are_refused(compare, networks, sets, tiny_data, tmp_path):
    weights = f"--metric-weights={networks['dinov2'][0]}"
    compare("fid50k_ful", saying="unknown metric")
    compare("fid50k_full", weights, saying="needs Inception's weights", ranks=2)
    compare("fd_dinov2", f"--metric-weights={sets[0]}", saying="no .pth or .safetensors")
    compare("fd_dinov2", weights, "--memory=1M", saying="--memory=")
    compare("l1", saying="paired")
    compare("swd", images=tiny_data, saying="Pack them alike")

    partial = load_file(networks["dinov2"][0])
    del partial["layernorm.bias"]
    save_file(partial, tmp_path / "partial")
    compare("fd_dinov2", f"--metric-weights={tmp_path / 'partial'}", saying="layernorm.bias")
