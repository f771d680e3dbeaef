"""The model card's figures, section by section."""

import re
from collections.abc import Callable, Iterable
from functools import cache
from itertools import chain
from pathlib import Path

from app.inference.bundle import Bundle
from training.evaluation.card import diseases, gate, left_out, lesions, steadiness
from training.evaluation.card.figures import Figure
from training.evaluation.card.not_retinas import on_other_pictures
from training.evaluation.card.precision import on_precision
from training.evaluation.card.reader import Reader

_FIGURES = re.compile(r"(?<=<!-- figures -->\n).*(?=<!-- end of figures -->)", re.DOTALL)


def sections(reader: Reader, start: Bundle | None) -> dict[str, Callable[[], Iterable[Figure]]]:
    """By title. Given the bundle that training `start`ed from, some train the recipe again."""
    optos = cache(lambda: left_out.folds(reader, start) if start else [reader])
    on = "Optos eyes, each left out by one of two folds" if start else "Optos"
    return {
        "Diseases, on conventional cameras": lambda: diseases.on_labelled_sets(reader),
        "Glaucoma, with a camera left out": lambda: (
            left_out.on_unseen_cameras(reader, start) if start else ()
        ),
        "Tumours on Optos": lambda: left_out.on_tumours(optos(), on),
        "Consistency on Optos": lambda: steadiness.on_consistency([reader], "Optos"),
        "Steadiness": lambda: steadiness.on_small_changes(reader),
        "Lesions": lambda: chain(lesions.on_blended_lesions(optos(), on), lesions.on_maps(reader)),
        "The gate": lambda: chain(
            gate.on_real_images(reader),
            gate.on_simulated_faults(reader),
            gate.on_fading_findings(reader),
            on_other_pictures(reader),
        ),
        "Disc, fovea and side": lambda: gate.on_anatomy(reader),
        "The cost of int8": lambda: on_precision(reader),
    }


def rewrite_figures(card: Path, figures: str) -> None:
    card.write_text(_FIGURES.sub(lambda _: figures, card.read_text("utf-8")), "utf-8")
