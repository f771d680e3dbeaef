"""A tiny, real ONNX bundle. Its gate reads a picture's red, and its detector the green."""

import hashlib
import json
from dataclasses import replace
from datetime import date

import onnx

from app.imaging.views import WholeView
from app.inference.manifest import MANIFEST, DetectorSpec, GateSpec, Manifest
from app.screening.findings import DecisionRule, Disease, Severity
from app.screening.validation import Tally, Validation
from tests.pictures import DISEASES, FULL_BLUE, FULL_GREEN

RULE = DecisionRule(threshold=0.4, present_threshold=0.6)
CATALOGUE = {
    name: Disease(name.replace("_", " ").capitalize(), "the whole image", "green", RULE)
    for name in DISEASES
}
GRADED_RULE = replace(RULE, grade_thresholds={Severity.MODERATE: 0.4, Severity.SEVERE: 0.4})
GRADED_CATALOGUE = CATALOGUE | {
    "diabetic_retinopathy": replace(CATALOGUE["diabetic_retinopathy"], rule=GRADED_RULE),
    "other_abnormality": Disease("Another abnormality", "the whole image", "blue", RULE),
}
GRADED_RULES = {name: disease.rule for name, disease in GRADED_CATALOGUE.items()}
INT8_BIAS = 0.25
_VIEW = WholeView(48, 48, "stretch")


def evidence(site="default", **changes):
    """A validation that meets rule 8. `tiny_bundle` fills in its weights."""
    validation = Validation(
        site=site,
        camera=None,
        weights="",
        tested_on=date(2026, 1, 1),
        rules=dict.fromkeys(DISEASES, RULE),
        sensitivity=dict.fromkeys(DISEASES, Tally(48, 50)),
        healthy_not_referred=Tally(45, 50),
    )
    return replace(validation, **changes)


def tiny_bundle(folder, *, bias=0.0, validations=(), reference=(), graded=False):
    """Write a bundle to `folder`, and return it. `bias` is added to every probability.

    A `graded` one has `other_abnormality`, which is the blue. Each worse grade of retinopathy is
    0.2 less likely than the last. Give its `evidence` `rules=GRADED_RULES`.
    """
    folder.mkdir(parents=True)
    save_graph(folder / "gate.onnx", "float[N] poor", GATE)
    outputs = ", ".join(f"float[N,2] {name}, float[N,48,48] {name}_map" for name in DISEASES)
    heads = "".join(_HEAD.format(name=n, left=16 * i + 8) for i, n in enumerate(DISEASES))
    if graded:
        outputs = outputs.replace("2] diabetic", "4] diabetic") + ", float[N,2] other_abnormality"
        heads = heads.replace("diabetic_retinopathy =", "ungraded =") + _GRADED.format(FULL_BLUE)
    diseases = GRADED_CATALOGUE if graded else CATALOGUE
    save_graph(folder / "detector.onnx", outputs, _TRUNK.format(full=FULL_GREEN, bias=bias) + heads)
    manifest = Manifest(
        gate=GateSpec(file="gate.onnx", view=_VIEW, threshold=0.5),
        detectors=(DetectorSpec(file="detector.onnx", view=_VIEW, diseases=diseases),),
        reference=dict(reference),
        files={
            f.name: hashlib.sha256(f.read_bytes()).hexdigest() for f in sorted(folder.iterdir())
        },
    )
    signed = tuple(replace(v, weights=v.weights or manifest.weights_id) for v in validations)
    (folder / MANIFEST).write_text(
        manifest.model_copy(update={"validations": signed}).model_dump_json()
    )
    return folder


def with_int8(folder):
    """Give the detector a graph for CPUs. It is no int8: its answers differ, to show which ran."""
    other, name = tiny_bundle(folder / "other", bias=INT8_BIAS), "detector.int8.onnx"
    graph = (other / "detector.onnx").rename(folder / name)
    manifest = json.loads((folder / MANIFEST).read_text())
    manifest["detectors"][0]["int8_file"] = name
    manifest["files"][name] = hashlib.sha256(graph.read_bytes()).hexdigest()
    (folder / MANIFEST).write_text(json.dumps(manifest))
    return folder


def save_graph(path, outputs, body):
    model = onnx.parser.parse_model(
        f"""<ir_version: 8, opset_import: ["" : 17]>
        tiny (uint8[N,48,48,3] image) => ({outputs}) {{
            pixels = Cast<to=1>(image)
            one = Constant<value_float=1.0>()
            {body}
        }}"""
    )
    onnx.save(model, path)


GATE = """
    channel = Constant<value_int=0>()
    red = Gather<axis=3>(pixels, channel)
    brightness = ReduceMean<axes=[1,2], keepdims=0>(red)
    white = Constant<value_float=255.0>()
    good = Div(brightness, white)
    poor = Sub(one, good)
"""
_TRUNK = """
    channel = Constant<value_int=1>()
    green = Gather<axis=3>(pixels, channel)
    full = Constant<value_float={full:f}>()
    bias = Constant<value_float={bias:f}>()
    zero = Constant<value_float=0.0>()
    share = Div(green, full)
    biased = Add(share, bias)
    places = Clip(biased, zero, one)
"""
_HEAD = """
    {name}_map = Identity(places)
    {name}_column = Constant<value_ints=[{left}]>()
    {name}_places = Gather<axis=2>(places, {name}_column)
    {name}_present = ReduceMean<axes=[1], keepdims=0>({name}_places)
    {name}_absent = Sub(one, {name}_present)
    {name} = Concat<axis=1>({name}_absent, {name}_present)
"""
_GRADED = """
    step = Constant<value_float=0.2>()
    lower = Sub(diabetic_retinopathy_present, step)
    from_moderate = Relu(lower)
    lowest = Sub(lower, step)
    severe = Relu(lowest)
    moderate = Sub(from_moderate, severe)
    mild = Sub(diabetic_retinopathy_present, from_moderate)
    diabetic_retinopathy = Concat<axis=1>(diabetic_retinopathy_absent, mild, moderate, severe)
    third = Constant<value_ints=[2]>()
    blue = Gather<axis=3>(pixels, third)
    mean_blue = ReduceMean<axes=[1,2], keepdims=0>(blue)
    full_blue = Constant<value_float={:f}>()
    blueness = Div(mean_blue, full_blue)
    abnormal = Clip(blueness, zero, one)
    normal = Sub(one, abnormal)
    other_abnormality = Concat<axis=1>(normal, abnormal)
"""
