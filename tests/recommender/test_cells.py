from datetime import UTC, datetime

import numpy as np
import pytest

from pipeline.recommender.cells import instants, names, numbers


def test_cells_of_one_type_are_read_as_mixed_ones_are():
    assert names(["007", 7]).tolist() == names(["007", 7.0, None]).tolist()[:2] == ["007", "7"]
    for cells in ([1, 2.5, None], ["1", np.float32(2.5), np.nan]):
        np.testing.assert_equal(numbers(cells, "value:price"), [1, 2.5, np.nan])
    expected = np.array(["1969-12-31T23:59:59", "2024-01-01"], "datetime64[ns]")
    seconds = [-1, 1_704_067_200]
    for cells in (seconds, np.array(seconds), [datetime.fromtimestamp(s, UTC) for s in seconds]):
        np.testing.assert_array_equal(instants(cells), expected, strict=True)


def test_milliseconds_do_not_wrap_round():
    with pytest.raises(ValueError, match="bounds"):
        instants([1_704_067_200_000])
