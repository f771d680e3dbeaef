"""Examining files on a Ray cluster. Workers read files and keep nothing, so any may die."""

import logging
import os
import pickle
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import ray
import ray.data
from ray.exceptions import RayError

from app.archive.importing import examine_here
from app.pipeline.examiner import Examined, Examiner
from app.screening.refusal import Refusal
from app.settings import Settings

_FILES_A_TASK = 8


class _Worker:
    def __init__(self, settings: Settings, bundle_id: str) -> None:
        self.settings, self.bundle_id = settings, bundle_id
        self.examiner: Examiner | None = None

    def __call__(self, batch: Mapping[str, Any]) -> dict[str, list[bytes]]:
        # Ray restarts a worker whose constructor fails, but reports a call that does.
        self.examiner = self.examiner or Examiner(self.settings)
        if (found := self.examiner.protocol.bundle_id) != self.bundle_id:
            raise ValueError(f"A worker has the bundle {found}, and this machine {self.bundle_id}.")
        files = [Path(os.fsdecode(path)) for path in batch["item"]]
        return {"outcome": [pickle.dumps(each) for each in examine_here(self.examiner, files)]}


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
                yield from map(pickle.loads, batch["outcome"])
    except RayError as error:
        cause = str(error).strip().splitlines()[-1]
        raise Refusal("cluster_failed", f"The Ray cluster failed: {cause}") from error


def _configure() -> None:
    context = ray.data.DataContext.get_current()
    context.execution_options.preserve_order = True
    context.enable_progress_bars = False
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
