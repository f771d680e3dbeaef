"""How well the gate does."""

import math
from collections.abc import Iterator

import numpy as np

from app.screening.assessment import Side
from app.screening.findings import Label
from training.card.figures import Figure, auc, share
from training.card.reader import Reader, picture, retouched
from training.card.spoiling import FAULTS, MILD, SEVERE
from training.data.public import RETINOPATHY, PublicImage

_LADDER = (0.25, 0.35, 0.45, 0.55, 0.7, 1)


def on_simulated_faults(reader: Reader) -> Iterator[Figure]:
    """Each good image clean, with three mild faults, and with each severe one."""
    rng = np.random.default_rng(0)
    poor, qualities, eyes, named = [], [], [], []
    for image in reader.left_out("optos"):
        if image.quality != "good":
            continue
        seen = picture(image)
        marks = reader.landmarks(image, seen)
        trials = [(name, rng.uniform(0.1, MILD)) for name in rng.choice(list(FAULTS), 3, False)]
        trials += [(name, rng.uniform(SEVERE, 1)) for name in FAULTS]
        poor += [False, *(strength >= SEVERE for _, strength in trials)]
        eyes += [image.eye] * (1 + len(trials))
        qualities.append(reader.assessment(image).quality)
        for name, strength in trials:
            pixels = FAULTS[name](seen.pixels, marks, strength, rng)
            qualities.append(quality := reader.gate(retouched(seen, pixels)).quality)
            if strength >= SEVERE and not quality.gradable:
                named.append(name in quality.causes)
    on = "left-out Optos eyes, simulated faults"
    passed, severe = np.array([quality.gradable for quality in qualities]), np.array(poor)
    yield auc("Gate", on, poor, [quality.poor_probability for quality in qualities], eyes)
    yield share("Gate sensitivity", on, ~passed[severe])
    yield share("Gate specificity, clean and mildly spoiled", on, passed[~severe])
    yield share("Cause named rightly, of eight", on, named)


def on_real_images(reader: Reader) -> Iterator[Figure]:
    def passing(images: list[PublicImage]) -> list[bool]:
        return [reader.assessment(image).quality.gradable for image in images]

    everything = [image for image in reader.images if image.source == "optos"]
    for on, images in [
        ("left-out Optos eyes", reader.left_out("optos")),
        ("all Optos eyes, most of them trained on", everything),
    ]:
        on += ", model-labelled"
        yield share("Good images passed", on, passing([i for i in images if i.quality == "good"]))
        poor = [image for image in images if image.quality not in ("good", None)]
        yield share("Poor images turned back", on, np.logical_not(passing(poor)))
    for source, on in [("idrid", f"IDRiD {reader.split}"), ("hrf", "HRF")]:
        for kind, diseased in [("Healthy", False), ("Diseased", True)]:
            images = [i for i in reader.left_out(source) if any(i.grades.values()) == diseased]
            yield share(f"{kind} eyes passed", on, passing(images))


def on_anatomy(reader: Reader) -> Iterator[Figure]:
    answered, right, placed = [], [], []
    for image in reader.left_out("optos"):
        anatomy, marks = reader.assessment(image).anatomy, image.landmarks(picture(image).size)
        answered.append(anatomy.laterality is not None)
        if marks and anatomy.laterality and anatomy.disc and anatomy.fovea:
            right.append((anatomy.laterality is Side.LEFT) == (marks.disc[0] < marks.fovea[0]))
            miss = max(math.dist(anatomy.disc, marks.disc), math.dist(anatomy.fovea, marks.fovea))
            placed.append(miss < 0.2 * marks.distance)
    on = "left-out Optos eyes, model-labelled"
    yield share("Side given", on, answered)
    yield share("Side right, where given", on, right)
    yield share("Disc and fovea both within a disc radius", on, placed)


def on_fading_findings(reader: Reader) -> Iterator[Figure]:
    """Spoil each true finding by steps: is it called absent at a step that the gate passes?"""
    rng, lost = np.random.default_rng(0), []
    for image in reader.left_out("idrid"):
        finding = reader.finding(reader.assessment(image), RETINOPATHY)
        if not image.grades[RETINOPATHY] or not finding or finding.label is Label.ABSENT:
            continue
        seen = picture(image)
        marks = reader.landmarks(image, seen)
        for name in rng.choice(list(FAULTS), 2, replace=False):
            seed, labels = rng.integers(2**31), []
            for strength in _LADDER:
                pixels = FAULTS[name](seen.pixels, marks, strength, np.random.default_rng(seed))
                finding = reader.finding(reader.read(retouched(seen, pixels)), RETINOPATHY)
                if finding is None:
                    break
                labels.append(finding.label)
            lost.append(Label.ABSENT in labels)
    on = f"IDRiD {reader.split}, simulated faults"
    yield share("Retinopathy lost before the gate turns the image back", on, lost)
