"""mixinfer demo."""

from dataclasses import replace
from itertools import count
from pathlib import Path

import click

from mixinfer.analysis.chain import analyze
from mixinfer.analysis.events import Events
from mixinfer.cli.options import NEW_FOLDER, Output, output_options, say
from mixinfer.datasets import telescope
from mixinfer.priors import LogNormal, Relative
from mixinfer.reporting.record import check_folder


@click.command()
@click.option("--mu", type=click.FloatRange(0, 1000), default=0.5, show_default=True, help="The true signal strength.")
@click.option("--events", type=click.IntRange(min=2000), default=100_000, show_default=True, help="Events to simulate.")
@click.option("--blind", is_flag=True, help="Give the expected results instead.")
@click.option("--seed", type=click.IntRange(0, 2**32 - 2), default=0, show_default=True)
@click.option("--output", "folder", type=NEW_FOLDER, help="Write the report and all results to this folder.")
@output_options
def command(mu: float, events: int, blind: bool, seed: int, folder: Path | None, output: Output) -> None:
    """Search for astrophysical neutrinos in a simulated telescope.

    It trains the penalized logit, chooses the cut and the bins, and gives the flux limit and three curves.
    Without --plot or --output, they are drawn to mixinfer-demo.png, or to the next name that is free.
    """
    if folder:
        check_folder(folder, output.overwrite, [output.plot, output.save])
    elif not output.plot:
        names = (Path(f"mixinfer-demo{f'-{number}' * (number > 1)}.png") for number in count(1))
        output = replace(output, plot=next(name for name in names if output.overwrite or not name.exists()))
    truth = "No events are observed." if blind else f"The observed events hold a true mu of {mu:g}."
    say(
        f"A simulated neutrino telescope expects {telescope.BACKGROUND_EVENTS:g} atmospheric events, and "
        f"{telescope.SIGNAL_EVENTS:g} astrophysical ones\nat mu = 1, a flux E²Φ of {telescope.FLUX:g} "
        f"GeV / (cm² s sr). {truth}\n"
    )
    simulation = telescope.simulate(events, seed=seed)
    table = dict(zip(telescope.FEATURES, simulation.features.T, strict=True))
    observed = dict(zip(telescope.FEATURES, telescope.observe(mu, seed=seed + 1).T, strict=True))
    analysis = analyze(
        Events(table, simulation.w_signal),
        Events(table, simulation.w_background),
        None if blind else observed,
        features=telescope.FEATURES,
        holdout=0.5,
        b=Relative(0.1),
        efficiency=LogNormal(1, 0.1),
        parameter="mu",
        flux=telescope.FLUX,
        flux_name="flux E²Φ",
        flux_unit="GeV / (cm² s sr)",
        level=output.level,
        prior=output.prior,
        seed=seed,
    )
    output.show(analysis.to_dict(), analysis.summary())
    output.write(analysis.curve, analysis.labelled_curves)
    if folder:
        analysis.save(folder, title="A simulated neutrino telescope", overwrite=output.overwrite)
    say(f"\nWrote {' and '.join(map(str, filter(None, [output.plot, folder and folder / 'report.html'])))}.")
