"""Tables in memory, from each library, with values missing."""

import awkward as ak
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from mixinfer.analysis.tables import column, columns_of, passing_rows
from mixinfer.files.selection import Selection

MASKED = np.ma.array([1.0, 2.0], mask=[False, True])
LIBRARIES = [dict, pd.DataFrame, pl.DataFrame, pa.table]


def passing(table, condition):
    return passing_rows(columns_of(table), Selection(condition)).tolist()


@pytest.mark.parametrize("table", [{"x": MASKED}, *(kind({"x": [1.0, None]}) for kind in [*LIBRARIES, ak.Array])])
def test_a_missing_number_decides_nothing(table):
    with pytest.raises(ValueError, match="NaN or a blank in row 1"):
        passing(table, "x > 0")
    assert passing(table, "isfinite(x) and x > 0") == [0]


@pytest.mark.parametrize("kind", LIBRARIES)
def test_missing_text_decides_nothing(kind):
    with pytest.raises(ValueError, match="NaN or a blank in row 1"):
        passing(kind({"x": ["a", None]}), "x != 'a'")


def test_bytes_are_text():
    assert passing({"x": np.array(["νμ".encode(), b"e"])}, "x == 'νμ'") == [0]


def test_a_matrix_keeps_its_mask():
    with pytest.raises(ValueError, match="masked in row 1"):
        column(columns_of(MASKED[:, None]), "column0")
