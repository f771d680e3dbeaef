from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np
import pytest

from app.inference.batching import Batcher
from app.inference.runtime import Session
from tests.clinic import eventually


def pile_up(batcher, callers, run, items):
    """Each item's future. All are waiting, in order, before any batch may start."""
    futures = []
    with batcher._turn:
        for item in items:
            futures.append(callers.submit(run, item))
            eventually(lambda: len(batcher._waiting) == len(futures))
    return futures


def test_a_lone_caller_does_not_wait_for_a_batch():
    assert Batcher(lambda items: [len(items)], 8).run("alone") == 1


def test_what_arrives_during_one_batch_forms_the_next():
    batches, free = [], Event()

    def double(items):
        batches.append(items)
        assert free.wait(60)
        return [2 * item for item in items]

    batcher = Batcher(double, 4)
    with ThreadPoolExecutor(7) as callers:
        futures = [callers.submit(batcher.run, 0)]
        eventually(lambda: batches)
        futures += [callers.submit(batcher.run, n) for n in range(1, 7)]
        eventually(lambda: len(batcher._waiting) == 6)
        free.set()
    assert [future.result() for future in futures] == [0, 2, 4, 6, 8, 10, 12]
    assert [len(batch) for batch in batches] == [1, 4, 2]


def red(level, side=48):
    return np.full((side, side, 3), (level, 0, 0), np.uint8)


def test_a_padded_batch_gives_each_request_its_own_answer(bundle):
    session, levels = Session(bundle / "gate.onnx", 1, batch_size=8), [0, 51, 102, 204, 255]
    with ThreadPoolExecutor(5) as callers:
        futures = pile_up(session._batcher, callers, session.run, map(red, levels))
    assert [future.result()["poor"] for future in futures] == pytest.approx([1, 0.8, 0.6, 0.2, 0])


def test_one_bad_image_fails_alone(bundle):
    session = Session(bundle / "gate.onnx", 1, batch_size=8)
    with ThreadPoolExecutor(3) as callers:
        images = red(0), red(0, side=20), red(255)
        first, bad, last = pile_up(session._batcher, callers, session.run, images)
    assert "invalid dimensions" in str(bad.exception())
    assert (first.result()["poor"], last.result()["poor"]) == (1, 0)
