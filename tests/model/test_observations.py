import numpy as np
import pandas as pd
import pytest
from scipy import stats

import statespeech as ss

STILL = ss.Model(g=0, h=np.eye(2), v=0, w=1.0, x0=[0, 0])
T = np.arange(20_000) * 0.01
FACTOR = np.array([[1.0, 0.0, 2.0], [0.5, 1.0, -1.0]])


@pytest.mark.parametrize(
    ("w", "cov"),
    [
        (0.2, 4 * np.eye(2)),
        (FACTOR, 100 * FACTOR @ FACTOR.T),
        (lambda t: FACTOR * (t < 1e9), 100 * FACTOR @ FACTOR.T),
        (ss.PerSample([0.2, 3]), np.diag([0.04, 9])),
        (ss.PerSample(cov=[4, 9]), np.diag([4, 9])),
        (ss.PerSample(cov=FACTOR @ FACTOR.T), FACTOR @ FACTOR.T),
    ],
)
def test_each_form_of_noise_has_its_covariance_in_simulations_and_in_likelihoods(w, cov):
    model = STILL.replace(w=w)
    y = ss.simulate(model, T, seed=0).y
    assert np.abs(np.cov(np.linalg.solve(np.linalg.cholesky(cov), y.T)) - np.eye(2)).max() < 0.04
    y = y[:10].copy()
    y[3, 0] = y[5] = np.nan
    expected = stats.multivariate_normal(cov=cov).logpdf(np.delete(y, [3, 5], axis=0)).sum()
    expected += stats.norm(scale=cov[1, 1] ** 0.5).logpdf(y[3, 1])
    for method in (ss.EKF(), ss.Zakai(10)):
        assert ss.filter(model, T[:10], y, method).log_likelihood == pytest.approx(expected)


def test_each_frame_can_have_its_own_noise():
    sizes, y = np.array([[1.0, 2.0], [3.0, 4.0]]), np.ones((2, 2))
    post = ss.filter(STILL.replace(w=ss.PerSample(lambda t, u: u)), [0, 1], y, ss.EKF(), inputs=sizes)
    assert post.log_likelihood == pytest.approx(stats.norm(scale=sizes).logpdf(y).sum())


def test_deleting_a_row_and_setting_it_to_nan_agree():
    model, t = STILL.replace(g=-np.eye(2), v=1), T[:9]
    y = ss.simulate(model, t, seed=0).y
    y[4] = np.nan
    kept = np.arange(9) != 4
    gap, cut = ss.filter(model, t, y, ss.EKF()), ss.filter(model, t[kept], y[kept], ss.EKF(), frame=0.01)
    np.testing.assert_allclose(gap.mean[kept], cut.mean)
    assert gap.log_likelihood == pytest.approx(cut.log_likelihood)


def test_masked_values_are_missing():
    masked = np.ma.array([[1, 99], [2, 3]], mask=[[0, 1], [0, 0]])
    for y in (masked, pd.DataFrame([[1, None], [2, 3]], dtype="Int64")):
        np.testing.assert_array_equal(ss.filter(STILL, [0, 1], y, ss.EKF()).innovations, [[1, np.nan], [2, 3]])


def test_summaries_show_the_noise_on_each_sample():
    run = ss.simulate(STILL.replace(w=0.5), T[:5])
    assert "noise per sample: [5. 5.]" in repr(run)
    assert "noise per sample: [10. 10.]" in repr(ss.filter(STILL, run.t, run.y, ss.EKF()))


def test_student_noise_is_simulated_with_its_own_tails():
    y = ss.simulate(STILL.replace(w=ss.StudentT([1, 2], dof=3)), T, seed=0).y
    assert stats.kstest(y[:, 1] / 2, stats.t(3).cdf).pvalue > 0.01


def test_a_density_sees_partly_missing_rows_and_skips_empty_ones():
    density = ss.Density(lambda y, hx, t: np.sum(np.where(np.isnan(y), -10.0, -((y - hx) ** 2))))
    y = [[1, 2], [np.nan, 3], [np.nan, np.nan]]
    post = ss.filter(STILL.replace(w=density), [0, 1, 2], y, ss.Zakai(10))
    np.testing.assert_allclose(post.log_likelihoods, [-5, -19, 0])


