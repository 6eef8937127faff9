import numpy as np
import pytest
from scipy import stats

from mithridate.engine import seeds
from mithridate.engine.statistics import Estimate, paired_estimate


@pytest.mark.parametrize("shape", [(12, 1), (1, 12)])
def test_with_one_factor_it_is_students_interval(shape):
    values = np.random.default_rng(0).normal(size=shape)
    estimate = paired_estimate(values)
    expected = stats.ttest_1samp(values.ravel(), 0).confidence_interval()
    assert (estimate.low, estimate.high) == pytest.approx(tuple(expected))


@pytest.mark.parametrize(
    ("by_target", "by_seed", "noise"), [(1, 0, 0.3), (0, 0, 1), (0.5, 0.1, 1), (0, 1, 0.3)]
)
def test_intervals_cover_the_truth(by_target, by_seed, noise):
    rng, covered = np.random.default_rng(0), 0
    for _ in range(2000):
        parts = [rng.normal(size=shape) for shape in ((50, 1), (1, 3), (50, 3))]
        estimate = paired_estimate(by_target * parts[0] + by_seed * parts[1] + noise * parts[2])
        covered += estimate.low <= 0 <= estimate.high
    assert 0.92 < covered / 2000 < 0.995


def test_degenerate_samples():
    assert paired_estimate(np.array([[0.5]])) == Estimate(0.5, None, None)
    assert paired_estimate(np.zeros((4, 3))) == Estimate(0, 0, 0)
    assert paired_estimate(np.array([[0.0, 1.0]]), bound=1) == Estimate(0.5, -1, 1)


def test_lots_are_uniform_and_belong_to_their_rows():
    rows = np.argwhere(np.ones((20, 5, 20)))
    lots = seeds.lots(7, rows)
    assert stats.kstest(lots, "uniform").pvalue > 0.01
    assert abs(np.corrcoef(lots, seeds.lots(8, rows))[0, 1]) < 0.1
    np.testing.assert_array_equal(seeds.lots(7, rows[::-3]), lots[::-3])
