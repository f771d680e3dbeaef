"""Every recipe's path: label table, cached views, fit, calibrate, export, bundle."""

from collections.abc import Sequence
from pathlib import Path

from torch import nn

from app.exchange.coding import Split
from app.inference.bundle import Bundle
from app.inference.manifest import DetectorSpec, GateSpec
from training.networks.detector import Detector
from training.networks.registered import RegisteredDetector
from training.progress import is_main_process, note
from training.train.bundle import copy_bundle, derive_bundle
from training.train.calibration import calibrate
from training.train.exporting import export_run
from training.train.runs import Run
from training.train.scoring import scores_of


def train_bundle(runs: Sequence[Run], start: Bundle, out: Path) -> Bundle | None:
    """`start`, with each run's network. None in all but one process of a distributed run."""
    fitted = [(run, network) for run in runs if (network := run.fit())]
    if not is_main_process():
        return None
    if not fitted:
        note("No detector got better, so the bundle is a copy of the one that it started from.")
        return copy_bundle(start, out, start.manifest.validations)
    trained = []
    reference: dict[str, float] = {}
    for run, network in fitted:
        trained.append((finish(run, network), run.folder))
        if isinstance(network, Detector) and run.recipe.diseases and not run.recipe.camera:
            scores = scores_of(network, run.examples(Split.VALIDATION)).items()
            reference |= {name: round(1 - float(own[:, 0].mean()), 3) for name, own in scores}
    learnt = runs[0].splits[Split.TRAIN] + runs[0].splits[Split.VALIDATION]
    return derive_bundle(start, trained, learnt, reference, out)


def finish(run: Run, network: nn.Module) -> GateSpec | DetectorSpec:
    if run.recipe.calibrate and isinstance(network, RegisteredDetector):
        calibrate(network, run.examples(Split.VALIDATION))
    return export_run(run, network)
