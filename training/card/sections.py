"""The model card's figures, section by section."""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from app.inference.bundle import Bundle
from app.inference.networks import Networks
from app.pipeline.cpu import cpu_quota
from training.card import diseases, gate, lesions
from training.card.containers import on_containers
from training.card.figures import table
from training.card.not_retinas import on_other_pictures
from training.card.precision import in_fp32, on_precision
from training.card.reader import Reader
from training.card.unseen_cameras import on_unseen_cameras
from training.data.public import GLAUCOMA, PublicImage, Split
from training.progress import note

_FIGURES = re.compile(r"(?<=<!-- figures -->\n).*(?=<!-- end of figures -->)", re.DOTALL)


def sections(bundle: Bundle, images: list[PublicImage], split: Split, work: Path) -> Iterator[str]:
    """Markdown, a section at a time: measuring them all takes minutes."""
    reader, exact = (
        Reader(Networks(chosen, cpu_quota(), "cpu"), images, split)
        for chosen in (bundle, in_fp32(bundle))
    )
    disc = next(spec for spec in bundle.manifest.detectors if GLAUCOMA in spec.diseases)
    measurements = {
        "Diseases, on conventional cameras": diseases.on_labelled_sets(reader),
        "Glaucoma, with a camera left out": on_unseen_cameras(disc, images, work),
        "Consistency on Optos": diseases.on_consistency(reader),
        "Lesions": chain(lesions.on_blended_lesions(reader), lesions.on_evidence_maps(reader)),
        "The gate": chain(
            gate.on_simulated_faults(reader),
            gate.on_real_images(reader),
            gate.on_fading_findings(reader),
            on_other_pictures(reader),
        ),
        "Disc, fovea and side": gate.on_anatomy(reader),
        "The same picture in another file": on_containers(reader),
        "The cost of int8": on_precision(reader, exact),
    }
    yield f"Measured on weights `{bundle.manifest.weights_id}`.\n"
    for title, figures in measurements.items():
        note(f"Measuring: {title}")
        yield f"### {title}\n\n{table(figures)}\n"


def rewrite_figures(card: Path, figures: str) -> None:
    card.write_text(_FIGURES.sub(lambda _: figures, card.read_text("utf-8")), "utf-8")
