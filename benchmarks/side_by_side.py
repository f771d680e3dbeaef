"""Our service and the rival, over HTTP, taking turns on the same files."""

import statistics
from contextlib import ExitStack
from dataclasses import astuple, dataclass
from pathlib import Path

from app.pipeline.cpu import cpu_quota
from benchmarks.servers import Server, ours, rival
from training.progress import note

ROUNDS, UNDER_LOAD, ONE_BY_ONE, WARM_UP = 3, 32, 8, 4
PHOTOGRAPHS = WARM_UP + ROUNDS * (UNDER_LOAD + ONE_BY_ONE)
CLIENTS = 8
RIVAL, OURS, SAME_NETWORKS = "the rival", "ours", "our stack, the rival's networks"


@dataclass(frozen=True)
class Tuning:
    runtime: str
    workers: int
    threads: int
    batch: int

    def __str__(self) -> str:
        return f"{self.runtime}, {self.workers} × {self.threads} threads, batch {self.batch}"


@dataclass(frozen=True)
class Speed:
    """A figure for each round."""

    images_a_second: list[float]
    median_ms: list[float]


def tune_rival(papers: Path, files: list[Path]) -> dict[Tuning, tuple[float, float]]:
    """Images a second and median milliseconds: of each runtime, then of the best one's layouts."""
    cores, tried = cpu_quota(), {}

    def attempt(tuning: Tuning) -> None:
        note(f"Tuning the rival: {tuning}")
        with rival(papers, *astuple(tuning)) as server:
            server.throughput(files[: 2 * tuning.workers * tuning.batch], CLIENTS)
            tried[tuning] = server.throughput(files[:16], CLIENTS), _median_ms(server, files[:4])

    for runtime in ("torch", "onnxruntime", "openvino"):
        attempt(Tuning(runtime, cores, 1, 1))
    best = max(tried, key=lambda tuning: tried[tuning][0]).runtime
    for layout in [(1, cores, 1), (cores, cores, 1), (cores, 1, 2), (1, cores, 4)]:
        attempt(Tuning(best, *layout))
    return tried


def side_by_side(
    papers: Path, files: list[Path], tried: dict[Tuning, tuple[float, float]], work: Path
) -> dict[str, Speed]:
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
        speeds = {name: Speed([], []) for name in servers}
        for server in {id(s): s for pair in servers.values() for s in pair}.values():
            server.throughput(files[:WARM_UP], CLIENTS)
        for start in range(WARM_UP, PHOTOGRAPHS, UNDER_LOAD + ONE_BY_ONE):
            middle = start + UNDER_LOAD
            for name, (loaded, lone) in servers.items():
                speeds[name].images_a_second.append(loaded.throughput(files[start:middle], CLIENTS))
                speeds[name].median_ms.append(_median_ms(lone, files[middle : middle + ONE_BY_ONE]))
    return speeds


def tuning_rows(tried: dict[Tuning, tuple[float, float]]) -> list[list[str]]:
    rows = [[str(tuning), f"{rate:.1f}", f"{ms:.0f}"] for tuning, (rate, ms) in tried.items()]
    return [["the rival's runtime and workers", "images a second", "ms, one client"], *rows]


def speed_rows(speeds: dict[str, Speed]) -> list[list[str]]:
    def shown(rounds: list[float], style: str) -> str:
        return f"{statistics.median(rounds):{style}} ({min(rounds):{style}}–{max(rounds):{style}})"

    rate, ms = (statistics.median(rounds) for rounds in astuple(speeds[RIVAL]))
    return [
        ["", "images a second", "× the rival", "median ms, one client", "× quicker"],
        *(
            [
                name,
                shown(speed.images_a_second, ".1f"),
                f"{statistics.median(speed.images_a_second) / rate:.1f}",
                shown(speed.median_ms, ".0f"),
                f"{ms / statistics.median(speed.median_ms):.1f}",
            ]
            for name, speed in speeds.items()
        ),
    ]


def _median_ms(server: Server, files: list[Path]) -> float:
    return 1000 * statistics.median(map(server.post, files))
