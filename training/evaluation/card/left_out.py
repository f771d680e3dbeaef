"""Figures that need the recipe trained again: without a camera, or without the other Optos eyes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean

from app.exchange.coding import Split
from app.inference.bundle import Bundle
from app.inference.runtime import Session
from app.screening.consensus import consensus
from app.screening.findings import EDEMA, GLAUCOMA, OTHER_ABNORMALITY, RETINOPATHY
from app.screening.rulebook import Rulebook
from training.data.cohort import Case
from training.data.splits import grouped
from training.evaluation.card.diseases import DISC, accuracy
from training.evaluation.card.figures import Figure, share
from training.evaluation.card.reader import Reader, flagged
from training.recipes.schema import Recipe
from training.train.path import finish, train_bundle
from training.train.planning import plan

_CAMERAS = {"kim": "Kim", "acrima": "ACRIMA", "hygd": "HYGD"}
_DIABETIC = {RETINOPATHY, EDEMA}


def on_unseen_cameras(reader: Reader, start: Bundle) -> Iterator[Figure]:
    aucs, rule = [], reader.diseases[GLAUCOMA].rule
    for source, title in _CAMERAS.items():
        (run,) = plan(_recipe(reader, GLAUCOMA, leave_out=source), reader.table, reader.work, start)
        network = run.fit()
        assert network
        session = Session(run.folder / finish(run, network).file, threads=1)
        read = [
            (case, rule.decide(tuple(session.run(run.cache.view(case, run.recipe.view))[GLAUCOMA])))
            for case in run.cache.survey(reader.table, start)
            if case.cell("set") == source and case.sighting.landmarks
        ]
        yield from (figures := list(accuracy(DISC, f"{title}, left out of training whole", read)))
        aucs.append(figures[0].value)
    yield Figure("Glaucoma AUC, mean", "the three sets", f"{fmean(aucs):.3f}", 3, fmean(aucs))


def folds(reader: Reader, start: Bundle) -> list[Reader]:
    """The bundle on the Optos eyes that it never learnt, and one that learnt those on the rest."""
    swap = {split: Split.TEST if split is Split.TRAIN else Split.TRAIN for split in (*Split, None)}
    images = reader.table.images
    rows = (replace(i, split=swap[i.split]) if i.cells["set"] == "optos" else i for i in images)
    table, work = replace(reader.table, images=tuple(rows)), reader.work
    runs = plan(_recipe(reader, OTHER_ABNORMALITY), table, work, start)
    other = train_bundle(runs, reader.bundle, work / "other-fold")
    assert other
    first = Reader(reader.bundle, reader.table, [Split.VALIDATION, Split.TEST], work, 1)
    return [first, Reader(other, table, [Split.TEST], work, 1)]


def on_tumours(readers: Sequence[Reader], on: str) -> Iterator[Figure]:
    """As in a report: any image can show another abnormality, and all vote on retinopathy."""
    other, diabetic, in_any, poles, peripheries = [], [], [], [], []
    for reader in readers:
        looks = [d for d in reader.bundle.manifest.detectors if OTHER_ABNORMALITY in d.diseases]
        pole = reader.changed(detectors=[look for look in looks if not look.camera])
        periphery = reader.changed(detectors=[look for look in looks if look.camera])
        rulebook = Rulebook("", "", reader.diseases)
        cases = [case for case in reader.left_out("optos") if reader.findings(case)]
        for eye in grouped(cases, lambda case: case.image.eye).values():
            if diagnosis := eye[0].cell("diagnosis"):
                other.append(OTHER_ABNORMALITY in _found(reader, eye))
                agreed = consensus([*map(reader.assessment, eye)], rulebook, "") or {}
                diabetic.append(any(flagged(agreed.get(name)) for name in _DIABETIC))
                in_any.append(bool(_found(reader, eye) & _DIABETIC))
            if eye[0].cell("tumour") in ("periphery", "none"):
                poles += [bool(_found(pole, [case])) for case in eye]
            if "osteoma" in diagnosis:
                peripheries.append(bool(_found(periphery, eye)))
    yield share("Tumour eyes whose report says retinopathy or edema", on, diabetic)
    yield share("Tumour eyes with retinopathy or edema in any one image", on, in_any)
    if OTHER_ABNORMALITY not in readers[0].diseases:
        return
    yield share("Tumour eyes sent to a person as another abnormality", on, other)
    yield share("Osteoma eyes with a mass seen in their normal periphery", on, peripheries)
    yield share("Images of tumour-free poles with any finding at the pole", on, poles)


def _found(reader: Reader, cases: Sequence[Case]) -> set[str]:
    return {name for case in cases for name, own in reader.findings(case).items() if flagged(own)}


def _recipe(reader: Reader, disease: str, **changes: str) -> Recipe:
    """Of the bundle's networks for one disease."""
    specs = (spec for spec in reader.bundle.manifest.detectors if disease in spec.diseases)
    networks = {spec.file.partition("-")[0]: {**spec.recipe, **changes} for spec in specs}
    return Recipe.model_validate({"kind": "shipped", "networks": networks})
