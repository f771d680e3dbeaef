"""retina-screen serve"""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from app.cli.failures import explained, load_settings

_WHO_CAN_READ = (
    "which is as private as its folder" if sys.platform == "win32" else "which only you can read"
)


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port to listen on.")] = 8000,
) -> None:
    """Migrate the database and serve the API and the pages."""
    import gc
    import logging
    import signal

    # What the imports make is kept for good, so the collector need never look at it.
    gc.disable()

    import uvicorn

    from app.api.application import create_app
    from app.delivery import record_systems
    from app.dicom import dicom_doors
    from app.pipeline.logs import start_logging
    from app.pipeline.service import Service
    from app.records.access.keys import create_first_admin_key
    from app.records.access.sessions import create_admin_link

    gc.freeze()
    gc.enable()
    start_logging()
    # uvicorn raises the signal again once its requests are done. The other doors close after it.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with explained(), Service.open(load_settings()) as service:
        service.store.sweep()
        key_file = service.settings.data_dir / "admin.key"
        with service.database.writing() as session:
            first_start = create_first_admin_key(session, key_file)
            # Anything but a terminal may be a log that others read.
            code = create_admin_link(session) if sys.stderr.isatty() else None
        if first_start and sys.stderr.isatty():
            print(_welcome(key_file, _address(host, port)), file=sys.stderr, flush=True)
        elif first_start:
            logging.getLogger("retina").info("An admin key is in %s", key_file.resolve())
        if code:
            link = f"{_address(host, port)}/sign-in#{code}"
            print(f"Sign in with this link. It works once:\n\n  {link}\n", file=sys.stderr)
        with record_systems(service), dicom_doors(service):
            app = create_app(service)
            # Otherwise each full collection stalls every request to walk the libraries' objects.
            gc.freeze()
            # uvicorn's own request and WebSocket logs print paths, which hold eyes' ids.
            uvicorn.run(app, host=host, port=port, access_log=False, log_config=None, ws="none")


def _address(host: str, port: int) -> str:
    host = "127.0.0.1" if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    return f"http://{host}:{port}"


def _welcome(key_file: Path, address: str) -> str:
    from app.sample import SAMPLE_EYE, SAMPLE_IMAGE

    path = str(key_file.resolve())
    if sys.platform == "win32":
        # PowerShell, where plain `curl` is another program.
        key, image = (
            "'" + text.replace("'", "''") + "'" for text in (path, f"image=@{SAMPLE_IMAGE}")
        )
        curl, more = "curl.exe", "`"
    else:
        key, image = shlex.quote(path), shlex.quote(f"image=@{SAMPLE_IMAGE}")
        curl, more = "curl", "\\"
    return f"""
An admin key is in {key}, {_WHO_CAN_READ}.
Screen the sample photograph with it:

  {curl} -H "Authorization: Bearer $(cat {key})" {more}
    -F eye_id={SAMPLE_EYE} -F {image} {address}/v1/screen

Then open {address}, and give each station and clinician a key of their own:

  retina-screen keys create NAME --role station
"""
