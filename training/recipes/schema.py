"""What a recipe may say."""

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
    """By default the network's."""
    kind: OutputKind | None = None
    """By default binary. TrustDetector gives three classes where the labels have three."""
    rule: DecisionRule | None = None
    """By default the network's."""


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
    """The values that its row must have in these columns."""
    balance: list[Column] = []
    """Each combination of values in these columns is drawn equally often."""
    labels: dict[Column, Label] = {}
    """Labels that differ from the eye's, because the view shows only part of the eye."""


class Augmentation(Section):
    """Besides flips both ways, and a random crop where the image is wider than its view."""

    rotation: NonNegativeFloat = 0
    """Up to this many degrees, either way."""
    zoom: NonNegativeFloat = 0
    """The standard deviation of the scale's logarithm."""
    shift: NonNegativeFloat = 0
    """The standard deviation, as a share of the view."""
    brightness: tuple[PositiveFloat, PositiveFloat] = (1, 1)
    """The range of the factor. All that follow are shares of the images."""
    brightness_probability: Share = 1
    other_camera: Share = 0
    """Another light, tone, resolution, noise and compression."""
    two_lasers: Share = 0
    """An Optos's look, on conventional images."""
    dust: Share = 0
    """On images that have that look. The rest give labels."""
    lesions: Share = 0
    """Retinopathy, laid on Optos images that have none, and a quarter as often on others."""
    masses: Share = 0
    """A tumour, laid on images that have no other abnormality."""
    faults: Share = 0
    """For a gate: lids, lashes, blur and the other causes of a poor image."""
    not_a_retina: Share = 0


class Schedule(Section):
    epochs: PositiveInt
    batch_size: PositiveInt
    batches_per_epoch: PositiveInt | None = None
    """A mix draws this many. With no mix, an epoch shows each image `copies` times."""
    copies: PositiveInt = 1
    learning_rate: PositiveFloat
    head_learning_rate: PositiveFloat | None = None
    warmup_epochs: NonNegativeFloat = 0
    decay: bool = True
    """Along a cosine, to zero."""
    weight_decay: NonNegativeFloat = 0
    clip_norm: PositiveFloat | None = None
    patience: PositiveInt | None = None
    """Stop once the validation loss has not fallen for this many epochs, and keep the best."""
    frozen: Share = 0
    """The share of the backbone's layers, from the first, that do not learn."""
    seed: NonNegativeInt = 0
    workers: NonNegativeInt = 0


class Refinement(Section):
    """A second pass, whose rate decays. What it leaves out is as in the first."""

    epochs: PositiveInt
    rate: PositiveFloat
    """Of the first pass's learning rates."""
    agreement: NonNegativeFloat | None = None
    frozen: Share | None = None
    mix: list[Source] | None = None


class NetworkRecipe(Schedule):
    model: Literal["trustdetector", "dlifs", "gate", "places", "top_places", "disc"]
    """The papers' two networks, or one of those in `networks/gate.py` and `registered.py`."""
    backbone: str
    pretrained: bool = True
    start_from_bundle: bool = False
    """Go on from the weights of the starting bundle's network of this name and backbone."""
    shading: bool = False
    """For `places`: show how bright each pixel is, as well as its local contrast."""
    mirror: bool = False
    """Read each view in mirror image too, and average."""
    view: View
    close_up: LandmarkView | None = None
    """A gate's second look."""
    camera: Camera | None = None
    """For a second look at a disease, which only this kind of camera allows."""

    diseases: dict[Column, Output] = {}
    looked_at: str = "the whole image"
    threshold: Annotated[float, Field(gt=0, lt=1)] = 0.5
    present_threshold: Share | None = None

    mix: list[Source] = []
    leave_out: str | None = None
    """A `set` to keep out of training, to measure on a camera that was never seen."""
    good_only: bool = False
    """Leave out what the table calls poor, or else what the gate turns back, if it is asked."""
    augmentation: Augmentation

    alpha: NonNegativeFloat = 0
    beta: NonNegativeFloat = 0
    """The weights of EyeCon and Rank."""
    agreement: NonNegativeFloat = 0
    """Of the penalty where two pictures of an eye get different answers. A mix then draws pairs."""
    places: NonNegativeFloat = 0
    """Of the loss on where lesions and masses lie."""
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
        if papers and (self.calibrate or self.mirror or self.places):
            raise ValueError("the papers' networks take no calibrate, mirror or places")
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
        if second := self.refinement:
            changes = {key: value for key, value in second if value is not None and key != "rate"}
            changes["learning_rate"] = second.rate * self.learning_rate
            changes["head_learning_rate"] = second.rate * (self.head_learning_rate or 0) or None
            yield first.model_copy(update=changes | {"seed": self.seed + 1, "decay": True})


class Recipe(Section):
    kind: Literal["shipped", "trustdetector", "dlifs", "quick"]
    """The built-in recipe that it is based on, which also decides how patients are split."""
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