def test_a_density_is_simulated_only_with_its_sampler():
    def poisson(y, hx, t):
        return stats.poisson.logpmf(y[0], hx[0] + hx[1])

    model = STILL.replace(w=ss.Density(poisson), x0=[3, 4])
    assert ss.simulate(model, [0, 1]).y is None
    model = model.replace(w=ss.Density(poisson, sample=lambda hx, t, rng: rng.poisson(hx.sum()), channels=1))
    y = ss.simulate(model, T[:2000], seed=0).y
    assert stats.ttest_1samp(y[:, 0], 7).pvalue > 0.01
    assert ss.filter(model, T[:3], y[:3], ss.Zakai(4)).log_likelihood == pytest.approx(
        stats.poisson.logpmf(y[:3], 7).sum()
    )


ROWS = np.array([[1, 1], [np.nan, np.nan], [2, np.nan]])
WANDERING = ss.Model(np.zeros((2, 2)), np.eye(2), 0.1, ss.PerSample(1.0), ss.Gaussian([0, 0], 2))


@pytest.mark.parametrize(
    "y",
    [
        [np.ma.masked_equal(row, -999) for row in np.nan_to_num(ROWS, nan=-999)],
        [[1, 1], None, [2, None]],
        [(1, 1), np.ma.masked, (2, pd.NA)],
        pd.Series([[1, 1], None, [2, np.nan]]),
    ],
)
def test_masked_rows_and_none_are_missing(y):
    expected = ss.filter(WANDERING, [0, 1, 2], ROWS, ss.EKF()).mean
    np.testing.assert_array_equal(ss.filter(WANDERING, [0, 1, 2], y, ss.EKF()).mean, expected)


@pytest.mark.parametrize("method", [ss.EKF(), ss.UKF(), ss.Zakai(), ss.Ensemble(), ss.Grid()], ids=repr)
def test_the_inputs_of_a_missing_sample_may_be_missing_unless_something_else_reads_them(method):
    by_row = WANDERING.replace(w=ss.PerSample(lambda u: u), h=lambda x, u: x * u)
    found = ss.filter(by_row, [0, 1, 2], ROWS, method, inputs=ROWS * 0 + 1, seed=0)
    expected = ss.filter(by_row, [0, 1, 2], ROWS, method, inputs=np.ones((3, 2)), seed=0)
    np.testing.assert_allclose(found.mean, expected.mean)
    for changes, place in ({"g": lambda u: u}, r"\[1, 0\]"), ({"w": ss.PerSample(lambda u: u[1])}, r"\[2, 1\]"):
        with pytest.raises(ss.ModelError, match=f"inputs{place} is nan"):
            ss.filter(by_row.replace(**changes), [0, 1, 2], ROWS, method, inputs=ROWS * 0 + 1)


DATES = pd.date_range("2024", periods=3, freq="s", tz="UTC")
NAIVE = DATES.tz_localize(None)


@pytest.mark.parametrize("t", [DATES, pd.Series(DATES), list(DATES), NAIVE, DATES - DATES[0], list(NAIVE.values)])
def test_dates_are_refused_and_never_read_as_numbers(t):
    with pytest.raises(ss.ModelError, match="dates or durations"):
        ss.filter(WANDERING, t, ROWS, ss.EKF())


@pytest.mark.parametrize("spacing", [1e-3, 1 / 44100, 0.0123456789])
@pytest.mark.parametrize("step", [None, 1.0])
def test_seconds_since_1970_do_not_drift(spacing, step):
    t = 1.7e9 + np.arange(200_001) * spacing
    x = ss.simulate(ss.Model(1.0, lambda x: x, 0, ss.PerSample(1.0), 0.0), t, step=step, seed=0).x[:, 0]
    np.testing.assert_allclose(x, t - t[0], atol=1e-4)
