"""A fitted network as a bundle's files, and its part of the manifest."""

from dataclasses import replace
from itertools import islice

from safetensors.torch import save_file
from torch import nn

from app.exchange.coding import Split
from app.inference.manifest import DetectorSpec, GateSpec
from app.screening.findings import MODEL_GRADES, DecisionRule, Disease
from training.networks.trunks import with_matrices
from training.networks.whole_image import WholeImageNetwork
from training.recipes.loading import Keys
from training.recipes.schema import NetworkRecipe
from training.train.bundle import weights_file
from training.train.int8 import quantise_convolutions, quantise_matrices
from training.train.onnx_file import export
from training.train.runs import Run

_PARITY_SAMPLES, _RANGE_BATCHES = 4, 8


def export_run(run: Run, network: nn.Module) -> GateSpec | DetectorSpec:
    """The files go to the run's folder, and bear its name."""
    recipe, examples = run.recipe, run.examples(Split.TRAIN)
    file, half = run.folder / f"{run.folder.name}.onnx", not isinstance(network, WholeImageNetwork)
    clear = (case for case in examples.cases if not (recipe.close_up and case.poor))
    samples = [run.cache.view(case, recipe.view) for case in islice(clear, _PARITY_SAMPLES)]
    export(with_matrices(network), samples, file, half)
    state = {key: value.cpu().contiguous() for key, value in network.state_dict().items()}
    state = {key: v.half() if half and v.dim() > 1 else v for key, v in state.items()}
    save_file(state, run.folder / weights_file(file.name))

    int8 = file.with_suffix(".int8.onnx")
    if recipe.int8 and "convnext" in recipe.backbone:
        quantise_matrices(file, int8)
    elif recipe.int8:
        quantise_convolutions(file, [e["image"] for e in examples.drawn(_RANGE_BATCHES)], int8)
    keys: Keys = {"file": file.name, "int8_file": int8.name if recipe.int8 else None}
    keys |= {"view": recipe.view, "recipe": recipe.model_dump(mode="json", exclude_defaults=True)}
    if recipe.is_gate:
        return GateSpec(**keys, threshold=recipe.threshold, close_up=recipe.close_up)
    return DetectorSpec(**keys, diseases=described(recipe), camera=recipe.camera)


def described(recipe: NetworkRecipe) -> dict[str, Disease]:
    diseases = {}
    for name, output in recipe.diseases.items():
        rule = output.rule or DecisionRule(recipe.threshold, recipe.present_threshold)
        grades = rule.grade_thresholds or dict.fromkeys(MODEL_GRADES[1:], rule.threshold)
        rule = replace(rule, grade_thresholds=grades if output.kind == "graded" else None)
        looked_at = output.looked_at or recipe.looked_at
        diseases[name] = Disease(output.title, looked_at, output.positive_means, rule)
    return diseases
