"""Memory and speed of training's image cache and loader, on full-size Optos files.

    python -m benchmarks.loader DATA [--images 8000]

The paper recipe's own path is run, from the table to one augmented epoch, with no network.
"""

import json
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from io import BytesIO
from itertools import cycle
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import typer
from PIL import Image, ImageDraw

TARGET_IMAGES, LIMIT_MB = 8000, 4000
_START_OF_SCAN, _FIRST_RESTART = b"\xff\xda", b"\xff\xd0"


def measure_loader(data: Path, images: int = 500) -> dict[str, float | bool]:
    """Under 8,000 images, the peak is extrapolated along its slope from a fifth as many."""
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        _write_distinct(data, folder, images)
        few, many = (_in_new_process(folder, count) for count in (images // 5, images))
    slope = (many["peak_mb"] - few["peak_mb"]) / (images - images // 5)
    return many | {
        "images": images,
        "kb_per_image": 1000 * slope,
        "extrapolated": images < TARGET_IMAGES,
        "peak_mb_at_8000": many["peak_mb"] + max(slope, 0) * max(TARGET_IMAGES - images, 0),
    }


def _write_distinct(data: Path, folder: Path, count: int) -> None:
    """Copies count once, so each file gets its number in its top rows, spliced into the scan."""

    def encoded(image: Image.Image) -> bytes:
        image.save(buffer := BytesIO(), "JPEG", quality=85, subsampling=0, restart_marker_rows=1)
        return buffer.getvalue()

    exports = []
    for file in sorted((data / "optos" / "full").glob("[0-9]*.jpg")):
        with Image.open(file) as image:
            exports.append((image.width, encoded(image)))
    for number, (width, whole) in zip(range(count), cycle(exports)):
        ImageDraw.Draw(strip := Image.new("RGB", (width, 16))).text((0, -2), str(number))
        top = encoded(strip)
        (folder / f"{number}.jpg").write_bytes(
            whole[: whole.index(_START_OF_SCAN)]
            + top[top.index(_START_OF_SCAN) : top.index(_FIRST_RESTART)]
            + whole[whole.index(_FIRST_RESTART) :]
        )


def _in_new_process(folder: Path, count: int) -> dict[str, float]:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_one_epoch, folder, count).result()


def _one_epoch(folder: Path, count: int) -> dict[str, float]:
    import torch

    from app.exchange.labels import read_labels
    from training.data.cache import Cache
    from training.data.examples import Examples
    from training.networks.objective import Batch
    from training.recipes.loading import load_recipe
    from training.train.loop import fit

    class Idle(torch.nn.Linear):
        def forward(self, batch: Batch) -> dict[str, torch.Tensor]:  # type: ignore[override]
            return {"nothing": self.weight.sum()}

    recipe = load_recipe("trustdetector", ["epochs=1", "workers=0"]).networks["trustdetector"]
    rows = [f"{number}.jpg,e{number // 2},0" for number in range(count)]
    (folder / "labels.csv").write_text("\n".join(["image,eye,glaucoma", *rows]))
    table, work = read_labels(folder / "labels.csv", ["glaucoma"]), folder / f"work-{count}"

    started = time.perf_counter()
    examples = Examples(Cache(work).survey(table), Cache(work), recipe)
    assert len(examples.cases) == count
    for batch in examples.batches(np.random.default_rng(0)):
        for draw in batch:
            examples[draw]
    decoded = time.perf_counter()
    idle = Idle(1, 1)
    # The first optimiser imports half of torch.
    torch.optim.AdamW(idle.parameters())
    loading = time.perf_counter()
    fit(idle, idle, examples, recipe, work / "run")
    return {
        "decoded_per_second": count / (decoded - started),
        "loaded_per_second": count / (time.perf_counter() - loading),
        "cache_mb_per_image": sum(f.stat().st_size for f in work.glob("cache/*")) / count / 1e6,
        "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6,
    }


def main(data: Path, images: int = typer.Option(500, min=10)) -> None:
    figures = measure_loader(data, images)
    print(json.dumps(figures, indent=2))
    raise typer.Exit(figures["peak_mb_at_8000"] > LIMIT_MB)


if __name__ == "__main__":
    typer.run(main)
