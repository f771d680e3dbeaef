"""What a recipe may say."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, NonNegativeFloat, PositiveFloat, PositiveInt

from app.imaging.views import LandmarkView, WholeView


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Schedule(Section):
    epochs: PositiveInt
    batch_size: PositiveInt
    learning_rate: PositiveFloat
    warmup_epochs: NonNegativeFloat = 0
    weight_decay: NonNegativeFloat = 0
    clip_norm: PositiveFloat | None = None
    seed: int = 0
    workers: int = 0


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


class SmallDetector(SmallNetwork):
    view: LandmarkView
    alpha: NonNegativeFloat
    beta: NonNegativeFloat
    leave_out: str | None = None
    """A public set to keep out of training, to measure on a camera that was never seen."""


class ShippedRecipe(Section):
    kind: Literal["shipped"]
    gate: SmallGate
    pole: SmallDetector
    disc: SmallDetector
