"""mixinfer count."""

from typing import Any

import click

from mixinfer.cli.cls import ClsRequest, cls_options
from mixinfer.cli.options import PRIOR_HELP, Output, integration_options, output_options, prior_options
from mixinfer.cli.reports import Destination, report_options
from mixinfer.models.counting import CountingModel


@click.command(epilog=PRIOR_HELP)
@click.argument("n", type=click.IntRange(min=0))
@prior_options
@click.option("--signal", type=float, help="The count that a theory predicts, which enables --parameter mu.")
@cls_options
@integration_options
@report_options
@output_options
def command(
    n: int,
    b: Any,
    efficiency: Any,
    signal: float | None,
    frequentist: ClsRequest,
    destination: Destination,
    output: Output,
    **options: Any,
) -> None:
    """The curve for one observed count, N ~ Poisson(b + s * efficiency).

    Example: mixinfer count 7 --b 3+-0.5 --efficiency 0.8+-0.08
    """
    if b is None:
        raise click.UsageError("Give the expected background, as in --b 3+-0.5, or --b 0 for none.")
    destination.refuse_early(output := frequentist.at_one_level(output))
    model = CountingModel(b, 1.0 if efficiency is None else efficiency, signal=signal)
    curve = model.marginal_likelihood(n, **options)
    figures, text = curve.to_dict(output.level, output.prior), curve.summary(output.level, output.prior)
    shown, text = frequentist.beside(figures, text, model, n, options["seed"])
    output.show(shown, text)
    output.write(curve)
    destination.write_for(model, n, curve, shown, output, options["seed"])
