"""Signed-in browsers and one-time links. Each stands for a key, and dies with it."""

import datetime as dt
import secrets

from sqlalchemy import ForeignKey, delete, select
from sqlalchemy.orm import Mapped, Session, mapped_column

from app.records.access.keys import CALLERS, Caller, hash_secret
from app.records.tables import Base, KeyRow, now
from app.screening.roles import Role

LINK_LIFETIME = dt.timedelta(minutes=15)


class SessionRow(Base):
    __tablename__ = "sessions"

    sha256: Mapped[str] = mapped_column(primary_key=True)
    key_id: Mapped[int] = mapped_column(ForeignKey("keys.id", ondelete="CASCADE"))
    is_link: Mapped[bool]
    """A link's code can only be exchanged for a session."""
    expires_at: Mapped[dt.datetime]


def start_session(
    session: Session, key_id: int, lifetime: dt.timedelta, *, is_link: bool = False
) -> str:
    session.execute(delete(SessionRow).where(SessionRow.expires_at < now()))
    token, expiry = secrets.token_urlsafe(32), now() + lifetime
    session.add(
        SessionRow(sha256=hash_secret(token), key_id=key_id, is_link=is_link, expires_at=expiry)
    )
    return token


def find_signed_in(session: Session, token: str, *, is_link: bool = False) -> Caller | None:
    row = session.execute(
        CALLERS.join(SessionRow)
        .where(SessionRow.sha256 == hash_secret(token), SessionRow.is_link == is_link)
        .where(SessionRow.expires_at > now())
    ).first()
    return Caller(*row) if row else None


def end_session(session: Session, token: str) -> bool:
    """Whether there was one to end."""
    ended = delete(SessionRow).filter_by(sha256=hash_secret(token)).returning(SessionRow.key_id)
    return session.scalar(ended) is not None


def create_admin_link(session: Session) -> str | None:
    """A one-time code for the oldest live admin key, if there is one."""
    admins = select(KeyRow.id).filter_by(role=Role.ADMIN, revoked_at=None).order_by(KeyRow.id)
    key_id = session.scalar(admins.limit(1))
    return start_session(session, key_id, LINK_LIFETIME, is_link=True) if key_id else None


def use_link(session: Session, code: str) -> Caller | None:
    caller = find_signed_in(session, code, is_link=True)
    return caller if caller and end_session(session, code) else None
