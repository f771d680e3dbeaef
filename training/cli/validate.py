"""`retina-lab validate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from app.exchange.sheets import column_name
from app.screening.criteria import MIN_EYES, criteria, named
from app.screening.findings import OTHER_ABNORMALITY
from app.screening.refusal import Refusal
from training.cli import options

if TYPE_CHECKING:
    from training.validation.site import SiteStudy


def validate(
    labels: options.Labels,
    out: Annotated[Path, typer.Option(help="Where to write the report and the new bundle.")],
    site: Annotated[
        str | None,
        typer.Option(help="The site, as its keys name it.", show_default="the table's, or default"),
    ] = None,
    without: Annotated[
        list[str] | None, typer.Option(help="Switch a disease off at this site.")
    ] = None,
    models: options.Models = None,
    images: options.Images = None,
    columns: options.Columns = None,
    values: options.Values = None,
) -> None:
    """Calibrate a bundle on some of a site's patients, and test it on the others.

    The grades must have been made without seeing the machine's answer.
    Exits with 1, and writes no new evidence, unless the evidence is enough.
    """
    with options.needing("lab"), options.open_examiner(models) as examiner:
        from training.validation.eyes import find_images
        from training.validation.report import write_report
        from training.validation.site import (
            check_destination,
            study_site,
            withdraw_evidence,
            write_validated,
        )

        bundle, known = examiner.networks.bundle, list(examiner.rulebook.diseases)
        diseases = _assessed(known, [column_name(name) for name in without or ()])
        check_destination(bundle, out)
        read = dict.fromkeys([*known, OTHER_ABNORMALITY])
        table = options.read_table(labels, read, images, columns, values, need_files=False)
        if name := next((name for name in named(diseases) if name not in table.diseases), None):
            advice = f"Add it, name yours with --column YOURS={name}, or pass --without {name}."
            raise Refusal("missing_column", f"{labels.name} has no column {name}. {advice}")
        study = study_site(examiner, find_images(table, images), site, diseases)
        _show(study, same_folder=bundle.folder.resolve() == out.resolve())
        if withdraw_evidence(study, out):
            print(
                f"The bundle in {out} has lost its earlier evidence for what failed. "
                "Restart any service that uses it."
            )
        print(f"Report: {write_report(study, out)}")
        if not study.passed:
            print("Nothing was validated, and no bundle was written.")
            raise typer.Exit(1)
        options.say_written(write_validated(study, bundle, out))


def _assessed(known: list[str], off: list[str]) -> list[str]:
    diseases = [name for name in known if name not in off]
    if not named(diseases) or set(off) - set(named(known)):
        some = ", ".join(named(known))
        raise Refusal("unknown_disease", f"--without takes some, not all, of {some}.")
    return diseases


def _show(study: "SiteStudy", same_folder: bool) -> None:
    from app.exchange.wording import CAMERAS
    from training.cli.output import markdown

    for trial in study.trials:
        camera, verdict = trial.validation.camera, "Not validated" if trial.missing else "Validated"
        print(f"{verdict} at site {study.site} for {CAMERAS[camera]}.")
        for line in trial.missing:
            print(f"  - {line}")
        if not (trial.missing or any(each.cleared for each in trial.tested)):
            print("It would have cleared no test eye, so it is safe but saves no work.")
        for name, tally in trial.validation.sensitivity.items():
            if tally.eyes < MIN_EYES:
                print(f"Grade more eyes that have {name}, or pass --without {name}.")
        if trial.missing and not same_folder and study.rulebook.is_validated(study.site, camera):
            print("The bundle that was tested has earlier evidence for these, and clears eyes.")
        print(f"{trial.calibration_eyes} eyes calibrated, and {len(trial.tested)} were tested:\n")
        rows = [[c.disease or "", c.asks, c.found, c.result] for c in criteria(trial.validation)]
        print(markdown([["disease", "criterion", "found", ""], *rows]))
        rows = [
            [title, f"{len(eyes)}", f"{sum(each.cleared for [each] in eyes)}"]
            for title, eyes in trial.results().items()
        ]
        print(markdown([["graded as", "eyes", "cleared at these thresholds"], *rows]))
    if not study.trials:
        print("No eye in the table can serve as evidence.")
    for reason, left_out in study.left_out.items():
        print(f"Rows left out: {len(left_out)}. {reason}")
