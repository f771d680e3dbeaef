"""The model card's figures, section by section."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from app.inference.bundle import Bundle
from training.evaluation.card import diseases, gate, left_out, lesions, steadiness
from training.evaluation.card.figures import Figure
from training.evaluation.card.not_retinas import on_other_pictures
from training.evaluation.card.precision import on_precision
from training.evaluation.card.reader import Reader

_FIGURES = re.compile(r"(?<=<!-- figures -->\n).*(?=<!-- end of figures -->)", re.DOTALL)


def sections(reader: Reader, start: Bundle | None) -> Iterator[tuple[str, Iterable[Figure]]]:
    """Given the bundle that training `start`ed from, some train the recipe again."""
    yield "Diseases, on conventional cameras", diseases.on_labelled_sets(reader)
    if start:
        yield "Glaucoma, with a camera left out", left_out.on_unseen_cameras(reader, start)
    optos = left_out.folds(reader, start) if start else [reader]
    on = "Optos eyes, each left out by one of two folds" if start else "Optos"
    yield "Tumours on Optos", left_out.on_tumours(optos, on)
    yield "Lesions laid on Optos poles", lesions.on_blended_lesions(optos, on)
    yield "One eye's pictures", steadiness.on_consistency(reader)
    yield "Small changes to a picture", steadiness.on_small_changes(reader)
    yield "The gate, on real images", gate.on_real_images(reader)
    yield "The gate, on simulated faults", gate.on_simulated_faults(reader)
    yield "Findings that fade", gate.on_fading_findings(reader)
    yield "What is no retina", on_other_pictures(reader)
    yield "Disc, fovea and side", gate.on_anatomy(reader)
    yield "The cost of int8", on_precision(reader)


def rewrite_figures(card: Path, figures: str) -> None:
    card.write_text(_FIGURES.sub(lambda _: figures, card.read_text("utf-8")), "utf-8")
