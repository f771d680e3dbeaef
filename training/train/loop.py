"""The training loop: seeded, resumable, and the same for every network."""

import ctypes
import json
import math
import os
import platform
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import torch
from accelerate import Accelerator, PartialState
from accelerate.utils import broadcast_object_list, set_seed
from torch import nn
from torch.utils.data import DataLoader

from app.pipeline.cpu import cpu_quota
from app.screening.refusal import Refusal
from training.data.examples import Examples
from training.progress import note, tracked
from training.recipes.schema import Schedule

Curves: TypeAlias = list[dict[str, float]]
"""Each epoch's mean losses, and its figures on the validation images."""
VALIDATION_LOSS = "validation_loss"
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def processes() -> PartialState:
    """Unless it is told that there is no GPU, Accelerate lets each process train on its own."""
    return PartialState(cpu=not torch.cuda.is_available())


def fit(
    objective: nn.Module,
    trunk: nn.Module,
    examples: Examples,
    schedule: Schedule,
    folder: Path,
    validate: Callable[[], dict[str, float]] = dict,
) -> Curves:
    """Train `objective`, which maps a batch to named losses, and minimise their sum.

    `folder` gets a checkpoint and a line of `curves.jsonl` after each epoch, and a run that finds
    a checkpoint there goes on from it.
    """
    on_cpu = processes().device.type == "cpu"
    accelerator = Accelerator(mixed_precision=_precision(), cpu=on_cpu)
    _use_the_cpu_well()
    layers = [layer for layer in trunk.modules() if list(layer.parameters(recurse=False))]
    frozen, patience = layers[: round(schedule.frozen * len(layers))], schedule.patience
    for layer in layers:
        for weights in layer.parameters(recurse=False):
            weights.requires_grad = layer not in frozen
    inside = set(trunk.parameters())
    heads = [weights for weights in objective.parameters() if weights not in inside]
    groups: Any = [{"params": trunk.parameters(), "lr": schedule.learning_rate}, {"params": heads}]
    rate = schedule.head_learning_rate or schedule.learning_rate
    optimiser = torch.optim.AdamW(groups, rate, weight_decay=schedule.weight_decay, fused=on_cpu)
    objective.to(memory_format=torch.channels_last)
    peaks = [group["lr"] for group in optimiser.param_groups]
    curves = _resume(objective, optimiser, folder)
    model, stepper = accelerator.prepare(objective, optimiser)

    for epoch in range(len(curves), schedule.epochs):
        if patience and curves and _since_best(curves) >= patience:
            break
        rng = np.random.default_rng([schedule.seed, epoch])
        set_seed(int(rng.integers(2**31)), device_specific=True)
        # Every process must take the same number of steps, and a batch is never split.
        batches, count = examples.batches(rng), accelerator.num_processes
        batches += (batches * count)[: -len(batches) % count]
        mine = batches[accelerator.process_index :: count]
        loader = DataLoader(examples, batch_sampler=mine, num_workers=schedule.workers)  # type: ignore[arg-type,var-annotated]
        totals: dict[str, float] = {}
        model.train()
        for layer in frozen:
            layer.eval()
        began = time.monotonic()
        steps = tracked(loader, f"{folder.name}, epoch {epoch + 1} of {schedule.epochs}")
        for step, batch in enumerate(steps):
            share = _rate(epoch + (step + 0.5) / len(loader), schedule)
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
        speed = len(loader) * schedule.batch_size / (time.monotonic() - began)
        note(f"About {speed:.1f} images a second.")
        with torch.no_grad():
            figures = {"epoch": epoch + 1, **totals, **validate()}
        # Each process has its own batch statistics, and all must stop at the same epoch.
        curves += broadcast_object_list([figures])
        if accelerator.is_main_process:
            if patience and not _since_best(curves):
                _write(objective.state_dict(), folder / "best.pt")
            state = {"objective": objective.state_dict(), "optimiser": optimiser.state_dict()}
            _write({**state, "curves": curves}, folder / "checkpoint.pt")
            (folder / "curves.jsonl").write_text("".join(f"{json.dumps(c)}\n" for c in curves))
    accelerator.wait_for_everyone()
    accelerator.unwrap_model(model, keep_fp32_wrapper=False).cpu().eval()
    if patience:
        objective.load_state_dict(torch.load(folder / "best.pt", map_location="cpu"))
    return curves


def _since_best(curves: Curves) -> int:
    losses = [line[VALIDATION_LOSS] for line in curves]
    return len(losses) - 1 - losses.index(min(losses))


def _use_the_cpu_well() -> None:
    """torch sizes its threads to the host, and glibc asks for fresh pages for each large tensor."""
    if "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(cpu_quota())
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_MMAP_MAX, 0)
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def _precision() -> str:
    if torch.cuda.is_available():
        return "bf16" if torch.cuda.is_bf16_supported() else "fp16"
    # Without these instructions bf16 is emulated, and slower than fp32.
    return "bf16" if torch.cpu._is_avx512_bf16_supported() else "no"


def _rate(epoch: float, schedule: Schedule) -> float:
    """A linear warm-up, then a cosine decay or none."""
    if epoch < schedule.warmup_epochs:
        return epoch / schedule.warmup_epochs
    progress = (epoch - schedule.warmup_epochs) / (schedule.epochs - schedule.warmup_epochs)
    return (1 + math.cos(math.pi * progress)) / 2 if schedule.decay else 1


def _resume(objective: nn.Module, optimiser: torch.optim.Optimizer, folder: Path) -> Curves:
    if not (folder / "checkpoint.pt").exists():
        return []
    state = torch.load(folder / "checkpoint.pt", map_location="cpu")
    objective.load_state_dict(state["objective"])
    optimiser.load_state_dict(state["optimiser"])
    note(f"{folder.name} goes on after epoch {len(state['curves'])}.")
    return list(state["curves"])


def _write(state: dict[str, Any], path: Path) -> None:
    """A kill leaves the earlier file whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.save(state, path.with_suffix(".part"))
    path.with_suffix(".part").replace(path)
