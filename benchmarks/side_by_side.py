"""Our service and the rival, over HTTP, taking turns on the same files."""

import statistics
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import astuple, dataclass
from pathlib import Path

from app.pipeline.cpu import cpu_quota
from benchmarks.servers import Server, ours, rival
from training.progress import note

CLIENTS = 8
RIVAL, OURS, SAME_NETWORKS = "the rival", "ours", "our stack, the rival's networks"
_RUNTIMES = (
    *(("torch", "float"), ("onnxruntime", "float"), ("openvino", "float")),
    *(("onnxruntime", "int8"), ("openvino", "int8")),
)
"""Float is bf16 where the CPU and the runtime have it. Elsewhere only int8 is a cheaper number."""


@dataclass(frozen=True)
class Rounds:
    """Each has some files from many clients at once, and then some from one."""

    count: int
    together: int
    singly: int
    warm_up: int = 2

    @property
    def files(self) -> int:
        return self.warm_up + self.count * (self.together + self.singly)

    def of(self, files: list[Path]) -> Iterator[tuple[list[Path], list[Path]]]:
        for start in range(self.warm_up, self.files, self.together + self.singly):
            middle = start + self.together
            yield files[start:middle], files[middle : middle + self.singly]


@dataclass(frozen=True)
class Tuning:
    runtime: str
    precision: str
    workers: int
    threads: int
    batch: int

    def __str__(self) -> str:
        layout = f"{self.workers} × {self.threads} threads, batch {self.batch}"
        return f"{self.runtime}, {self.precision}, {layout}"


@dataclass(frozen=True)
class Speed:
    """A figure for each round."""

    images_a_second: list[float]
    median_ms: list[float]


def tune_rival(
    papers: Path, files: list[Path], rounds: Rounds
) -> dict[Tuning, tuple[float, float]]:
    """Images a second and median milliseconds: of each runtime, then of the best one's layouts."""
    cores, tried = cpu_quota(), {}

    def attempt(tuning: Tuning) -> None:
        note(f"Tuning the rival: {tuning}")
        with rival(papers, *astuple(tuning)) as server:
            server.throughput(files[: tuning.workers * max(2, tuning.batch)], CLIENTS)
            together, singly = next(rounds.of(files))
            tried[tuning] = server.throughput(together, CLIENTS), _median_ms(server, singly)

    for runtime in _RUNTIMES:
        attempt(Tuning(*runtime, cores, 1, 1))
    best = max(tried, key=lambda tuning: tried[tuning][0])
    for layout in [(1, cores, 1), (cores, cores, 1), (cores, 1, 2), (1, cores, 4)]:
        attempt(Tuning(best.runtime, best.precision, *layout))
    return tried


def side_by_side(
    papers: Path,
    loads: Sequence[tuple[list[Path], Rounds]],
    tried: dict[Tuning, tuple[float, float]],
    work: Path,
) -> list[dict[str, Speed]]:
    """The rival runs twice: tuned for throughput under load, and for latency with one client."""
    busiest = max(tried, key=lambda tuning: tried[tuning][0])
    quickest = min(tried, key=lambda tuning: tried[tuning][1])
    with ExitStack() as stack:
        rivals = [stack.enter_context(rival(papers, *astuple(t))) for t in (busiest, quickest)]
        servers = {
            RIVAL: rivals,
            SAME_NETWORKS: [stack.enter_context(ours(work, papers))] * 2,
            OURS: [stack.enter_context(ours(work))] * 2,
        }
        return [take_turns(servers, files, rounds) for files, rounds in loads]


def take_turns(
    servers: dict[str, list[Server]], files: list[Path], rounds: Rounds
) -> dict[str, Speed]:
    speeds = {name: Speed([], []) for name in servers}
    for server in {id(s): s for pair in servers.values() for s in pair}.values():
        server.throughput(files[: rounds.warm_up], CLIENTS)
    for together, singly in rounds.of(files):
        for name, (loaded, lone) in servers.items():
            speeds[name].images_a_second.append(loaded.throughput(together, CLIENTS))
            speeds[name].median_ms.append(_median_ms(lone, singly))
    return speeds


def tuning_rows(tried: dict[Tuning, tuple[float, float]]) -> list[list[str]]:
    rows = [[str(tuning), f"{rate:.2f}", f"{ms:.0f}"] for tuning, (rate, ms) in tried.items()]
    return [["the rival's runtime and workers", "images a second", "ms, one client"], *rows]


def speed_rows(kind: str, speeds: dict[str, Speed]) -> list[list[str]]:
    def shown(rounds: list[float], style: str) -> str:
        return f"{statistics.median(rounds):{style}} ({min(rounds):{style}}–{max(rounds):{style}})"

    rate, ms = (statistics.median(rounds) for rounds in astuple(speeds[RIVAL]))
    return [
        [kind, "images a second", "× the rival", "median ms, one client", "× quicker"],
        *(
            [
                name,
                shown(speed.images_a_second, ".2f"),
                f"{statistics.median(speed.images_a_second) / rate:.1f}",
                shown(speed.median_ms, ".0f"),
                f"{ms / statistics.median(speed.median_ms):.1f}",
            ]
            for name, speed in speeds.items()
        ),
    ]


def _median_ms(server: Server, files: list[Path]) -> float:
    return 1000 * statistics.median(map(server.post, files))
