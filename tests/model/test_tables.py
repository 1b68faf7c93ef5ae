import datetime
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import statespeech as ss

PAIR = ss.Model(
    np.zeros((2, 2)), np.eye(2), 0.1, ss.PerSample(1.0), ss.Gaussian([0, 0], 2), states=["a", "b"], channels=["u", "v"]
)
UNNAMED = PAIR.replace(states=None, channels=None)
PUSHED = PAIR.replace(g=lambda u: u)
DAYS = np.array([0.0, 1, 2, 5, 6])
DATES = pd.DatetimeIndex(pd.Timestamp("2024-02-27") + pd.to_timedelta(DAYS, "D"), name="day")
Y = np.array([[1, 2], [np.nan, 3], [2, 5], [4, 4], [3, 7]])
TABLE = pd.DataFrame(Y, DATES, ["u", "v"])


def mean(t, y, model=PAIR, **options):
    return ss.filter(model, t, y, ss.EKF(), **options).mean


def times(t, **options):
    return ss.filter(PAIR, t, np.zeros((len(t), 2)), ss.EKF(), **options).t


@pytest.mark.parametrize(
    "t",
    [
        DATES,
        DATES.to_series(),
        DATES.to_numpy(),
        DATES.to_numpy("M8[D]"),
        DATES.as_unit("ns"),
        list(DATES),
        list(DATES.to_numpy()),
        list(DATES.to_pydatetime()),
        DATES.date,
        DATES.strftime("%Y-%m-%d"),
        DATES.to_period("D"),
        DATES.to_period("D").to_series(),
        list(DATES.to_period("D")),
        DATES.tz_localize("Asia/Tokyo"),
        DATES.tz_localize("Asia/Tokyo").to_series(),
        list(DATES.tz_localize("Asia/Tokyo")),
        DATES - DATES[0],
        list(DATES - DATES[0]),
        [datetime.timedelta(day) for day in DAYS],
    ],
)
def test_dates_of_every_type_count_in_the_unit_and_come_back_as_given(t):
    post = ss.filter(PAIR, t, Y, ss.EKF(), unit="D")
    assert_array_equal(post.t, DAYS)
    assert_array_equal(post.mean, mean(DAYS, Y))
    assert post.to_dataframe().index.equals(pd.Index(t))
    with pytest.raises(ss.ModelError, match="give unit="):
        mean(t, Y)


@pytest.mark.parametrize(
    ("unit", "days"),
    [("h", 1 / 24), ("W", 7), ("15min", 1 / 96), ("365.25D", 365.25), (pd.Timedelta("12h"), 0.5)],
)
def test_a_unit_may_be_a_multiple_or_a_duration(unit, days):
    assert_allclose(times(DATES, unit=unit), DAYS / days, 1e-15)


def test_no_digit_is_lost_between_nanoseconds_or_over_centuries():
    assert_array_equal(times(pd.date_range("2024", periods=3, freq="ns"), unit="ns"), [0, 1, 2])
    assert_array_equal(times(np.array(["1700", "2100"], "M8[ns]"), unit="D"), [0, 146_097])


def test_time_runs_on_evenly_when_the_clocks_change():
    t = pd.date_range("2024-10-27", periods=5, freq="h", tz="Europe/London")
    assert_array_equal(times(t, unit="h"), np.arange(5))
    assert_array_equal(times(list(t.to_pydatetime()), unit="h"), np.arange(5))


def test_the_origin_is_the_first_date_unless_given_and_a_duration_s_is_zero():
    assert_array_equal(times(DATES, unit="D", origin="2024-01-01"), DAYS + 57)
    assert_array_equal(times(pd.to_timedelta([2, 3], "h"), unit="h"), [2, 3])


@pytest.mark.parametrize(
    "t",
    [
        pd.date_range("2023-11", periods=6, freq="MS"),
        pd.date_range("2023-11", periods=6, freq="ME"),
        pd.date_range("2023-11", periods=6, freq="MS", tz="Europe/Paris"),
        pd.period_range("2023-11", periods=6, freq="M"),
        np.arange("2023-11", "2024-05", dtype="M8[M]"),
        [pd.Timestamp("2023-12-30") + pd.DateOffset(months=k) for k in range(6)],
    ],
)
def test_calendar_months_are_evenly_spaced(t):
    assert_array_equal(times(t, unit="M"), np.arange(6))
    post = ss.filter(PAIR.replace(w=1.0), t, np.zeros((6, 2)), ss.EKF(), unit="Y")
    assert_allclose(post.noise_per_sample, 12**0.5)


@pytest.mark.parametrize(
    ("t", "options", "message"),
    [
        (DATES, {"unit": "M"}, "no fixed length"),
        (DATES - DATES[0], {"unit": "Y"}, "no fixed length"),
        (DATES, {"unit": "m"}, "unit must be"),
        (DATES, {"unit": "0D"}, "unit must be"),
        (DATES, {"unit": 7}, "unit must be"),
        (DATES.insert(2, pd.NaT), {"unit": "D"}, r"t\[2\] is NaT"),
        ([*DATES, 7.0], {"unit": "D"}, r"t\[5\] is 7"),
        (DATES[::-1], {"unit": "D"}, "sorted"),
        (DAYS, {"origin": "2024-01-01"}, "origin="),
        (DATES.tz_localize("UTC"), {"unit": "D", "origin": "2024-01-01"}, "time zone"),
    ],
)
def test_dates_that_cannot_be_counted_are_refused(t, options, message):
    with pytest.raises(ss.ModelError, match=message):
        times(t, **options)


