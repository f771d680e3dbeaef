"""How well the gate does."""

import math
from collections.abc import Iterator
from itertools import takewhile

import numpy as np

from app.inference.networks import working_landmarks
from app.screening.assessment import Side
from app.screening.findings import RETINOPATHY, Label
from training.evaluation.card.diseases import SETS, is_normal
from training.evaluation.card.figures import Figure, auc, share
from training.evaluation.card.reader import REJECTED, Reader, flagged, picture, retouched
from training.evaluation.card.unseen_faults import FAULTS, MILD, SEVERE

_LADDER = (0.25, 0.35, 0.45, 0.55, 0.7, 1)


def on_simulated_faults(reader: Reader) -> Iterator[Figure]:
    """Each good image clean, with three mild faults, and with each severe one."""
    rng = np.random.default_rng(0)
    poor, qualities, eyes, named = [], [], [], []
    for case in (case for case in reader.left_out("optos") if case.image.poor is False):
        seen, marks = picture(case), reader.landmarks(case)
        trials = [(name, rng.uniform(0.1, MILD)) for name in rng.choice(list(FAULTS), 3, False)]
        trials += [(name, rng.uniform(SEVERE, 1)) for name in FAULTS]
        poor += [False, *(strength >= SEVERE for _, strength in trials)]
        eyes += [case.person] * (1 + len(trials))
        qualities.append(reader.assessment(case).quality)
        for name, strength in trials:
            pixels = FAULTS[name](seen.pixels, marks, strength, rng)
            qualities.append(quality := reader.gate(retouched(seen, pixels)).quality)
            if strength >= SEVERE and not quality.gradable:
                named.append(name in quality.causes)
    on = "Optos, simulated faults"
    passed, severe = np.array([quality.gradable for quality in qualities]), np.array(poor)
    yield auc("Gate", on, poor, [quality.poor_probability for quality in qualities], eyes)
    yield share("Gate sensitivity", on, ~passed[severe])
    yield share("Gate specificity, with no fault or a mild one", on, passed[~severe])
    yield share("Cause named rightly, of eight", on, named)


def on_real_images(reader: Reader) -> Iterator[Figure]:
    for source, (on, _) in {"optos": ("Optos", []), **SETS}.items():
        cases = reader.left_out(source)
        passed = np.array([reader.assessment(case).quality.gradable for case in cases], bool)
        poor, normal = np.array([c.image.poor for c in cases]), [is_normal(c) for c in cases]
        yield share("Images passed", on, passed)
        yield share("Normal eyes passed", on, passed[normal])
        yield share("Good images passed", f"{on}, model-labelled", passed[np.equal(poor, False)])
        yield share(
            "Poor images turned back", f"{on}, model-labelled", ~passed[np.equal(poor, True)]
        )
    real = [case for source in ("odir", "tvhl") for case in reader.left_out(source)]
    lost = [reader.assessment(case) is REJECTED for case in real]
    yield share("Fundus photographs rejected", "ODIR and TVHL", lost)


def on_anatomy(reader: Reader) -> Iterator[Figure]:
    answered, right, placed = [], [], []
    for case in reader.left_out("optos"):
        anatomy, marks = reader.assessment(case).anatomy, reader.landmarks(case)
        answered.append(anatomy.laterality is not None)
        if anatomy.laterality and (found := working_landmarks(anatomy, picture(case))):
            right.append((anatomy.laterality is Side.LEFT) == (marks.disc[0] < marks.fovea[0]))
            miss = max(math.dist(found.disc, marks.disc), math.dist(found.fovea, marks.fovea))
            placed.append(miss < 0.2 * marks.distance)
    yield share("Side given", on := "Optos, model-labelled", answered)
    yield share("Side right, where given", on, right)
    yield share("Disc and fovea both within a disc radius", on, placed)
    sides = [
        (reader.assessment(c).anatomy.laterality, c.image.identity.laterality)
        for c in reader.left_out("odir")
        if reader.findings(c)
    ]
    yield share("Side right, where given", "ODIR", [a == b for a, b in sides if a])


def on_fading_findings(reader: Reader) -> Iterator[Figure]:
    """Worsen each true finding by steps: is it called absent at a step that the gate passes?"""
    rng, lost = np.random.default_rng(0), []
    for case in reader.left_out("idrid"):
        ill = case.image.labels[RETINOPATHY] is Label.PRESENT
        if not (ill and flagged(reader.findings(case).get(RETINOPATHY))):
            continue
        seen, marks = picture(case), reader.landmarks(case)
        for name in rng.choice(list(FAULTS), 2, replace=False):
            seed = rng.integers(2**31)
            faulty = (
                FAULTS[name](seen.pixels, marks, s, np.random.default_rng(seed)) for s in _LADDER
            )
            steps = takewhile(bool, (reader.findings(retouched(seen, each)) for each in faulty))
            lost.append(not all(flagged(found[RETINOPATHY]) for found in steps))
    on = "IDRiD, simulated faults"
    yield share("Retinopathy lost before the gate turns the image back", on, lost)
