"""How well the detectors do on real images."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from app.screening.findings import Finding, Label
from training.card.figures import Figure, auc, share
from training.card.reader import Reader
from training.data.public import EDEMA, GLAUCOMA, RETINOPATHY, PublicImage

TITLES = {RETINOPATHY: "Retinopathy", EDEMA: "Edema", GLAUCOMA: "Glaucoma"}


def accuracy(disease: str, on: str, graded: list[tuple[PublicImage, Finding]]) -> Iterator[Figure]:
    """A finding counts as positive when it would refer: `suspicious` or `present`."""
    truth = np.array([image.grades[disease] > 0 for image, _ in graded], bool)
    flagged = np.array([finding.label is not Label.ABSENT for _, finding in graded], bool)
    scores = [finding.probability for _, finding in graded]
    yield auc(TITLES[disease], on, truth, scores, [image.patient for image, _ in graded])
    yield share(f"{TITLES[disease]} sensitivity", on, flagged[truth])
    yield share(f"{TITLES[disease]} specificity", on, ~flagged[~truth])


def labelled_sets(reader: Reader) -> Iterator[tuple[str, str, list[PublicImage]]]:
    """Each disease, with the name and images of each left-out set that grades it."""
    idrid = f"IDRiD {reader.split}"
    for source, on, disease in [
        ("idrid", idrid, RETINOPATHY),
        ("idrid", idrid, EDEMA),
        ("hrf", "HRF", RETINOPATHY),
        ("hrf", "HRF", GLAUCOMA),
    ]:
        yield disease, on, [image for image in reader.left_out(source) if disease in image.grades]


def on_labelled_sets(reader: Reader) -> Iterator[Figure]:
    """Among the images that the gate passes, since only those get a finding."""
    for disease, on, images in labelled_sets(reader):
        found = [(image, reader.finding(reader.assessment(image), disease)) for image in images]
        yield from accuracy(disease, on, [(image, finding) for image, finding in found if finding])
    healthy = [image for image in reader.left_out("hrf") if not any(image.grades.values())]
    labels = [_labels(reader, image) for image in healthy]
    referred = [set(found.values()) != {Label.ABSENT} for found in labels if found]
    yield share("Healthy eyes referred for anything", "HRF", referred)


def on_consistency(reader: Reader) -> Iterator[Figure]:
    eyes = defaultdict(list)
    for image in reader.left_out("optos"):
        if labels := _labels(reader, image):
            eyes[image.eye].append(labels)
    several = [eye for eye in eyes.values() if len(eye) > 1]
    on, agreed = "left-out Optos eyes with several images", []
    for disease, title in TITLES.items():
        same = [len({labels[disease] for labels in eye}) == 1 for eye in several]
        counts = Counter(labels[disease] for eye in several for labels in eye)
        given = ", ".join(f"{counts[label]} {label}" for label in Label)
        yield share(f"{title} Con (images: {given})", on, same)
        agreed += same
    yield share("mCon", on, agreed)


def _labels(reader: Reader, image: PublicImage) -> dict[str, Label]:
    found = {disease: reader.finding(reader.assessment(image), disease) for disease in TITLES}
    return {disease: finding.label for disease, finding in found.items() if finding}
