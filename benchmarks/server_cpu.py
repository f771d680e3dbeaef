"""A real server's CPU time for each image, and how much is neither decoding nor networks."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.metered import STEPS, seconds_so_far
from benchmarks.servers import Server, ours, taking_dicom

_CLIENTS, _WARM_UP = 4, 2


def cpu_rows(photographs: list[Path], dicoms: list[Path], work: Path) -> list[list[str]]:
    rows = [["server CPU ms an image", "in all", *STEPS, "outside decoding and networks"]]
    for name, send, files in [
        ("JPEG over HTTP", Server.post, photographs),
        ("lossless DICOM over HTTP", Server.post, dicoms),
        ("lossless DICOM by C-STORE", Server.store, dicoms),
    ]:
        with TemporaryDirectory(dir=work) as folder:
            meter, readings = Path(folder, "seconds"), []
            settings = {"RETINA_THREADS": "1", **taking_dicom()}
            with ours(work, settings=settings, meter=meter) as server:
                for some in (files[:_WARM_UP], files[_WARM_UP:]):
                    with ThreadPoolExecutor(_CLIENTS) as clients:
                        list(clients.map(partial(send, server), some))
                    readings.append({"in all": server.cpu_seconds(), **seconds_so_far(meter)})
        before, after = readings
        ms = {step: 1000 * (after[step] - before[step]) / len(some) for step in after}
        outside = ms["in all"] - ms["decoding"] - ms["networks"]
        rows.append([name, *(f"{each:.0f}" for each in (*ms.values(), outside))])
    return rows
