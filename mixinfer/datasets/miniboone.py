"""Byron Roe's MiniBooNE events, which Neal's notes use: electron neutrinos among muon neutrinos."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pandas as pd

from mixinfer.files import read_columns
from mixinfer.support.saving import PathLike
from mixinfer.support.validation import Array

OPENML_ID = 41150
FEATURES = 50
LABEL = "signal"


def load_miniboone(path: PathLike | None = None, *, data_home: PathLike | None = None) -> tuple[Array, Array]:
    """The features, of shape (events, 50), and whether each event is signal.

    The full set has 130,064 simulated events, of which 36,499 are signal. Some rows are −999 throughout.
    Credit: Byron Roe and the MiniBooNE collaboration; UCI data set 199, OpenML data set 41150.

    Parameters
    ----------
    path
        A local copy: UCI's ``MiniBooNE_PID.txt``, or a table with a column ``signal`` and the 50 features.
        Without it, scikit-learn downloads the data from OpenML, once.
    data_home
        Where scikit-learn keeps its downloads.

    Returns
    -------
    features, is_signal
        Two arrays, with a row for each event.
    """
    if path is None:
        return _split_label(_download(data_home), "The OpenML data set")
    header: list[bytes] = []
    if Path(path).is_file():  # else it is a pattern
        with Path(path).open("rb") as file:
            header = file.readline(200).split()
    if len(header) == 2 and all(each.isdigit() for each in header):
        return _split_label(_read_uci(Path(path), *map(int, header)), str(path))
    return _split_label(pd.DataFrame(read_columns(path, "*")), str(path))


def _download(data_home: PathLike | None) -> pd.DataFrame:
    from sklearn.datasets import fetch_openml

    try:
        # As categories, the labels True and False make scikit-learn 1.9 fail under pandas 3.
        options = {"as_frame": True, "read_csv_kwargs": {"dtype": None}}
        fetched = fetch_openml(data_id=OPENML_ID, data_home=data_home and str(data_home), **options)
    except OSError as error:
        raise OSError(f"MiniBooNE could not be fetched from OpenML ({error}). Give a local copy as path.") from error
    return fetched.data.assign(**{LABEL: fetched.target})


def _read_uci(path: Path, signal: int, background: int) -> pd.DataFrame:
    """The first line holds the numbers of signal and background events, which follow in that order."""
    table = pd.read_csv(path, sep=r"\s+", skiprows=1, header=None, dtype=float)
    if len(table) != signal + background:
        raise ValueError(f"{path} announces {signal + background} events but holds {len(table)}; is it cut short?")
    return table.assign(**{LABEL: np.arange(len(table)) < signal})


def _split_label(table: pd.DataFrame, name: str) -> tuple[Array, Array]:
    if LABEL not in table or table.shape[1] != FEATURES + 1:
        raise ValueError(
            f"{name} is not MiniBooNE, which has {FEATURES} features and a column {LABEL!r}; "
            f"it has {table.shape[1]} columns, {'with' if LABEL in table else 'without'} that one."
        )
    labels = table[LABEL].astype(str).str.lower().str.removesuffix(".0")
    if not labels.isin(["true", "false", "1", "0"]).all():
        raise ValueError(f"The column {LABEL!r} of {name} must hold only true and false, or 1 and 0.")
    features = table.drop(columns=LABEL).to_numpy(float)
    if np.isnan(features).any():
        raise ValueError(f"{name} has rows with fewer than {FEATURES} values; is it cut short?")
    return features, labels.isin(["true", "1"]).to_numpy()
