"""Validating a bundle at a site, from a label table to a report and perhaps a new bundle."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from app.exchange.labels import LabelTable, read_labels
from app.inference.bundle import Bundle
from app.inference.manifest import MANIFEST
from app.pipeline.examiner import Examiner
from app.screening.refusal import Refusal
from app.screening.rulebook import Rulebook
from app.screening.validation import Validation
from app.settings import DEFAULT_SITE
from training.data.seen import Seen
from training.data.splits import grouped
from training.evaluation.examination import examine_table
from training.train.bundle import copy_bundle
from training.validation.eyes import eligible_eyes
from training.validation.trial import Trial, run_trial


@dataclass(frozen=True)
class SiteStudy:
    site: str
    rulebook: Rulebook
    table: LabelTable
    trials: tuple[Trial, ...]
    """One for each kind of camera, the commonest first."""
    left_out: dict[str, list[int]]
    """Rows, by reason."""

    @property
    def passed(self) -> list[Trial]:
        return [trial for trial in self.trials if not trial.missing]

    def overturns(self, evidence: Validation) -> bool:
        """Whether the report says "Not validated" of this evidence's site and camera."""
        failed = [trial.validation.camera for trial in self.trials if trial.missing]
        return evidence.site == self.site and (evidence.camera in failed or not self.passed)


def study_site(
    examiner: Examiner, table: LabelTable, site: str | None, diseases: Sequence[str]
) -> SiteStudy:
    """With no `site` given, it is the one that the table names."""
    site = _choose_site(table, site)
    named = any(image.site for image in table.images)
    elsewhere = {image.row for image in table.images if named and image.site != site}
    table = replace(table, images=tuple(i for i in table.images if i.row not in elsewhere))
    examined = examine_table(examiner, table)
    cases = [each.case for each in examined]
    eyes, left_out = eligible_eyes(examined, Seen.of(examiner.networks.bundle).people(cases))
    if copies := {image.row for image in table.images} - {case.image.row for case in cases}:
        left_out["The picture is identical to an earlier one, and counts once."] = sorted(copies)
    if elsewhere:
        left_out[f"The column `site` does not say {site}."] = sorted(elsewhere)
    if (put_off := table.path.with_name("skipped.csv")).is_file():
        reason = f"In {put_off.name}: graders skipped them, so the evidence may lack hard eyes."
        left_out[reason] = [
            image.row for image in read_labels(put_off, (), need_files=False).images
        ]
    cameras = sorted(grouped(eyes, lambda eye: eye.camera).values(), key=len, reverse=True)
    trials = [run_trial(its, examiner.rulebook, site, list(diseases)) for its in cameras]
    return SiteStudy(site, examiner.rulebook, table, tuple(trials), left_out)


def write_validated(study: SiteStudy, bundle: Bundle, out: Path) -> Bundle:
    """The same networks with the new evidence, and all that other sites and cameras had.

    That includes the evidence of a bundle already in `out`, which would otherwise be lost.
    """
    manifest = bundle.manifest
    earlier = [
        *manifest.validations,
        *(Bundle.open(out).manifest.validations if _holds(out) else ()),
    ]
    newest = {
        (each.site, each.camera): each
        for each in [
            *sorted(earlier, key=lambda validation: validation.tested_on),
            *(trial.validation for trial in study.passed),
        ]
        if each.weights == manifest.weights_id and not study.overturns(each)
    }
    return copy_bundle(bundle, out, list(newest.values()))


def withdraw_evidence(study: SiteStudy, out: Path) -> bool:
    """Whether a bundle in `out` had evidence that this study's report would contradict."""
    if not _holds(out):
        return False
    earlier = Bundle.open(out)
    kept = [each for each in earlier.manifest.validations if not study.overturns(each)]
    if withdrawn := len(kept) < len(earlier.manifest.validations):
        copy_bundle(earlier, out, kept)
    return withdrawn


def _choose_site(table: LabelTable, asked: str | None) -> str:
    named = sorted({image.site for image in table.images if image.site})
    if (asked in named or not named) if asked else len(named) < 2:
        return asked or next(iter(named), DEFAULT_SITE)
    raise Refusal(
        "other_site",
        f"{table.path.name} holds grades from {' and '.join(named)}, and they are evidence "
        "only there. Name such a site with --site.",
    )


def check_destination(bundle: Bundle, out: Path) -> None:
    if _holds(out) and Bundle.open(out).manifest.weights_id != bundle.manifest.weights_id:
        raise Refusal(
            "folder_in_use",
            f"{out} holds a bundle with other weights. "
            f"Choose another --out, or validate that one with --models {out}.",
        )


def _holds(folder: Path) -> bool:
    return (folder / MANIFEST).exists()
