"""A bundle on disk, checked against its manifest."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from app.inference.manifest import MANIFEST, Manifest, short_hash

_PACKAGE = Path(__file__).parents[1]
# The wheel carries the bundle inside the package; a checkout has it beside the package.
SHIPPED = _PACKAGE / "models" if (_PACKAGE / "models").is_dir() else _PACKAGE.parent / "models"


class BundleError(Exception):
    """The bundle cannot be served. The message says why."""


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest
    id: str
    """The hash of the manifest, which holds every other file's hash."""

    @classmethod
    def open(cls, folder: Path = SHIPPED) -> "Bundle":
        text = _read(folder, MANIFEST)
        try:
            manifest = Manifest.model_validate_json(text)
        except ValidationError as error:
            raise BundleError(f"{folder / MANIFEST} is not a valid manifest: {error}") from error
        graphs = {name for network in manifest.networks for name in network.graphs}
        for name in sorted(graphs | manifest.files.keys()):
            if hashlib.sha256(_read(folder, name)).hexdigest() != manifest.files.get(name):
                raise BundleError(
                    f"{folder / name} has been altered: it does not match its hash in {MANIFEST}. "
                    "Restore it from a good copy of the bundle."
                )
        return cls(folder, manifest, short_hash(text))


def _read(folder: Path, name: str) -> bytes:
    try:
        return (folder / name).read_bytes()
    except OSError as error:
        raise BundleError(
            f"The model bundle in {folder} is missing {name} ({error.strerror}). "
            "Restore the file, or set RETINA_MODELS to a whole bundle."
        ) from error
