"""Examining files on a Ray cluster. Workers read files and keep nothing, so any may die."""

import logging
import os
import pickle
import socket
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import ray
import ray.data
from ray.exceptions import RayError

from app.archive.importing import examine_here
from app.inference.bundle import BundleError
from app.pipeline.examiner import Examined, Examiner
from app.screening.refusal import Refusal
from app.settings import Settings

_FILES_A_TASK = 8


class _Worker:
    def __init__(self, settings: Settings, bundle_id: str) -> None:
        self.settings, self.bundle_id = settings, bundle_id

    def __call__(self, batch: Mapping[str, Any]) -> dict[str, list[bytes]]:
        files = [Path(os.fsdecode(path)) for path in batch["item"]]
        try:
            outcomes = [*examine_here(self.examiner, files)]
        except BundleError as error:
            # As a value, since Ray buries a raised error's message in text of its own.
            return {"outcome": [pickle.dumps(BundleError(f"On a Ray worker: {error}"))]}
        return {"outcome": [*map(pickle.dumps, outcomes)]}

    @cached_property
    def examiner(self) -> Examiner:
        examiner = Examiner(self.settings)
        if (found := examiner.protocol.bundle_id) != self.bundle_id:
            raise BundleError(f"The bundle is {found}. Give every node {self.bundle_id}.")
        return examiner


def examine_on_ray(
    address: str, examiner: Examiner, files: Sequence[Path]
) -> Iterator[Examined | Refusal]:
    """Each worker needs this package, and the files and the bundle at the same paths."""
    models = examiner.settings.models
    changes = {"models": models and models.resolve(), "threads": 1, "device": "cpu"}
    settings = examiner.settings.model_copy(update=changes | {"database_url": None})
    try:
        with ray.init(address, logging_level=logging.ERROR, log_to_driver=False):
            _configure()
            blocks = -(-len(files) // _FILES_A_TASK)
            paths = ray.data.from_items([*map(os.fsencode, files)], override_num_blocks=blocks)
            outcomes = paths.map_batches(
                _Worker,
                fn_constructor_args=(settings, examiner.protocol.bundle_id),
                batch_size=None,
                compute=ray.data.ActorPoolStrategy(min_size=1),
                num_cpus=1,
            )
            for batch in outcomes.iter_batches(batch_size=None):
                for outcome in map(pickle.loads, batch["outcome"]):
                    if isinstance(outcome, BundleError):
                        raise outcome
                    yield outcome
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


def _configure() -> None:
    context = ray.data.DataContext.get_current()
    context.execution_options.preserve_order = True
    context.enable_progress_bars = False
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
