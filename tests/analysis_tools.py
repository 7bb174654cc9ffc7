"""Small event files, and the command line run in this process."""

import json
import shlex
import warnings

import numpy as np
from click.testing import CliRunner

from mixinfer.cli import main

SCORES = "analyze --signal signal.csv --background background.csv --observed observed.csv"


def run(command, *more):
    """The result of a command that must succeed."""
    result = CliRunner().invoke(main, [*shlex.split(command), *map(str, more)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def figures(command, *more):
    return json.loads(run(command, *more, "--json").stdout)


def refusal(command, *more):
    """The message of a command that must fail without a traceback."""
    result = CliRunner().invoke(main, [*shlex.split(command), *map(str, more)], catch_exceptions=False)
    assert result.exit_code != 0, result.output
    return " ".join(result.stderr.split())


def write_csv(path, **columns):
    np.savetxt(path, np.column_stack(list(columns.values())), "%.17g", ",", header=",".join(columns), comments="")


def toy_scores(seed=0):
    """Signal N(2, 1) and background N(0, 1); 500 background and 20 signal events are observed."""
    rng = np.random.default_rng(seed)
    observed = np.append(rng.normal(0, 1, 500), rng.normal(2, 1, 20))
    return {"signal": rng.normal(2, 1, 2000), "background": rng.normal(0, 1, 4000), "observed": observed}


def write_scores(folder):
    scores = toy_scores()
    for name, values in scores.items():
        write_csv(folder / f"{name}.csv", score=values)
    return scores


def toy_features(size, shift, rng):
    """Two features, of which x is normal around `shift` and y is noise."""
    return {"x": rng.normal(shift, 1, size), "y": rng.normal(0, 1, size)}


def assert_valid_hepdata(folder):
    with warnings.catch_warnings(action="ignore"):  # it uses deprecated names, and leaves files open
        from hepdata_validator.full_submission_validator import FullSubmissionValidator

        validator = FullSubmissionValidator()
        valid = validator.validate(directory=str(folder))
    assert valid, [each.message for messages in validator.get_messages().values() for each in messages]
