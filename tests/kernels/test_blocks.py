import os
import subprocess
import sys

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from statespeech.kernels import block, blocks

all_finite = numba.njit(lambda *arguments: blocks.all_finite(*arguments))
transpose = numba.njit(lambda *arguments: blocks.transpose(*arguments))
multiply = numba.njit(lambda *arguments: blocks.multiply(*arguments))
add_product = numba.njit(lambda *arguments: blocks.add_product(*arguments))


@pytest.mark.parametrize("count", [0, 1, 8, 9, 23])
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_bad_value_is_found_in_every_lane_and_ignored_in_the_padding(count, bad):
    for row, lane in np.ndindex(3, 32):
        x = np.full((3, 32), -1e308)
        x[row, lane] = bad
        assert all_finite(x, count) == (lane >= count)


@pytest.mark.parametrize(("rows", "columns"), [(4, 4), (5, 13), (12, 7), (0, 4)])
def test_transposing_touches_nothing_else(rows, columns):
    source, out, expected = np.arange(256.0).reshape(16, 16), np.full((16, 16), -1.0), np.full((16, 16), -1.0)
    transpose(source, out, rows, columns)
    expected[:columns, :rows] = source[:rows, :columns].T
    assert_array_equal(out, expected)


@pytest.mark.parametrize("rows", [1, 3, 7, 8, 17])
def test_products_with_a_triangular_factor_equal_numpy_s(rows):
    rng, x, out = np.random.default_rng(rows), block(19, 30), block(rows, 30)
    matrix, x[:, :30], out[:] = rng.normal(size=(rows, 19)), np.tril(rng.normal(size=(19, 30))), np.nan
    multiply(matrix, x, out, 30)
    add_product(matrix, x, out, 30)
    assert_allclose(out[:, :30], 2 * matrix @ x[:, :30], atol=1e-13)


@pytest.mark.parametrize(("count", "is_refused"), [(8, False), (9, True)])
def test_bounds_checks_see_a_vector_that_overruns_its_array(count, is_refused):
    program = (
        "import numba, numpy; from statespeech.kernels import blocks\n"
        f"numba.njit(lambda x: blocks.fill(x, 0.0, {count}))(numpy.ones((1, 12)))"
    )
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1"}
    run = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
    assert ("IndexError" in run.stderr, run.returncode) == (is_refused, is_refused)
