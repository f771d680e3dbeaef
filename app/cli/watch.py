"""retina-screen watch"""

import hashlib
import os
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated

import typer

from app.cli.failures import explained
from app.screening.refusal import Refusal
from app.watch.names import OPTOS, NamePattern

_POLL_SECONDS = 0.5


def watch(
    folder: Annotated[
        Path, typer.Argument(exists=True, file_okay=False, help="Where the camera exports.")
    ],
    url: Annotated[
        str, typer.Option(envvar="RETINA_URL", help="The service.")
    ] = "http://127.0.0.1:8000",
    key_file: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="Holds a station key. Or set RETINA_KEY."),
    ] = None,
    pattern: Annotated[str, typer.Option(help="How files that are not DICOM are named.")] = OPTOS,
    settle: Annotated[
        float, typer.Option(min=0, help="Seconds for which a file must stay unchanged.")
    ] = 2,
    state: Annotated[
        Path | None, typer.Option(file_okay=False, help="The folder that remembers what was sent.")
    ] = None,
    once: Annotated[bool, typer.Option("--once", help="Send what is there, then stop.")] = False,
) -> None:
    """Send a folder's exports to the service, and show each verdict. It changes no file."""
    from app.cli.verdicts import Verdicts
    from app.client import Client, Refused
    from app.watch.ledger import Ledger
    from app.watch.watcher import Watcher

    key = (
        key_file.read_text("utf-8-sig", "replace") if key_file else os.environ.get("RETINA_KEY", "")
    )
    if not (key := key.strip()) or not (key.isascii() and key.isprintable()):
        raise typer.BadParameter("Give a station key, as plain text, in --key-file or RETINA_KEY.")
    if not url.lower().startswith(("http://", "https://")):
        raise typer.BadParameter("--url must start with http:// or https://.")
    # Another key may be of another site, which has none of these files yet.
    route = hashlib.sha256(os.fsencode(f"{folder.resolve()}\n{url}\n{key}")).hexdigest()[:16]
    ledger_file = (state or Path(typer.get_app_dir("retina-screen"))) / f"watch-{route}.db"
    verdicts = Verdicts()
    with explained(), Client(url, key) as client, closing(Ledger(ledger_file)) as ledger:
        watcher = Watcher(folder, client, NamePattern(pattern), ledger, settle)
        verdicts.begin(folder, url)
        with suppress(KeyboardInterrupt):
            while True:
                verdicts.see_folder(folder.is_dir())
                try:
                    for outcome in watcher.look():
                        verdicts.show(outcome)
                except Refused as error:
                    raise Refusal(error.code, f"{error} Check the key and --url.") from None
                if once and not watcher.waiting:
                    break
                # However large the folder, listing it takes at most half of the station's time.
                time.sleep(max(_POLL_SECONDS, watcher.scan_seconds))
    if once and (verdicts.refused or watcher.waiting):
        raise typer.Exit(1)
