"""Examining files on a Ray cluster. Workers read files and keep nothing, so any may die."""

import json
import logging
import socket
from collections import deque
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import OutOfMemoryError, RayError, WorkerCrashedError

from app.archive.importing import examine_here
from app.inference.bundle import BundleError
from app.pipeline.examiner import Examined, Examiner
from app.screening.refusal import Refusal
from app.settings import Settings

_ATTEMPTS = 4
"""A task is one file, so a file that kills its workers takes no other with it."""
_BACKLOG = 256
"""Tasks beyond one for each core. They keep the workers busy, and let a cluster see its demand."""
_SHARED_SETTINGS = {"models", "max_image_mb", "max_megapixels"}
"""No address or password leaves this process."""


def examine_on_ray(
    address: str, examiner: Examiner, files: Sequence[Path]
) -> Iterator[Examined | Refusal]:
    """Each worker needs this package, and the files and the bundle at the same paths."""
    models = examiner.settings.models
    settings = examiner.settings.model_copy(update={"models": models and models.resolve()})
    job = settings.model_dump_json(include=_SHARED_SETTINGS), examiner.rulebook.bundle_id
    try:
        with ray.init(address, logging_level=logging.ERROR, log_to_driver=False):
            task = ray.remote(num_cpus=1, max_retries=_ATTEMPTS - 1)(_examine)
            ahead = int(ray.cluster_resources().get("CPU", 0)) + _BACKLOG
            running: deque[Any] = deque()
            for file in files:
                running.append(task.remote(file.absolute(), *job))
                if len(running) > ahead:
                    yield _outcome(running.popleft())
            yield from map(_outcome, running)
    except RayError as error:
        raise Refusal("cluster_failed", f"The Ray cluster failed: {error}") from error


def require_cluster(address: str) -> None:
    """Ray itself would try a dead address for many minutes, and start a cluster for `local`."""
    if address == "auto":
        return
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    except (OSError, ValueError, OverflowError):
        raise Refusal(
            "no_cluster", f"No Ray cluster answers at {address!r}. Give HOST:PORT, or auto."
        ) from None


def _outcome(task: Any) -> Examined | Refusal:
    try:
        outcome: Examined | Refusal | BundleError = ray.get(task)
    except (WorkerCrashedError, OutOfMemoryError):
        return Refusal(
            "worker_died",
            f"{_ATTEMPTS} Ray workers died on this file. Check the file and the workers' memory, "
            "then import it again.",
        )
    if isinstance(outcome, BundleError):
        raise outcome
    return outcome


def _examine(file: Path, settings: str, bundle_id: str) -> Examined | Refusal | BundleError:
    try:
        [outcome] = examine_here(_workers_examiner(settings, bundle_id), [file])
    except BundleError as error:
        # As a value, since Ray buries a raised error's message in text of its own.
        return BundleError(f"On a Ray worker: {error}")
    return outcome


@cache
def _workers_examiner(settings: str, bundle_id: str) -> Examiner:
    examiner = Examiner(Settings(**json.loads(settings), threads=1, device="cpu"))
    if (found := examiner.rulebook.bundle_id) != bundle_id:
        raise BundleError(f"The bundle is {found}. Give every node {bundle_id}.")
    return examiner
