"""What is remembered of the erased: keyed hashes of their ids and pictures (rule 4)."""

import hmac
import secrets
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from sqlalchemy import Index, bindparam, delete, exists, select
from sqlalchemy.orm import Mapped, Session, mapped_column

from app.records.locks import lock
from app.records.tables import Base, EyeRow
from app.screening.identity import folded

_NO_PICTURE = ""


class SecretRow(Base):
    """The key of a site's hashes, from its first erasure on. Replicas and backups need it too."""

    __tablename__ = "secrets"

    site: Mapped[str] = mapped_column(primary_key=True)
    secret: Mapped[str]


class ErasedRow(Base):
    __tablename__ = "erased"
    __table_args__ = (Index(None, "picture"),)

    name: Mapped[str] = mapped_column(primary_key=True)
    """Of an eye's or a patient's id."""
    picture: Mapped[str] = mapped_column(primary_key=True)
    """Of a picture that is refused. Each name also has a row with none."""


_SECRET = select(SecretRow.secret).filter_by(site=bindparam("site"))


@dataclass(frozen=True)
class Erased:
    """One site's memory."""

    session: Session
    site: str
    secret: str

    @classmethod
    def at(cls, session: Session, site: str) -> "Erased | None":
        secret = session.scalar(_SECRET, {"site": site})
        return cls(session, site, secret) if secret else None

    @classmethod
    def for_writing(cls, session: Session, site: str) -> "Erased":
        lock(session, f"erasures of {site}")
        if (erased := cls.at(session, site)) is None:
            erased = cls(session, site, secrets.token_hex(32))
            session.add(SecretRow(site=site, secret=erased.secret))
        return erased

    def hash(self, text: str) -> str:
        digest = hmac.digest(self.secret.encode(), folded(text).encode(), "sha256")
        return f"erased:{digest[:16].hex()}"

    def remember(self, names: Iterable[str], pictures: Collection[str]) -> None:
        hashes = [_NO_PICTURE, *map(self.hash, pictures)]
        for name in set(map(self.hash, names)):
            for picture in hashes:
                self.session.merge(ErasedRow(name=name, picture=picture))

    def knows(self, name: str) -> bool:
        return self.session.get(ErasedRow, (self.hash(name), _NO_PICTURE)) is not None

    def is_gone(self, name: str) -> bool:
        """Whether the id was erased, and no eye on record has it."""
        return self.knows(name) and not any(
            self.session.scalar(
                select(exists().where(EyeRow.site == self.site, key == folded(name)))
            )
            for key in (EyeRow.eye_key, EyeRow.patient_key)
        )

    def refuses(self, pictures: Iterable[str]) -> bool:
        among = ErasedRow.picture.in_(map(self.hash, pictures))
        return bool(self.session.scalar(select(exists().where(among))))

    def lift(self, name: str) -> None:
        """Take the pictures of this eye or patient again."""
        theirs = select(ErasedRow.picture).filter_by(name=self.hash(name))
        pictures = set(self.session.scalars(theirs)) - {_NO_PICTURE}
        self.session.execute(delete(ErasedRow).where(ErasedRow.picture.in_(pictures)))


def instance_of(digest: str, patient_id: str | None) -> str:
    """An erased instance is refused only for its patient, since faulty devices reuse UIDs."""
    return f"{digest} {patient_id}"
