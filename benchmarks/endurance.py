"""Start-up, and memory and responsiveness over a long run of mixed sizes."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.servers import ours
from benchmarks.side_by_side import CLIENTS
from training.progress import tracked


@dataclass(frozen=True)
class Endurance:
    seconds_to_ready: float
    megabytes: dict[int, float]
    """The peak in each pass over the files, by the number of images screened so far."""
    health_ms: list[float]
    report_ms: list[float]


def endure(files: list[Path], images: int, work: Path) -> Endurance:
    starts = []
    for _ in range(3):
        with ours(work) as server:
            starts.append(server.seconds_to_ready)
    peaks, health, report = {}, [], []
    with ours(work) as server, ThreadPoolExecutor(1) as background:
        for done in tracked(range(len(files), images + len(files), len(files)), "Memory"):
            server.new_site()
            server.post(files[0], "first")
            load, samples = background.submit(server.throughput, files[1:], CLIENTS), []
            while not load.done():
                samples.append(server.megabytes())
                health.append(1000 * server.get("/readyz"))
                report.append(1000 * server.get("/v1/eyes/first/report"))
                time.sleep(0.05)
            load.result()
            peaks[done] = max(samples)
    return Endurance(statistics.median(starts), peaks, health, report)


def endurance_rows(run: Endurance) -> list[list[str]]:
    peaks = list(run.megabytes.values())
    half = len(peaks) // 2
    return [
        ["the service", "figure"],
        ["start to ready, on an empty data folder", f"{run.seconds_to_ready:.1f} s"],
        [
            f"peak memory over {max(run.megabytes):,} images: first half, second half",
            f"{max(peaks[: half or 1]):.0f} MB, {max(peaks[half:]):.0f} MB",
        ],
        ["`/readyz` meanwhile, p95", f"{np.percentile(run.health_ms, 95):.0f} ms"],
        ["an eye's report meanwhile, p95", f"{np.percentile(run.report_ms, 95):.0f} ms"],
    ]
