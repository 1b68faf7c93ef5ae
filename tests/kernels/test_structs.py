import numpy as np
import pytest

from statespeech.kernels import Block, Struct, Vector, Zeros

ROWS = 3


class Sample(Struct):
    count: int
    scale: float = 2.0
    given: Vector
    table = Zeros("ROWS, count + len(given)", int)
    points = Block("d, count")


def test_arrays_take_their_shapes_from_sizes_fields_and_constants():
    one = Sample({"d": 2}, count=17, given=np.ones(4))
    assert (one.table.shape, one.table.dtype, one.scale) == ((3, 21), np.int64, 2.0)
    assert one.points.shape == (2, 32) and one.points.ctypes.data % 64 == 0
    assert one.points is not Sample(d=2, count=17, given=np.ones(4)).points


def test_a_field_that_is_missing_or_laid_out_wrongly_is_refused():
    with pytest.raises(KeyError, match="given"):
        Sample(d=2, count=1, table=np.zeros((1, 1), int))
    with pytest.raises(TypeError, match="given must be a contiguous"):
        Sample(d=2, count=1, given=np.ones(4)[::2])
