"""What a recipe may say."""

from typing import Annotated, Literal, TypeAlias

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
)

from app.imaging.views import LandmarkView, WholeView

Share: TypeAlias = Annotated[float, Field(ge=0, le=1)]
Column: TypeAlias = Annotated[str, Field(pattern="^[a-z][a-z0-9_]*$")]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Schedule(Section):
    epochs: PositiveInt
    batch_size: PositiveInt
    learning_rate: PositiveFloat
    warmup_epochs: NonNegativeFloat = 0
    weight_decay: NonNegativeFloat = 0
    clip_norm: PositiveFloat | None = None
    seed: NonNegativeInt = 0
    workers: NonNegativeInt = 0


class SmallNetwork(Schedule):
    """A pretrained trunk with new heads, trained on draws from the public sets."""

    backbone: str
    pretrained: bool = True
    head_learning_rate: PositiveFloat
    batches_per_epoch: PositiveInt


class SmallGate(SmallNetwork):
    view: WholeView
    close_up: LandmarkView
    threshold: float


class Refinement(Section):
    """A second, gentler pass, once the detector knows enough for an eye's images to teach it."""

    epochs: PositiveInt
    rate: PositiveFloat
    """Of the first pass's learning rates."""
    agreement: NonNegativeFloat


class SmallDetector(SmallNetwork):
    view: LandmarkView
    alpha: NonNegativeFloat
    beta: NonNegativeFloat
    agreement: NonNegativeFloat = 0.5
    """The weight of the penalty where two images of an eye get different answers."""
    refinement: Refinement | None = None
    leave_out: str | None = None
    """A public set to keep out of training, to measure on a camera that was never seen."""


class ShippedRecipe(Section):
    kind: Literal["shipped"]
    gate: SmallGate
    pole: SmallDetector
    disc: SmallDetector


class Augmentation(Section):
    """Besides flips both ways, and a random crop where the image is larger than its view."""

    rotation: NonNegativeFloat
    """Up to this many degrees, either way."""
    brightness: tuple[PositiveFloat, PositiveFloat]
    """The range of the factor."""
    brightness_probability: Share = 1


class Target(Section):
    """What a report says of a disease."""

    title: str
    positive_means: str


class TableRecipe(Schedule):
    """Trained on a user's label table."""

    augmentation: Augmentation


class PaperRecipe(TableRecipe):
    backbone: str
    pretrained: bool = True
    view: WholeView
    diseases: dict[Column, Target] = {}

    @field_validator("view")
    @classmethod
    def _has_an_area(cls, view: WholeView) -> WholeView:
        if min(view.width, view.height) < 1:
            raise ValueError("its width and height must be positive")
        return view


class TrustRecipe(PaperRecipe):
    kind: Literal["trustdetector"]
    diseases: Annotated[dict[Column, Target], Field(min_length=1)]
    alpha: NonNegativeFloat
    beta: NonNegativeFloat
    split_by: Literal["patient", "eye"] = "patient"
    train_on_unclear: bool = False


class DlifsRecipe(PaperRecipe):
    """With no diseases, the gate. With some, a detector that learns from good images only."""

    kind: Literal["dlifs"]
    copies: PositiveInt
    """How often an epoch shows each image."""
    patience: PositiveInt
    threshold: Annotated[float, Field(gt=0, lt=1)]


class QuickRecipe(TableRecipe):
    kind: Literal["quick"]
    alpha: NonNegativeFloat
    beta: NonNegativeFloat
    head_learning_rate: PositiveFloat
    batches_per_epoch: PositiveInt
    """At most, so that a large table trains no longer than a small one."""
    test_share: Annotated[float, Field(ge=0, lt=1)]
    """Of the patients, who are kept for `validate`."""


Recipe: TypeAlias = ShippedRecipe | TrustRecipe | DlifsRecipe | QuickRecipe
