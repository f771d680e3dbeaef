"""Running a network on the images of several requests at once."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from threading import Lock
from typing import Generic, TypeVar

Item = TypeVar("Item")
Answer = TypeVar("Answer")


class Batcher(Generic[Item, Answer]):
    """Whatever arrives while one batch runs forms the next, so a lone caller never waits."""

    def __init__(self, run_batch: Callable[[list[Item]], list[Answer]], max_size: int) -> None:
        self._run_batch, self._max_size = run_batch, max_size
        self._waiting: deque[tuple[Item, Future[Answer]]] = deque()
        self._turn = Lock()

    def run(self, item: Item) -> Answer:
        answer: Future[Answer] = Future()
        self._waiting.append((item, answer))
        with self._turn:
            while not answer.done():
                size = min(self._max_size, len(self._waiting))
                self._settle([self._waiting.popleft() for _ in range(size)])
        return answer.result()

    def _settle(self, batch: list[tuple[Item, Future[Answer]]]) -> None:
        try:
            answers = self._run_batch([item for item, _ in batch])
        except Exception as error:
            if len(batch) == 1:
                batch[0][1].set_exception(error)
                return
            # Alone, only the item at fault fails.
            for one in batch:
                self._settle([one])
        else:
            for (_, future), answer in zip(batch, answers, strict=True):
                future.set_result(answer)
