"""What the int8 graphs cost: the same images through them and through the fp32 ones."""

from collections.abc import Iterator
from dataclasses import replace

from training.evaluation.card.diseases import on_labelled_sets
from training.evaluation.card.figures import Figure, share
from training.evaluation.card.reader import Reader


def on_precision(served: Reader) -> Iterator[Figure]:
    manifest = served.bundle.manifest
    gate, *detectors = (each.model_copy(update={"int8_file": None}) for each in manifest.networks)
    cases = [case for source in ("optos", "idrid", "hrf") for case in served.left_out(source)]
    exact, on = served.changed(gate=gate, detectors=detectors), "Optos, IDRiD and HRF"
    exact.table = replace(exact.table, images=tuple(c.image for c in cases))
    pairs = [(served.findings(case), exact.findings(case)) for case in cases]
    yield share("Gate verdicts that agree with fp32", on, [bool(a) == bool(b) for a, b in pairs])
    same = [a[name].label == b[name].label for a, b in pairs for name in a.keys() & b.keys()]
    yield share("Labels that agree with fp32", on, same)
    ours = {(f.what, f.measured_on): f.value for f in on_labelled_sets(served)}
    aucs = [f for f in on_labelled_sets(exact) if f.n and f.what.endswith("AUC")]
    gaps = [ours[f.what, f.measured_on] - f.value for f in aucs]
    yield Figure("The worst change in an AUC", on, f"{min(gaps, default=0):+.4f}", len(gaps))