def test_columns_are_matched_by_name_whatever_their_order_and_type():
    expected = mean(DAYS, Y)
    wider = TABLE[["v", "u"]].assign(note="text")
    for table in wider, wider.convert_dtypes(), TABLE.astype(object).where(TABLE.notna(), pd.NA), pd.DataFrame(Y):
        assert_array_equal(mean(DATES, table, unit="D"), expected)
    assert_array_equal(mean(DATES, TABLE[["v", "u"]], UNNAMED, unit="D"), expected[:, ::-1])


@pytest.mark.parametrize(
    ("t", "y", "message"),
    [
        (DATES, TABLE.rename(columns={"v": "w"}), "0 named 'v'"),
        (DATES, TABLE[["u", "v", "u"]], "2 named 'u'"),
        (DATES, TABLE.assign(v="text"), "column 'v' of y"),
        (DATES, TABLE.shift(freq="D"), "index of y disagrees"),
        (DATES, TABLE.tz_localize("UTC"), "time zone"),
        (DATES, pd.concat({"ann": TABLE[::-1]}), "index of y disagrees"),
        (DAYS, TABLE[::-1], "index of y disagrees"),
        (DAYS, TABLE.set_axis(DAYS + 1), "index of y disagrees"),
        (np.arange(5), TABLE.set_axis(pd.Index([0, 1, 2, 5, 6], name="day")), "index of y disagrees"),
        (pd.Series(DAYS), pd.DataFrame(Y)[::-1], "another order"),
        (pd.DataFrame(DAYS), Y, "vector of times"),
        (DAYS[:, None], Y, "vector of times"),
    ],
)
def test_a_table_that_disagrees_with_the_model_or_with_t_is_refused(t, y, message):
    with pytest.raises(ss.ModelError, match=message):
        mean(t, y, unit="D")


def test_an_index_that_only_numbers_the_rows_or_that_the_user_has_counted_is_accepted():
    rows = TABLE.reset_index().set_axis([7, 3, 9, 4, 1])
    for t, y in (rows["day"], rows), (DATES, rows), (DAYS, rows), (DAYS, TABLE), (DAYS, TABLE.set_axis(DAYS)):
        assert_array_equal(mean(t, y, unit="D"), mean(DAYS, Y))


def test_results_make_tables_with_the_names():
    post = ss.smooth(PAIR, DATES, TABLE, ss.EKF(), unit="D", expect={"sum": lambda x: x.sum(), "x": lambda x: x})
    table = pickle.loads(pickle.dumps(post)).to_dataframe(quantiles=0.025)
    assert list(table) == ["a", "b", "a_std", "b_std", "a_2.5%", "b_2.5%", "sum", "x[0]", "x[1]"]
    assert_array_equal(table.iloc[:, :6], np.hstack([post.mean, post.std, post.quantile(0.025)]))
    pd.testing.assert_index_equal(table.index, DATES)
    prior = ss.forward(PAIR.replace(channels=["a", "v"]), [1990, 1991], ss.EKF()).to_dataframe()
    assert list(prior)[4:] == ["y_a", "v", "y_a_std", "v_std"]
    assert prior.index.dtype == np.int64


def test_many_paths_make_a_table_with_two_levels():
    paths = ss.simulate(PAIR, DATES, 3, unit="D", seed=0)
    table = paths.to_dataframe()
    assert table.index.names == ["path", "day"]
    assert_array_equal(table.loc[2], np.hstack([paths.x[2], paths.y[2]]))
    assert_array_equal(mean(DATES, table.loc[2], unit="D"), mean(DAYS, paths.y[2]))
    assert list(ss.simulate(UNNAMED, DAYS).to_dataframe()) == ["x[0]", "x[1]", "y[0]", "y[1]"]


def test_plots_show_the_names_and_the_dates():
    (panel,) = ss.filter(PAIR, DATES, TABLE, ss.EKF(), unit="D").plot(states="b").axes
    assert panel.get_ylabel() == "b"
    assert_array_equal(panel.lines[0].get_xdata(), DATES)
    assert [one.get_ylabel() for one in ss.simulate(PAIR, DATES, unit="D").plot().axes] == ["a", "b", "u", "v"]


