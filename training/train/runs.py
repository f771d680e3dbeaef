"""One network's run: what it learns from, where it is kept, and its fitting."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from safetensors.torch import load_file
from torch import nn

from app.exchange.coding import Split
from app.exchange.spreadsheet import write_row
from app.inference.manifest import short_hash
from training.data.cache import Cache
from training.data.cohort import Case
from training.data.examples import Examples
from training.data.gate_examples import GateExamples
from training.data.grafts import lesion_bits
from training.data.splits import Splits
from training.networks import registered, whole_image
from training.networks.detector import Detector
from training.networks.gate import GateNetwork, GateObjective
from training.networks.objective import DlifsObjective, TrustObjective
from training.progress import is_main_process, note
from training.recipes.schema import NetworkRecipe
from training.train.loop import VALIDATION_LOSS, fit
from training.train.scoring import validation_figures

MODELS: dict[str, Callable[[NetworkRecipe], Detector | GateNetwork]] = {
    "trustdetector": whole_image.TrustDetector,
    "dlifs": whole_image.Dlifs,
    "gate": GateNetwork,
    "places": registered.PlaceDetector,
    "top_places": registered.TopPlacesDetector,
    "disc": registered.DiscDetector,
}
_AFTER_FITTING: Any = {"view": {"grid"}, "close_up": {"grid"}, "workers": True, "mirror": True}
_AFTER_FITTING |= dict.fromkeys(["calibrate", "int8", "threshold", "present_threshold"], True)
_AFTER_FITTING |= dict.fromkeys(["looked_at", "diseases"], True)
"""A change to these keeps the checkpoint, and changes only what is exported."""
_BY_HEAD = ("evidence.weight", "evidence.bias", "whole_view.weight", "slope", "offset")


class StartingWeights(NamedTuple):
    file: Path
    backbone: str
    heads: tuple[str, ...]


@dataclass(frozen=True)
class Run:
    name: str
    recipe: NetworkRecipe
    splits: Splits
    cache: Cache
    start: StartingWeights | None = None

    def examples(self, split: Split, recipe: NetworkRecipe | None = None) -> Examples:
        """By default the last pass's."""
        recipe = recipe or [*self.recipe.passes()][-1]
        kind = GateExamples if recipe.model == "gate" else Examples
        return kind(self.splits[split], self.cache, recipe)

    @cached_property
    def passes(self) -> list[tuple[NetworkRecipe, Path]]:
        """Each is named for all that it learns from, so it never resumes another's checkpoint."""
        found, name = [], short_hash(self.start.file.read_bytes()) if self.start else ""
        for recipe in self.recipe.passes():
            keys = recipe.model_dump_json(exclude=_AFTER_FITTING, exclude_defaults=True)
            learnt = (self.examples(split, recipe) for split in (Split.TRAIN, Split.VALIDATION))
            data = [
                ([_facts(c, recipe) for c in e.cases], e.sampler.weights.tolist()) for e in learnt
            ]
            name = short_hash(f"{name}{keys}{recipe.outputs}{data}".encode())
            found.append((recipe, self.cache.work / f"{self.name}-{name}"))
        return found

    @property
    def folder(self) -> Path:
        return self.passes[-1][1]

    def fit(self) -> Detector | GateNetwork | None:
        """None where it went on from weights that no epoch did better than."""
        self._write_split()
        torch.manual_seed(self.recipe.seed)
        built = self.recipe.model_copy(update={"pretrained": False}) if self.start else self.recipe
        network, before = MODELS[built.model](built), np.inf
        if self.start:
            assert isinstance(network, Detector)
            _load(network, self.start)
            if self.recipe.patience and network.heads.keys() <= set(self.start.heads):
                figures = validation_figures(network, self.examples(Split.VALIDATION))
                before = figures[VALIDATION_LOSS]
        best = [self._pass(network, recipe, folder) for recipe, folder in self.passes][-1]
        if before < np.inf:
            note(f"{self.name}: validation loss {before:.3f} before, and {best:.3f} at best after.")
        return network if best < before * (1 - 1e-4) else None

    def _pass(self, network: Detector | GateNetwork, recipe: NetworkRecipe, folder: Path) -> float:
        """The lowest validation loss."""
        examples, held_out = (self.examples(s, recipe) for s in (Split.TRAIN, Split.VALIDATION))
        if isinstance(network, GateNetwork):
            objective: nn.Module = GateObjective(network)
        elif recipe.model == "dlifs":
            objective = DlifsObjective(network)
        else:
            objective = TrustObjective(network, examples.ratios, recipe)
        validate = partial(validation_figures, network, held_out)
        curves = fit(objective, network.trunk, examples, recipe, folder, validate)
        return min(line.get(VALIDATION_LOSS, 0) for line in curves)

    def _write_split(self) -> None:
        cases = {split: self.examples(split).cases for split in Split}
        sizes = ", ".join(f"{len(own)} {split}" for split, own in cases.items())
        note(f"Images: {sizes}. The split and the curves go to {self.folder}.")
        if is_main_process():
            self.folder.mkdir(parents=True, exist_ok=True)
            with (self.folder / "split.csv").open("w", newline="", encoding="utf-8-sig") as file:
                write_row(file, ["row", "image", "split"])
                for split, case in ((split, case) for split, own in cases.items() for case in own):
                    write_row(file, [case.image.row, case.image.image, split])


def _facts(case: Case, recipe: NetworkRecipe) -> object:
    image, mask = case.image, case.cell("mask") and short_hash(lesion_bits(case).tobytes())
    eye = (image.identity.eye_id, image.date)
    marks = [case.cell(column) for column in ("outline", "criteria", "cause")]
    labels = [(image.labels.get(name), image.grades.get(name)) for name in recipe.diseases]
    return case.sighting, eye, labels, image.poor, mask, marks


def _load(network: Detector, start: StartingWeights) -> None:
    """A head that the weights lack starts afresh, or for a new grade from its disease's."""
    saved, state = load_file(start.file), network.state_dict()
    for key in saved.keys() & state.keys():
        if key not in _BY_HEAD:
            state[key].copy_(saved[key])
            continue
        for row, head in enumerate(network.heads):
            for known in [h for h in (head.partition(".")[0], head) if h in start.heads][-1:]:
                state[key][row] = saved[key][start.heads.index(known)]
