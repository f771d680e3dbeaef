"""The training loop: seeded, resumable, and the same for every network."""

import json
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import numpy as np
import torch
from accelerate import Accelerator, PartialState
from accelerate.utils import broadcast_object_list, set_seed
from numpy.random import Generator
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from app.screening.refusal import Refusal
from training.progress import note, tracked
from training.recipes.schema import Schedule

Batch: TypeAlias = dict[str, Tensor]
Groups: TypeAlias = list[dict[str, Any]]
"""The optimiser's parameter groups."""
Curves: TypeAlias = list[dict[str, float]]
"""Each epoch's mean losses, and its figures on the validation images."""
VALIDATION_LOSS = "validation_loss"


class Lessons(Protocol):
    def batches(self, rng: Generator) -> list[list[int]]:
        """One epoch, as batches of indices."""

    def example(self, index: int, rng: Generator) -> Mapping[str, Any]:
        """One augmented example, as arrays and numbers."""


class _Seeded(Dataset[Mapping[str, Any]]):
    """Each example has its own seed, so neither workers nor a restart change what is learnt."""

    def __init__(self, lessons: Lessons) -> None:
        self.lessons = lessons

    def __getitem__(self, key: tuple[int, int]) -> Mapping[str, Any]:
        index, seed = key
        return self.lessons.example(index, np.random.default_rng(seed))


def processes() -> PartialState:
    """Unless it is told that there is no GPU, Accelerate lets each process train on its own."""
    return PartialState(cpu=not torch.cuda.is_available())


def fit(
    objective: nn.Module,
    groups: Groups,
    lessons: Lessons,
    schedule: Schedule,
    folder: Path,
    validate: Callable[[], dict[str, float]] = dict,
    *,
    decay: bool = True,
    patience: int | None = None,
) -> Curves:
    """Train `objective`, which maps a batch to named losses, and minimise their sum.

    `folder` gets a checkpoint and a line of `curves.jsonl` after each epoch, and a run that finds
    a checkpoint there goes on from it.
    With `patience`, it stops once the validation loss has not fallen for that many epochs, and
    ends with the weights that had the lowest.
    """
    accelerator = Accelerator(mixed_precision=_precision(), cpu=processes().device.type == "cpu")
    optimiser = torch.optim.AdamW(
        groups, schedule.learning_rate, weight_decay=schedule.weight_decay
    )
    peaks = [group["lr"] for group in optimiser.param_groups]
    curves = _resume(objective, optimiser, folder)
    model, stepper = accelerator.prepare(objective, optimiser)

    for epoch in range(len(curves), schedule.epochs):
        if patience and curves and _since_best(curves) >= patience:
            break
        rng = np.random.default_rng([schedule.seed, epoch])
        set_seed(int(rng.integers(2**31)), device_specific=True)
        loader = _loader(lessons, rng, accelerator, schedule.workers)
        totals: dict[str, float] = {}
        model.train()
        steps = tracked(loader, f"{folder.name}, epoch {epoch + 1} of {schedule.epochs}")
        for step, batch in enumerate(steps):
            share = _rate(epoch + (step + 0.5) / len(loader), schedule, decay)
            for group, peak in zip(optimiser.param_groups, peaks, strict=True):
                group["lr"] = peak * share
            losses = model({name: value.to(accelerator.device) for name, value in batch.items()})
            accelerator.backward(sum(losses.values()))
            if schedule.clip_norm:
                accelerator.clip_grad_norm_(model.parameters(), schedule.clip_norm)
            stepper.step()
            stepper.zero_grad()
            for name, loss in losses.items():
                totals[name] = totals.get(name, 0) + loss.item() / len(loader)
        if not all(weights.isfinite().all() for weights in objective.parameters()):
            raise Refusal("diverged", "Training has diverged. Lower the recipe's learning_rate.")
        model.eval()
        with torch.no_grad():
            figures = {"epoch": epoch + 1, **totals, **validate()}
        # Each process has its own batch statistics, and all must stop at the same epoch.
        curves += broadcast_object_list([figures])
        if accelerator.is_main_process:
            if patience and not _since_best(curves):
                _write(objective.state_dict(), folder / "best.pt")
            _save(objective, optimiser, curves, folder)
    accelerator.wait_for_everyone()
    accelerator.unwrap_model(model, keep_fp32_wrapper=False).cpu().eval()
    if patience:
        objective.load_state_dict(torch.load(folder / "best.pt", map_location="cpu"))
    return curves


def _since_best(curves: Curves) -> int:
    losses = [line[VALIDATION_LOSS] for line in curves]
    return len(losses) - 1 - losses.index(min(losses))


def _precision() -> str:
    if torch.cuda.is_available():
        return "bf16" if torch.cuda.is_bf16_supported() else "fp16"
    # Without these instructions bf16 is emulated, and slower than fp32.
    return "bf16" if torch.cpu._is_avx512_bf16_supported() else "no"


def _rate(epoch: float, schedule: Schedule, decay: bool) -> float:
    """A linear warm-up, then a cosine decay or none."""
    if epoch < schedule.warmup_epochs:
        return epoch / schedule.warmup_epochs
    progress = (epoch - schedule.warmup_epochs) / (schedule.epochs - schedule.warmup_epochs)
    return (1 + math.cos(math.pi * progress)) / 2 if decay else 1


def _loader(
    lessons: Lessons, rng: Generator, accelerator: Accelerator, workers: int
) -> DataLoader[Mapping[str, Any]]:
    batches = [[(i, int(rng.integers(2**62))) for i in batch] for batch in lessons.batches(rng)]
    # Every process must take the same number of steps, and a batch is never split.
    batches += (batches * accelerator.num_processes)[: -len(batches) % accelerator.num_processes]
    mine = batches[accelerator.process_index :: accelerator.num_processes]
    return DataLoader(_Seeded(lessons), batch_sampler=mine, num_workers=workers)


def _resume(objective: nn.Module, optimiser: torch.optim.Optimizer, folder: Path) -> Curves:
    if not (folder / "checkpoint.pt").exists():
        return []
    state = torch.load(folder / "checkpoint.pt", map_location="cpu")
    objective.load_state_dict(state["objective"])
    optimiser.load_state_dict(state["optimiser"])
    note(f"{folder.name} goes on after epoch {len(state['curves'])}.")
    return list(state["curves"])


def _save(
    objective: nn.Module, optimiser: torch.optim.Optimizer, curves: Curves, folder: Path
) -> None:
    state = {"objective": objective.state_dict(), "optimiser": optimiser.state_dict()}
    _write({**state, "curves": curves}, folder / "checkpoint.pt")
    (folder / "curves.jsonl").write_text("".join(json.dumps(line) + "\n" for line in curves))


def _write(state: dict[str, Any], path: Path) -> None:
    """A kill leaves the earlier file whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.save(state, path.with_suffix(".part"))
    path.with_suffix(".part").replace(path)
