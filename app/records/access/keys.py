"""Access keys. Only their hashes are kept."""

import hashlib
import secrets
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from app.records.database import Database
from app.records.images.store import writing_durably
from app.records.locks import lock
from app.records.tables import KeyRow, now
from app.screening.identity import folded, id_as_typed, parse_id, plain
from app.screening.refusal import Refusal
from app.screening.roles import Role
from app.settings import DEFAULT_SITE, Settings


@dataclass(frozen=True)
class Caller:
    key_id: int
    name: str
    role: Role
    site: str
    clinic: str | None = None

    def may_act_as(self, role: Role) -> bool:
        return self.role in (role, Role.ADMIN)


CALLERS = select(KeyRow.id, KeyRow.name, KeyRow.role, KeyRow.site, KeyRow.clinic).where(
    KeyRow.revoked_at.is_(None)
)
"""A `Caller`'s fields, for each live key."""
_WITH_KEY = CALLERS.where(KeyRow.sha256 == bindparam("sha256"))


def create_key(
    session: Session, name: str, role: Role, site: str = DEFAULT_SITE, clinic: str = ""
) -> str:
    if not (clean_name := parse_id("The name", name)) or not parse_id("The site", site):
        raise Refusal("invalid_id", "A key's name and site cannot be blank.")
    clean_site = _sites_spelling(session, site)
    key = f"rs_{secrets.token_urlsafe(32)}"
    row = KeyRow(name=clean_name, role=role, site=clean_site, sha256=hash_secret(key))
    set_clinic(session, row, clinic)
    session.add(row)
    return key


def set_clinic(session: Session, key: KeyRow, clinic: str) -> None:
    """In the spelling that the site's other keys have, so that a clinic's figures stay together."""
    name = parse_id("The clinic", clinic)
    known = filter(None, session.scalars(select(KeyRow.clinic).filter_by(site=key.site)))
    key.clinic = next((each for each in known if name and folded(each) == folded(name)), name)


def clinics(session: Session, settings: Settings, site: str) -> list[str]:
    of_keys = session.scalars(select(KeyRow.clinic).filter_by(site=site))
    of_senders = (sender.clinic for sender in settings.dicom_senders if sender.site == site)
    return sorted(filter(None, {*of_keys, *of_senders}))


def _sites_spelling(session: Session, name: str) -> str:
    """Eyes that were filed under a second spelling would be on no clinician's worklist."""
    alike = [site for site in sites(session) if folded(site) == folded(name)]
    for spelling in (name.strip(), plain(name)):
        if spelling in alike:
            return spelling
    if alike:
        raise Refusal(
            "unknown_site", f"There is no site {name!r}, but there is {alike[0]!r}. Use that name."
        )
    return plain(name)


def create_first_admin_key(session: Session, path: Path) -> bool:
    """Write an admin key to `path`, unless there has ever been one."""
    lock(session, "first admin key")
    if session.scalar(select(KeyRow.id).filter_by(role=Role.ADMIN).limit(1)):
        return False
    with writing_durably(path) as file:
        file.write(f"{create_key(session, 'admin', Role.ADMIN)}\n".encode())
    return True


def find_caller(session: Session, key: str) -> Caller | None:
    row = session.execute(_WITH_KEY, {"sha256": hash_secret(key)}).first()
    return Caller(*row) if row else None


def list_keys(session: Session) -> list[KeyRow]:
    return list(session.scalars(select(KeyRow).order_by(KeyRow.id)))


def sites(session: Session) -> list[str]:
    """Those that have ever had a key."""
    return sorted({DEFAULT_SITE, *session.scalars(select(KeyRow.site).distinct())})


def known_site(database: Database, name: str) -> str:
    """Eyes that were filed under a mistyped site would be on no one's worklist."""
    with database.reading() as session:
        known = sites(session)
    if (site := id_as_typed("The site", name)) is None or site not in known:
        raise Refusal(
            "unknown_site",
            f"The sites are {', '.join(known)}. To add {name!r}, first create a key for it.",
        )
    return site


def revoke_key(session: Session, name_or_id: str) -> KeyRow:
    key = live_key(session, name_or_id)
    key.revoked_at = now()
    return key


def live_key(session: Session, name_or_id: str) -> KeyRow:
    """The one with this name, or with this id written as `#7`."""
    live = [row for row in list_keys(session) if not row.revoked_at]
    found = [row for row in live if name_or_id in (row.name, f"#{row.id}")]
    if not found:
        raise Refusal("unknown_key", f"No live key is called {name_or_id!r}.")
    if len(found) > 1:
        ids = ", ".join(f"'#{row.id}' (site {row.site})" for row in found)
        raise Refusal("ambiguous_key", f"Several keys are called {name_or_id!r}. Name one: {ids}.")
    return found[0]


def hash_secret(key: str) -> str:
    # A key is 256 random bits, so a slow, salted hash would add nothing.
    return hashlib.sha256(key.encode()).hexdigest()