def test_a_stream_takes_rows_and_chunks_and_dates_its_lagged_estimates():
    push = TABLE.fillna(0).set_axis(["left", "right"], axis=1)
    online = ss.Online(PUSHED, ss.EKF(), lag=2, unit="D")
    assert online.update(DATES[0], TABLE.iloc[0, ::-1], push.iloc[0]) is None
    early = online.update(DATES[1:4], TABLE[1:4], push.iloc[1:4, ::-1])
    online = pickle.loads(pickle.dumps(online))
    with pytest.raises(ss.ModelError, match="earlier times were dates"):
        online.update(6.0, Y[4], push.iloc[4])
    assert online.update(DATES[4], TABLE.iloc[4], push.iloc[4, ::-1]).date == DATES[2]
    assert online.latest.date == DATES[4]
    assert early.to_dataframe().index.equals(DATES[:2])
    assert online.pending().to_dataframe().index.equals(DATES[3:])
    assert_allclose(online.latest.mean, mean(DAYS, Y, PUSHED, inputs=push.to_numpy())[-1])


def test_a_simulator_keeps_its_first_origin():
    simulator = ss.Simulator(PAIR, unit="D", seed=0)
    pieces = [simulator.advance(t).to_dataframe() for t in (DATES[0], DATES[1:3], DATES[3:])]
    whole = ss.simulate(PAIR, DATES, unit="D", seed=0).to_dataframe()
    pd.testing.assert_frame_equal(pd.concat(pieces), whole, check_names=False)


@pytest.mark.parametrize("verb", [ss.filter, ss.smooth])
def test_many_series_give_a_list_of_what_each_would_alone(verb):
    def alone(t, y, inputs):
        return verb(PUSHED, t, y, ss.EKF(), inputs=inputs, unit="D")

    ys, push = np.stack([Y, Y + 1]), np.arange(20.0).reshape(2, 5, 2)
    later = TABLE[2:]
    for given, each in [
        ((DAYS, ys, push), zip([DAYS] * 2, ys, push)),
        ((DAYS, list(ys), push[0]), zip([DAYS] * 2, ys, [push[0]] * 2)),
        (([DATES, later.index], [TABLE, later], [push[0], Y[2:]]), [(DAYS, Y, push[0]), (DAYS[2:], Y[2:], Y[2:])]),
    ]:
        for found, parts in zip(alone(*given), each, strict=True):
            assert_allclose(found.mean, alone(*parts).mean)
    with pytest.raises(ss.ModelError, match="in series 1, y has 1 columns"):
        alone(DAYS, [Y, Y[:, :1]], push)


def test_each_of_many_series_has_its_own_seed():
    first, second = ss.filter(PAIR, DAYS, [Y, Y], ss.Zakai(100), seed=3)
    assert first.seed == 3
    assert first.log_likelihood != second.log_likelihood
    assert_array_equal(ss.filter(PAIR, DAYS, Y, ss.Zakai(100), seed=second.seed).mean, second.mean)


def test_fit_takes_dated_tables():
    model = PAIR.replace(w=ss.PerSample(lambda p: p.noise), params={"noise": 1.0})
    found = ss.fit(model, [DATES, DATES[1:]], [TABLE, TABLE.iloc[1:, ::-1]], free="noise", unit="D")
    assert found.params == ss.fit(model, [DAYS, DAYS[1:] - 1], [Y, Y[1:]], free="noise").params


@pytest.mark.parametrize("t", [DAYS, [0, 1, 1, 2]])
def test_a_model_with_no_h_has_states_and_no_samples(t):
    model = PAIR.replace(h=None, w=None, channels=None)
    path, piece = ss.simulate(model, t, seed=0), ss.Simulator(model, seed=0).advance(t)
    assert path.y is None and piece.y is None
    assert_array_equal(path.x, piece.x)
    assert list(path.to_dataframe()) == [panel.get_ylabel() for panel in path.plot().axes] == ["a", "b"]
    for method in ss.EKF(), ss.UKF(), ss.Zakai(4000), ss.Ensemble(4000), ss.Grid(), ss.AnalysisBySynthesis():
        prior = ss.forward(model, t, method, seed=0)
        assert_allclose(prior.std[:, 0], np.sqrt(4 + 0.01 * np.array(t)), 0.05)
        assert prior.y_mean is None and prior.forecast(9).std.shape == (2,)
    assert "noise" not in repr(path) + repr(prior)


def test_a_model_with_no_w_has_exact_samples():
    path = ss.simulate(PAIR.replace(w=None), DAYS)
    assert_array_equal(path.y, path.x)


def test_pandas_is_not_imported_for_numpy_s_dates():
    script = """import sys, numpy as np, statespeech as ss
model = ss.Model(np.zeros((2, 2)), np.eye(2), 0.1, ss.PerSample(1.0), ss.Gaussian([0, 0], 2))
t = np.arange("2024-01", "2024-06", dtype="M8[M]")
ss.filter(model, t[:3], np.zeros((3, 2)), ss.EKF(), unit="M").forecast(t[3:])
assert "pandas" not in sys.modules"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_start_s_names_must_be_in_the_states_order():
    start = pd.Series({"b": 5.0, "a": 1.0})
    assert ss.simulate(ss.Model(x0=start, states=["b", "a"]), [0, 1]).x[0].tolist() == [5, 1]
    for x0 in start, ss.Gaussian(start, 1), ss.Gaussian([0, 0], start):
        with pytest.raises(ss.ModelError, match="reorder"):
            ss.Model(x0=x0, states=["a", "b"])
