"""What a bundle has learnt from, so that rule 8 can keep it out of the evidence.

It is a file in the bundle, of salted and deliberately slow hashes.
"""

import hashlib
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from pydantic import BaseModel

from app.inference.bundle import Bundle
from app.inference.manifest import short_hash
from training.data.cohort import Case

SEEN = "seen.json"
_ROUNDS = 2000


class Seen(BaseModel):
    salt: str = ""
    hashes: list[str] = []

    @classmethod
    def of(cls, bundle: Bundle) -> "Seen":
        if SEEN not in bundle.manifest.files:
            return cls()
        return cls.model_validate_json((bundle.folder / SEEN).read_bytes())

    def adding(self, cases: Sequence[Case]) -> "Seen":
        ordered = sorted({name for case in cases for name in _names(case)})
        salt = self.salt or short_hash("\n".join(ordered).encode())
        return Seen(salt=salt, hashes=sorted({*self.hashes, *(_hash(n, salt) for n in ordered)}))

    def people(self, cases: Sequence[Case]) -> set[str]:
        """Those with a picture, an eye or a patient id that the bundle has seen."""
        known = set(self.hashes)
        return {
            case.person
            for case in cases
            if known and any(_hash(name, self.salt) in known for name in _names(case))
        }

    def write(self, folder: Path) -> Path:
        (folder / SEEN).write_text(self.model_dump_json() + "\n", encoding="utf-8")
        return folder / SEEN


def _names(case: Case) -> Iterator[str]:
    yield f"picture {case.fingerprint}"
    identity = case.image.identity
    for kind, name in (("patient", identity.patient_id), ("eye", identity.eye_id)):
        if name:
            # A trip through a spreadsheet must not make a patient new.
            yield f"{kind} {name.casefold().lstrip('0')}"


@cache
def _hash(name: str, salt: str) -> str:
    return hashlib.pbkdf2_hmac("sha256", name.encode(), salt.encode(), _ROUNDS, 8).hex()
