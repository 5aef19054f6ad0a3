"""The samplers against their densities, which are written out again here."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from unbraid import InputError
from unbraid.datasets import Box, CubeGrid, HollowBall, PowerDistance, Process, scenario
from unbraid.datasets._scenarios import relative_density

NAMES = ["simple-box", "complex-box", "hollow-ball", "cube-grid"]
NODES, BINS = 400, 8


def plane(name):
    """A fine grid over the space, and on it the marginal and Q, both 0 outside."""
    low = 0 if "box" in name else -1
    ticks = low + (1 - low) * (np.arange(NODES) + 0.5) / NODES
    x, y = np.meshgrid(ticks, ticks, indexing="ij")
    marginal = q = np.ones_like(x)
    if name == "complex-box":
        normal = stats.multivariate_normal([0.5, 0.5], 0.25**2 * np.array([[1, 0.7], [0.7, 1]]))
        marginal = normal.pdf(np.dstack([x, y]))
        q = np.where((x // 0.25 + y // 0.25) % 2 == 0, 1, 0.1)
    elif name == "hollow-ball":
        q = 1.0 * (np.abs(np.hypot(x, y) - 0.75) < 0.25)
        marginal = q / np.hypot(x, y)
    elif name == "cube-grid":
        marginal = q = 1.0 * (np.minimum(np.abs(x), np.abs(y)) > 0.1)
    return low, np.dstack([x, y]), marginal, q


def p_value(points, density, low):
    expected = density.reshape(BINS, -1, BINS, NODES // BINS).sum((1, 3))
    expected = expected / expected.sum() * len(points)
    found = np.histogram2d(*points.T, BINS, [[low, 1]] * 2)[0]
    common = expected > 10
    assert found[~common].sum() <= 2 * expected[~common].sum() + 5
    return stats.chi2.sf(
        (np.square(found - expected)[common] / expected[common]).sum(), common.sum()
    )


@pytest.mark.parametrize("name", NAMES)
def test_marginals(name):
    low, nodes, marginal, _ = plane(name)
    points = scenario(name, 2).sample(40_000, 0)
    assert p_value(points, marginal, low) > 1e-3
    assert p_value(points, marginal * (3 + nodes[..., 0]), low) < 1e-6
    ratios = relative_density(name, nodes)[marginal > 0] / marginal[marginal > 0]
    np.testing.assert_allclose(ratios, ratios[0])


@pytest.mark.parametrize(("beta", "sigma"), [(0.5, 0.05), (1, 0.2), (5, 0.5)])
@pytest.mark.parametrize("name", NAMES)
def test_partners_of_a_point_near_the_walls(name, beta, sigma):
    low, nodes, _, q = plane(name)
    usual, anchor = scenario(name, 2, beta=beta, sigma=sigma), np.array([0.15, 0.9])
    process = Process(usual.space, usual.distance, lambda n, _: np.tile(anchor, (n, 1)), usual.q)
    density = q * np.exp(-(np.abs((nodes - anchor) / sigma) ** beta).sum(-1))
    assert p_value(process.pairs(30_000, 0)[1], density, low) > 1e-3


@pytest.mark.parametrize("name", ["complex-box", "hollow-ball"])
def test_a_series_settles_to_q_times_z(name):
    low, nodes, _, q = plane(name)
    ticks = nodes[:, 0, 0]
    kernel = np.exp(-np.abs(ticks[:, None] - ticks) / 0.6)
    series = scenario(name, 2, sigma=0.6).series(24_000, 0)
    assert p_value(series[::6], q * (kernel @ q @ kernel), low) > 1e-3


def test_a_series_has_the_steps_of_the_pairs_even_if_few_rows_are_accepted_whole():
    process = scenario("simple-box", 40, beta=5)
    steps, (s, s_tilde) = np.diff(process.series(600, 0), axis=0), process.pairs(2000, 0)
    assert steps.std() == pytest.approx((s_tilde - s).std(), rel=0.03)


@pytest.mark.parametrize("beta", [0.3, 1, 2, 5, 30])
def test_steps_are_generalised_normal(beta):
    steps = PowerDistance([beta, 1], [0.2, 3]).steps((20_000, 2), np.random.default_rng(0))
    assert stats.kstest(steps[:, 0], stats.gennorm(beta, scale=0.2).cdf).pvalue > 1e-3
    assert stats.kstest(steps[:, 1], stats.laplace(scale=3).cdf).pvalue > 1e-3


def test_ten_dimensions():
    radii = np.linalg.norm(scenario("hollow-ball").sample(20_000, 0), axis=1)
    assert stats.kstest(radii, stats.uniform(0.5, 0.5).cdf).pvalue > 1e-3
    s, s_tilde = scenario("complex-box", 11).pairs(20_000, 0)
    coupled = np.arange(11)[:, None] // 2 == np.arange(11) // 2
    assert np.corrcoef(s.T)[coupled].min() > 0.55
    assert np.abs(np.corrcoef(s.T)[~coupled]).max() < 0.03
    assert ((s_tilde // 0.25).sum(1) % 2 == 0).mean() == pytest.approx(1 / 1.1, abs=0.01)


@given(st.sampled_from(NAMES), st.integers(1, 12), st.sampled_from([1, 5]), st.integers(1, 50))
def test_samples_lie_in_the_space_and_follow_the_seed(name, n_factors, beta, count):
    process = scenario(name, n_factors, beta=beta)
    for points in (*process.pairs(count, count), process.series(count, count)):
        assert points.shape == (count, n_factors)
        assert process.space.contains(points).all()
    np.testing.assert_array_equal(process.pairs(count, 1), process.pairs(count, 1))


def test_a_users_own_space_and_distance():
    class Triangle:
        n_factors = 2

        def contains(self, points):
            return (points > 0).all(1) & (points.sum(1) < 1)

        def sample(self, count, rng):
            return rng.dirichlet([1, 1, 1], count)[:, :2]

    class Round:
        def steps(self, shape, rng):
            return rng.normal(scale=0.01, size=shape)

    s, s_tilde = Process(Triangle(), Round()).pairs(5000, 0)
    assert s_tilde.sum(1).max() < 1
    assert (s - s_tilde).std() == pytest.approx(0.01, rel=0.05)


LAPLACE = PowerDistance(1, 0.05)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: HollowBall(3, r=1, R=1), "r below R"),
        (lambda: CubeGrid(3, b=1), "b below 1"),
        (lambda: Box(3, 1, 0), "low < high"),
        (lambda: Box(0), "n_factors"),
        (lambda: PowerDistance(0, 1), "beta must be"),
        (lambda: PowerDistance(1, [1, np.nan]), "sigma must be"),
        (lambda: scenario("simple-box", beta=-1), "beta must be"),
        (lambda: scenario("cube-grid", beta=3), "Give sigma"),
        (lambda: scenario("ring"), "'hollow-ball'"),
        (lambda: Process(Box(3), PowerDistance([1, 2], 1)), "2 entries for 3 factors"),
        (lambda: Process("box", LAPLACE), "space needs"),
        (lambda: Process(Box(3), lambda a, b: a - b), "distance needs"),
        (lambda: Process(Box(3), LAPLACE, q=lambda s: 2 + s[:, 0]).pairs(9), "from 0 to 1"),
        (lambda: Process(Box(3), LAPLACE, lambda n, _: np.zeros((n, 2))).sample(9), "must give"),
        (lambda: Process(Box(3), LAPLACE, lambda n, _: np.full((n, 3), 2)).sample(1), "Only 0 of"),
        (lambda: Process(Box(3), LAPLACE, q=lambda s: 0 * s[:, 0]).series(10**6), "Only 0 of"),
        (lambda: scenario("hollow-ball", sigma=5).pairs(10**5), "Lower sigma"),
        (lambda: scenario("simple-box", sigma=1e4).pairs(1), "Lower sigma"),
        (lambda: scenario("simple-box", 2, beta=1e-3, sigma=1).pairs(100), "Lower sigma"),
        (lambda: Process(HollowBall(9, 1 - 1e-9), LAPLACE).series(10**6), "widen the space"),
    ],
)
def test_the_impossible_is_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_a_few_hopeless_rows_among_many_easy_ones_do_not_hang():
    process = Process(Box(1), PowerDistance(50, 0.01), q=lambda s: 1.0 * (s[:, 0] > 0.012))
    with pytest.raises(InputError, match="accepted"):
        process.pairs(10_000, 0)
