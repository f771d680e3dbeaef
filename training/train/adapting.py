"""`train quick`: the recipes and weights in a bundle, to go on from with a clinic's own labels."""

from dataclasses import asdict

from app.inference.bundle import Bundle
from app.inference.manifest import DetectorSpec
from app.screening.findings import EDEMA, GLAUCOMA, RETINOPATHY
from app.screening.refusal import Refusal
from training.recipes.loading import Keys, merged, read_keys
from training.recipes.schema import heads
from training.train.bundle import weights_file
from training.train.runs import StartingWeights

_ADAPTED = "; adapted to a clinic's own grades"
_FORMAT_1: dict[str, Keys] = {
    "pole": {"model": "top_places", "diseases": {EDEMA: {}, RETINOPATHY: {}}},
    "disc": {"model": "disc", "diseases": {GLAUCOMA: {}}},
}
"""What a manifest of format 1 leaves out of its recipes."""


class Adaptation:
    def __init__(self, bundle: Bundle) -> None:
        self.starts: dict[str, StartingWeights] = {}
        self._sections: dict[str, Keys] = {}
        self._folder = bundle.folder
        self._served = bundle.manifest.diseases
        for spec in bundle.manifest.detectors:
            part, weights = spec.file.partition("-")[0].partition(".")[0], weights_file(spec.file)
            own: Keys = spec.recipe if "model" in spec.recipe else _first_format(spec, part)
            small = own.get("model") in ("places", "top_places", "disc")
            # A second look needs labels of its own part of the eye.
            if small and weights in bundle.manifest.files and not spec.camera:
                name = f"{part}-{len(self.starts)}" if part in self.starts else part
                kinds: Keys = {
                    n: output.get("kind") or "binary" for n, output in own["diseases"].items()
                }
                self.starts[name] = StartingWeights(
                    bundle.folder / weights, own["backbone"], tuple(heads(kinds))
                )
                self._sections[name] = own | {"diseases": self._outputs(spec, part)}

    def sections(self, changes: Keys) -> Keys:
        """A new disease joins the first detector, or the one that its `detector` names."""
        if not self.starts:
            raise Refusal(
                "nothing_to_adapt",
                f"`quick` starts from the shipped detectors' weights, and {self._folder} has none.",
            )
        added: Keys = changes.pop("diseases", {})
        first, found = next(iter(self._sections)), {}
        homes = {name: output.pop("detector", first) for name, output in added.items()}
        if strangers := set(homes.values()) - self._sections.keys():
            known = ", ".join(self._sections)
            raise Refusal("invalid_recipe", f"No detector {strangers.pop()!r}. There are: {known}.")
        for name, section in self._sections.items():
            own = {disease: output for disease, output in added.items() if homes[disease] == name}
            fixed = {"start_from_bundle": True, "diseases": own, "refinement": None}
            found[name] = merged(section, changes | fixed)
        return found

    def _outputs(self, spec: DetectorSpec, part: str) -> Keys:
        """Those that it serves, and any that only its shipped successor has."""
        shipped: Keys = read_keys("shipped").get(part, {}).get("diseases", {})
        outputs = {name: own for name, own in shipped.items() if name not in self._served}
        outputs = {n: own | {"looked_at": None} for n, own in outputs.items()}
        for name, disease in spec.diseases.items():
            graded = disease.rule.grade_thresholds or shipped.get(name, {}).get("kind") == "graded"
            outputs[name] = asdict(disease) | {
                "positive_means": disease.positive_means.removesuffix(_ADAPTED) + _ADAPTED,
                "kind": "graded" if graded else "binary",
            }
        return outputs


def _first_format(spec: DetectorSpec, part: str) -> Keys:
    if part not in _FORMAT_1 or "backbone" not in spec.recipe:
        return {}
    own = {"backbone": spec.recipe["backbone"], "view": asdict(spec.view)}
    return dict(read_keys("shipped")[part] | _FORMAT_1[part] | own)
