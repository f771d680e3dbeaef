"""What `doctor` looks at. Each check says what it found, or raises. None changes a record."""

import os
import secrets
import shutil
import stat
from contextlib import closing
from importlib.metadata import distributions
from io import BytesIO
from pathlib import Path

from sqlalchemy import func, select

from app.cli.output import with_progress
from app.inference.bundle import SHIPPED, Bundle
from app.records.columns import SchemaError
from app.records.database import Database, newest_schema
from app.records.images.store import place_of
from app.records.images.stores import open_store
from app.records.tables import ImageRow
from app.records.visits.eyes import collisions
from app.sample import SAMPLE_IMAGE
from app.screening.identity import plain
from app.screening.refusal import Refusal
from app.settings import Settings

_RUNTIMES = {"onnxruntime", "onnxruntime-gpu"}
_SAMPLED = 20
_LEAST_FREE = 2 * 2**30


def says_the_fix(error: Exception) -> bool:
    return isinstance(error, Refusal | SchemaError | ModuleNotFoundError)


def database(settings: Settings) -> str:
    with closing(Database(settings.database)) as records:
        if records.is_missing:
            return f"None yet. The first start makes {records.place}."
        schema = records.schema()
        if schema != newest_schema():
            return f"{records.place} is {'older' if schema else 'empty'}. A start migrates it."
        with records.reading() as session:
            count = session.scalar(select(func.count()).select_from(ImageRow))
            colliding = [
                f"{site}: {fault}: {', '.join(map(_spelt_out, eye_ids))}"
                for site, fault, eye_ids in collisions(session)
            ]
    # They pass, since each such eye stays usable, and only a person can tell whose it is.
    advice = "These eyes collide. If two are one, move the images, and erase the emptied eye:"
    found = f"{records.place}, schema {schema}, {count} images."
    return "\n".join([found, advice, *colliding]) if colliding else found


def _spelt_out(eye_id: str) -> str:
    return repr(eye_id) if eye_id == plain(eye_id) else ascii(eye_id)


def storage(settings: Settings) -> str:
    if not settings.s3_bucket and not settings.data_dir.exists():
        if not os.access(parent := _nearest(settings.data_dir), os.W_OK) or not parent.is_dir():
            raise PermissionError(f"No folder can be made in {parent}.")
        return f"None yet. The first start makes {settings.data_dir.absolute()}."
    store, content = open_store(settings), secrets.token_bytes(64)
    address = store.put(BytesIO(content))
    intact = store.is_intact(address)
    store.delete(address)
    if not intact or store.has(address):
        raise OSError("A test file could not be read back, or could not be deleted.")
    where = (
        f"the bucket {settings.s3_bucket}" if settings.s3_bucket else settings.data_dir.resolve()
    )
    return f"Wrote, read and deleted a file in {where}."


def storage_advice(settings: Settings) -> str:
    if not settings.s3_bucket:
        return "Make RETINA_DATA_DIR a folder that this user can write to."
    return (
        "Check RETINA_S3_ENDPOINT, RETINA_S3_BUCKET, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. "
        "The bucket must exist, and the key must get, put, list and delete objects and versions."
    )


def images(settings: Settings, every: bool) -> str:
    with closing(Database(settings.database)) as records:
        if records.is_missing or not records.schema():
            return "None yet."
        # Addresses are hashes, so the first few are a fair sample.
        some = select(ImageRow.sha256).distinct().order_by(ImageRow.sha256)
        with records.reading() as session:
            wanted = session.scalars(some.limit(None if every else _SAMPLED)).all()
    store, checked = open_store(settings), with_progress(wanted, len(wanted), description="Reading")
    if damaged := [place_of(address) for address in checked if not store.is_intact(address)]:
        raise Refusal(
            "damaged_originals",
            f"{len(damaged)} of {len(wanted)} originals are missing or altered. Check that every "
            "process has the same RETINA_DATA_DIR or RETINA_S3_BUCKET. Else send them again, "
            "or take them from a backup:" + "".join(f"\n{place}" for place in damaged),
        )
    return f"Checked {len(wanted)} originals against their hashes." if wanted else "None yet."


def bundle(settings: Settings) -> str:
    found = Bundle.open(settings.models or SHIPPED)
    return f"{found.id} in {found.folder}. Every file matches its hash."


def runtime(settings: Settings) -> str:
    installed = {d.name: d.version for d in distributions() if d.name in _RUNTIMES}
    if len(installed) != 1:
        raise Refusal(
            "runtimes",
            f"Found {' and '.join(sorted(installed)) or 'no ONNX Runtime'}. There must be one, as "
            "they overwrite each other. Run: pip uninstall onnxruntime onnxruntime-gpu; "
            "then install the one that you want.",
        )
    from app.pipeline.examiner import Examiner
    from app.pipeline.files import file_upload

    with closing(Examiner(settings)) as examiner:
        examiner.warm_up()
        if isinstance(outcome := examiner.examine(file_upload(SAMPLE_IMAGE)), Refusal):
            raise Refusal(outcome.code, f"The sample photograph was refused: {outcome}")
    [(name, version)] = installed.items()
    provider, threads = examiner.networks.provider, examiner.threads
    return f"{name} {version} screened the sample with {provider}. Threads: {threads}."


def disk(settings: Settings) -> str:
    folder = _nearest(settings.data_dir)
    free = shutil.disk_usage(folder).free
    found = f"{free / 2**30:.1f} GiB free in {folder}."
    if free < _LEAST_FREE:
        raise Refusal("disk_full", f"Only {found} Free some, or move RETINA_DATA_DIR.")
    if settings.data_dir.is_dir() and folder.stat().st_mode & stat.S_IRWXO:
        raise Refusal("open_folder", f"Every user can open the data folder. Run: chmod o= {folder}")
    return found


def _nearest(path: Path) -> Path:
    """The path, or as much of it as exists."""
    return next(part for part in (path.absolute(), *path.absolute().parents) if part.exists())
