"""What the int8 graphs cost: the same images through them and through the fp32 ones."""

from collections.abc import Iterator
from dataclasses import replace

from sklearn.metrics import roc_auc_score

from app.inference.bundle import Bundle
from app.screening.findings import Finding
from training.card.diseases import TITLES, labelled_sets
from training.card.figures import Figure, share
from training.card.reader import Reader
from training.data.public import PublicImage


def in_fp32(bundle: Bundle) -> Bundle:
    gate, *detectors = (n.model_copy(update={"int8_file": None}) for n in bundle.manifest.networks)
    manifest = bundle.manifest.model_copy(update={"gate": gate, "detectors": tuple(detectors)})
    return replace(bundle, manifest=manifest)


def on_precision(served: Reader, exact: Reader) -> Iterator[Figure]:
    images = [image for source in ("optos", "idrid", "hrf") for image in served.left_out(source)]
    on = "left-out Optos, IDRiD and HRF images"
    verdicts = [[r.assessment(i).quality.gradable for r in (served, exact)] for i in images]
    yield share("Gate verdicts that agree with fp32", on, [a == b for a, b in verdicts])

    def both(disease: str, among: list[PublicImage]) -> list[tuple[PublicImage, Finding, Finding]]:
        return [
            (image, a, b)
            for image in among
            if (a := served.finding(served.assessment(image), disease))
            and (b := exact.finding(exact.assessment(image), disease))
        ]

    same = [a.label == b.label for disease in TITLES for _, a, b in both(disease, images)]
    yield share("Labels that agree with fp32", on, same)
    for disease, on, labelled in labelled_sets(served):
        if pairs := both(disease, labelled):
            truth = [image.grades[disease] > 0 for image, _, _ in pairs]
            int8 = roc_auc_score(truth, [finding.probability for _, finding, _ in pairs])
            fp32 = roc_auc_score(truth, [finding.probability for _, _, finding in pairs])
            yield Figure(
                f"{TITLES[disease]} AUC, less fp32's", on, f"{int8 - fp32:+.4f}", len(pairs)
            )
