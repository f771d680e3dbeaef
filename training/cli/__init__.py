"""The `retina-lab` command. Each command imports what it needs: not all of them need torch."""

import typer

from app.cli import run
from training.cli import (
    evaluate,
    measure,
    prepare,
    saliency,
    selective_eating,
    table,
    train,
    validate,
)

cli = typer.Typer(
    help="Train, evaluate and validate model bundles.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
cli.command()(prepare.prepare)
cli.command()(train.train)
cli.command()(evaluate.evaluate)
cli.command()(validate.validate)
cli.command()(table.table)
cli.command()(selective_eating.selective_eating)
cli.command()(saliency.saliency)
cli.command()(measure.measure)


def main() -> None:
    run(cli)
