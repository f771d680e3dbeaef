"""Servers on loopback, and clients that load them."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx2
import psutil
from pydicom import uid
from pynetdicom import AE, _config

RETINA_SCREEN = str(Path(sys.executable).with_name("retina-screen"))
_SENDER = "BENCHMARK"
# A file is then sent as it is, without being parsed.
_config.STORE_SEND_CHUNKED_DATASET = True


@dataclass(frozen=True)
class Server:
    web: httpx2.Client
    process: psutil.Process
    seconds_to_ready: float
    environment: dict[str, str]

    def post(self, file: Path, eye: str | None = None) -> float:
        """Screen one file, by default as a new eye, and return the seconds that it took."""
        parts = {"image": (file.name, file.read_bytes())}
        return self.timed(
            "POST", "/v1/screen", files=parts, data={"eye_id": eye or uuid.uuid4().hex}
        )

    def store(self, file: Path) -> float:
        """The seconds that C-STORE took for one lossless file, once the association stood."""
        sender, port = AE(_SENDER), int(self.environment["RETINA_DICOM_PORT"])
        sender.add_requested_context(uid.OphthalmicPhotography8BitImageStorage, uid.JPEGLosslessSV1)
        association = sender.associate("127.0.0.1", port, ae_title="RETINA")
        start = time.perf_counter()
        answer = association.send_c_store(file)
        seconds = time.perf_counter() - start
        association.release()
        if answer.get("Status") != 0:
            raise RuntimeError(f"C-STORE failed: {answer}")
        return seconds

    def get(self, path: str, key: dict[str, str] | None = None) -> float:
        return self.timed("GET", path, headers=key)

    def timed(self, method: str, path: str, **request: Any) -> float:
        start = time.perf_counter()
        self.web.request(method, path, **request).raise_for_status()
        return time.perf_counter() - start

    def throughput(self, files: list[Path], clients: int) -> float:
        start = time.perf_counter()
        with ThreadPoolExecutor(clients) as pool:
            list(pool.map(self.post, files))
        return len(files) / (time.perf_counter() - start)

    def cpu_seconds(self) -> float:
        times = self.process.cpu_times()
        return float(times.user + times.system)

    def megabytes(self) -> float:
        family = [self.process, *self.process.children(recursive=True)]
        return float(sum(process.memory_info().rss for process in family) / 2**20)

    def new_site(self) -> None:
        """A picture counts once in a site, so a new site makes the same files new again."""
        name = uuid.uuid4().hex
        command = [RETINA_SCREEN, "keys", "create", name, "--role", "admin", "--site", name]
        key = subprocess.check_output(command, env=self.environment, text=True).strip()
        self.web.headers["Authorization"] = f"Bearer {key}"


def forget_settings() -> None:
    """Else a benchmark would time, and fill, whatever records and bucket the shell names."""
    for name in list(os.environ):
        if name.upper().startswith(("RETINA_", "AWS_")):
            del os.environ[name]


def taking_dicom() -> dict[str, str]:
    """The settings that `Server.store` needs."""
    senders = json.dumps([{"ae_title": _SENDER, "address": "127.0.0.1"}])
    return {"RETINA_DICOM_PORT": _free_port(), "RETINA_DICOM_SENDERS": senders}


@contextmanager
def ours(
    work: Path,
    models: Path | None = None,
    data: Path | None = None,
    settings: dict[str, str] | None = None,
    meter: Path | None = None,
) -> Iterator[Server]:
    """But for `settings`, with its defaults: keys, SQLite and synced files."""
    program = [sys.executable, "-m", "benchmarks.metered", str(meter)] if meter else [RETINA_SCREEN]
    with TemporaryDirectory(dir=work) as fresh:
        folder, port = data or Path(fresh), _free_port()
        places = {"RETINA_DATA_DIR": str(folder), "RETINA_MODELS": str(models or "")}
        command = [*program, "serve", "--port", port]
        with _running(command, port, "/readyz", places | (settings or {})) as server:
            key = (folder / "admin.key").read_text().strip()
            server.web.headers["Authorization"] = f"Bearer {key}"
            yield server


@contextmanager
def rival(bundle: Path, *tuning: object) -> Iterator[Server]:
    port = _free_port()
    arguments = map(str, [bundle, port, *tuning])
    with _running(
        [sys.executable, "-m", "benchmarks.rival", *arguments], port, "/health", {}
    ) as server:
        yield server


def _free_port() -> str:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return str(probe.getsockname()[1])


@contextmanager
def _running(
    command: list[str], port: str, ready: str, settings: dict[str, str]
) -> Iterator[Server]:
    forget_settings()
    environment = os.environ | settings
    with httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False) as web:
        start = time.perf_counter()
        process = psutil.Popen(
            command,
            env=environment,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        try:
            while not _answers(web, ready):
                if process.poll() is not None or time.perf_counter() - start > 180:
                    raise RuntimeError(f"This did not start: {' '.join(command)}")
                time.sleep(0.02)
            yield Server(web, process, time.perf_counter() - start, environment)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def _answers(web: httpx2.Client, path: str) -> bool:
    with suppress(httpx2.TransportError):
        return web.get(path).is_success
    return False
