"""What a recipe may say. docs/recipes.md explains each key."""

from collections.abc import Iterator
from typing import Annotated, Literal, Self, TypeAlias

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from app.imaging.views import LandmarkView, View, WholeView
from app.screening.assessment import Camera
from app.screening.findings import MODEL_GRADES, DecisionRule, Label

Share: TypeAlias = Annotated[float, Field(ge=0, le=1)]
Column: TypeAlias = Annotated[str, Field(pattern="^[a-z][a-z0-9_]*$")]
OutputKind: TypeAlias = Literal["binary", "three_class", "graded"]
MARKS = ("disc_x", "disc_y", "fovea_x", "fovea_y")
"""Columns that place the landmarks, in fractions of the image, where the gate is not to."""
OPTIONAL_COLUMNS = (*MARKS, "set", "camera", "mask", "outline", "criteria", "cause")
POOR = "poor"
"""The one output of a DLIFS network that has no diseases."""
LESIONS = ("microaneurysm", "haemorrhage", "hard_exudate", "soft_exudate")
PLACE, GATE_CELL = 16, 8
"""The pixels to a cell of a detector's maps, and of the gate's."""
UNKNOWN = -100
"""A target that teaches nothing."""


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Output(Section):
    """A disease, learnt from the column of its name, and what a report says of it."""

    title: str
    positive_means: str
    looked_at: str | None = None
    kind: OutputKind | None = None
    rule: DecisionRule | None = None


def heads(outputs: dict[str, OutputKind]) -> dict[str, int]:
    """Each head's number of classes. A graded disease has a head for each grade "or worse"."""
    found = {}
    for name, kind in outputs.items():
        found[name] = 3 if kind == "three_class" else 2
        found |= {f"{name}.{grade}": 2 for grade in MODEL_GRADES[1:] if kind == "graded"}
    return found


class Source(Section):
    """A part of the data mix. An image belongs to the first source that it matches."""

    share: NonNegativeFloat
    where: dict[Column, list[str]] = {}
    balance: list[Column] = []
    labels: dict[Column, Label] = {}


class Augmentation(Section):
    """Besides flips both ways, and a random crop where the image is wider than its view."""

    rotation: NonNegativeFloat = 0
    zoom: NonNegativeFloat = 0
    shift: NonNegativeFloat = 0
    brightness: tuple[PositiveFloat, PositiveFloat] = (1, 1)
    brightness_probability: Share = 1
    other_camera: Share = 0
    two_lasers: Share = 0
    dust: Share = 0
    lesions: Share = 0
    masses: Share = 0
    faults: Share = 0
    not_a_retina: Share = 0


class Schedule(Section):
    epochs: PositiveInt
    batch_size: PositiveInt
    batches_per_epoch: PositiveInt | None = None
    copies: PositiveInt = 1
    learning_rate: PositiveFloat
    head_learning_rate: PositiveFloat | None = None
    warmup_epochs: NonNegativeFloat = 0
    decay: bool = True
    weight_decay: NonNegativeFloat = 0
    clip_norm: PositiveFloat | None = None
    patience: PositiveInt | None = None
    frozen: Share = 0
    seed: NonNegativeInt = 0
    workers: NonNegativeInt = 0


class Refinement(Section):
    """A second pass, whose rate decays. What it leaves out is as in the first."""

    epochs: PositiveInt
    rate: PositiveFloat
    agreement: NonNegativeFloat | None = None
    frozen: Share | None = None
    places: NonNegativeFloat | None = None
    mix: list[Source] | None = None
    augmentation: Augmentation | None = None


class NetworkRecipe(Schedule):
    model: Literal["trustdetector", "dlifs", "gate", "places", "top_places", "disc"]
    backbone: str
    pretrained: bool = True
    start_from_bundle: bool = False
    shading: bool = False
    whole_view: list[Column] = []
    mirror: bool = False
    view: View
    close_up: LandmarkView | None = None
    camera: Camera | None = None

    diseases: dict[Column, Output] = {}
    looked_at: str = "the whole image"
    threshold: Annotated[float, Field(gt=0, lt=1)] = 0.5
    present_threshold: Share | None = None

    mix: list[Source] = []
    leave_out: str | None = None
    good_only: bool = False
    augmentation: Augmentation

    alpha: NonNegativeFloat = 0
    beta: NonNegativeFloat = 0
    agreement: NonNegativeFloat = 0
    places: NonNegativeFloat = 0
    refinement: Refinement | None = None

    calibrate: bool = False
    int8: bool = False

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        whole, papers = isinstance(self.view, WholeView), self.model in ("trustdetector", "dlifs")
        if min(self.view.width, self.view.height) < 1:
            raise ValueError("the view's width and height must be positive")
        if self.model == "gate" and not (whole and self.close_up):
            raise ValueError("a gate needs a whole view and a close_up")
        if not self.diseases and self.model not in ("gate", "dlifs"):
            raise ValueError("it needs at least one of `diseases`")
        if self.model != "trustdetector" and "three_class" in self.outputs.values():
            raise ValueError("only the model trustdetector has three-class outputs")
        if papers and (self.calibrate or self.mirror or self.places or self.whole_view):
            raise ValueError("the papers' networks take no calibrate, mirror, places or whole_view")
        return self

    @property
    def is_gate(self) -> bool:
        return not self.diseases

    @property
    def needs_landmarks(self) -> bool:
        return isinstance(self.close_up or self.view, LandmarkView)

    @property
    def outputs(self) -> dict[str, OutputKind]:
        return {name: o.kind or "binary" for name, o in self.diseases.items()} or {POOR: "binary"}

    def passes(self) -> Iterator["NetworkRecipe"]:
        yield (first := self.model_copy(update={"refinement": None}))
        if later := self.refinement:
            changes = {key: value for key, value in later if value is not None and key != "rate"}
            changes["learning_rate"] = later.rate * self.learning_rate
            changes["head_learning_rate"] = later.rate * (self.head_learning_rate or 0) or None
            yield first.model_copy(update=changes | {"seed": self.seed + 1, "decay": True})


class Recipe(Section):
    kind: Literal["shipped", "trustdetector", "dlifs", "quick"]
    split_by: Literal["patient", "eye"] = "patient"
    train_on_unclear: bool = False
    test_share: Annotated[float, Field(ge=0, lt=1)] = 0.15
    networks: dict[Annotated[str, Field(pattern="^[a-z][a-z0-9_-]*$")], NetworkRecipe]

    @property
    def diseases(self) -> list[str]:
        return list(
            dict.fromkeys(name for each in self.networks.values() for name in each.diseases)
        )

    @property
    def columns(self) -> list[str]:
        """Those that it reads besides the labels."""
        mixes = [s for each in self.networks.values() for own in each.passes() for s in own.mix]
        return [*OPTIONAL_COLUMNS, *(name for s in mixes for name in [*s.where, *s.balance])]

    @property
    def validation_share(self) -> float:
        """DLIFS has 15% of all patients, and `quick` a fifth of those that it learns from."""
        return (1 - self.test_share) * (0.2 if self.kind == "quick" else 15 / 85)
