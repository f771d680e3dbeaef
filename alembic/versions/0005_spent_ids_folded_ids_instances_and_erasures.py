"""Ids that are never reused, folded ids, image numbers, instances, and what erasure remembers"""

import hashlib
import hmac
import json
import re
import secrets
from typing import Any
from urllib.parse import unquote_plus

import sqlalchemy as sa
from alembic import op

from app.screening.identity import folded

revision = "0005"
down_revision = "0004"

STALE = -1


def upgrade() -> None:
    name = sa.String(length=255)
    op.create_table(
        "secrets",
        sa.Column("site", name, nullable=False),
        sa.Column("secret", name, nullable=False),
        sa.PrimaryKeyConstraint("site", name=op.f("pk_secrets")),
    )
    op.create_table(
        "erased",
        sa.Column("name", name, nullable=False),
        sa.Column("picture", name, nullable=False),
        sa.PrimaryKeyConstraint("name", "picture", name=op.f("pk_erased")),
    )
    op.create_index(op.f("ix_erased_picture"), "erased", ["picture"])
    op.create_table(
        "instances",
        sa.Column("digest", name, nullable=False),
        sa.Column("image_id", name, nullable=False),
        sa.ForeignKeyConstraint(
            ["image_id"], ["images.id"], name=op.f("fk_instances_image_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("digest", "image_id", name=op.f("pk_instances")),
    )
    op.create_index(op.f("ix_instances_image_id"), "instances", ["image_id"])
    for table, column in (("images", "number"), ("visits", "last_image_number")):
        op.add_column(table, sa.Column(column, sa.Integer(), server_default="0", nullable=False))
    _fold_ids()
    if op.get_bind().dialect.name == "sqlite":
        for table in ("eyes", "visits", "outbox", "blind_grades", "corrections"):
            options = {"sqlite_autoincrement": True}
            with op.batch_alter_table(table, recreate="always", table_kwargs=options):
                pass
    _number_images()
    _list_instances()
    _reopen_blind_grades()
    _reopen_withdrawn_referrals()
    _hash_erased_ids()


def _run(sql: str, values: dict[str, Any] | list[dict[str, Any]] | None = None) -> Any:
    return None if values == [] else op.get_bind().execute(sa.text(sql), values)


def _fold_ids() -> None:
    op.add_column("eyes", sa.Column("eye_key", sa.Text()))
    op.add_column("eyes", sa.Column("patient_key", sa.Text()))
    keys = [
        {"id": pk, "eye": folded(eye), "patient": patient and folded(patient)}
        for pk, eye, patient in _run("SELECT id, eye_id, patient_id FROM eyes")
    ]
    _run("UPDATE eyes SET eye_key = :eye, patient_key = :patient WHERE id = :id", keys)
    with op.batch_alter_table("eyes") as eyes:
        eyes.alter_column("eye_key", existing_type=sa.Text(), nullable=False)
    for column in ("eye_key", "patient_key"):
        op.create_index(op.f(f"ix_eyes_site_{column}"), "eyes", ["site", column])


def _number_images() -> None:
    """As the pages and PDFs have numbered them, so that no note goes wrong."""
    binary = 'COLLATE "C"' if op.get_bind().dialect.name == "postgresql" else ""
    order = f"withdrawn_at IS NOT NULL, file {binary}, id {binary}"
    _run(
        "UPDATE images SET number = ranked.place FROM (SELECT id, row_number() OVER "
        f"(PARTITION BY visit_id ORDER BY {order}) AS place FROM images) AS ranked "
        "WHERE ranked.id = images.id"
    )
    _run(
        "UPDATE visits SET last_image_number = "
        "(SELECT count(*) FROM images WHERE visit_id = visits.id)"
    )


def _list_instances() -> None:
    instances = set()
    sources = "SELECT site, image_id, header FROM sources JOIN images ON images.id = image_id"
    for site, image_id, header in _run(sources):
        if uid := json.loads(header)["text"].get("SOPInstanceUID"):
            digest = hashlib.sha256(f"{site}\ninstance {uid}".encode()).hexdigest()[:32]
            instances.add((digest, image_id))
    rows = [{"digest": digest, "image": image_id} for digest, image_id in instances]
    _run("INSERT INTO instances VALUES (:digest, :image)", rows)


def _reopen_blind_grades() -> None:
    """Raise each finding by name, unless the grade flagged its visit and a review answered that."""
    grades = _run(
        "SELECT g.visit_id, g.grade, g.machine, g.grader, g.created_at, b.protocol "
        "FROM blind_grades g JOIN visits v ON v.id = g.visit_id "
        "JOIN bundles b ON b.id = v.bundle_id "
        "WHERE g.grade LIKE '%\"present\"%' OR g.grade LIKE '%\"suspicious\"%' ORDER BY g.id"
    )
    for visit_id, grade, machine, grader, graded_at, protocol in grades.all():
        reviewed = _run("SELECT created_at FROM reviews WHERE visit_id = :id", {"id": visit_id})
        times = reviewed.scalars().all()
        flagged = set(json.loads(machine).values()) == {"absent"}
        if flagged and times and min(times) > graded_at:
            continue
        diseases = json.loads(protocol)["diseases"]
        doubts = [
            {
                "code": "graded_positive",
                "message": f"{title}: {label}, in {grader}'s blind grade.",
                "found": [name, label],
            }
            for name, label in json.loads(grade)["findings"].items()
            for title in [diseases.get(name, {}).get("title", name)]
            if label in ("present", "suspicious")
        ]
        _raise_doubts(visit_id, doubts)


def _reopen_withdrawn_referrals() -> None:
    visits = _run(
        "SELECT id FROM visits v WHERE state = 'empty' "
        "AND EXISTS (SELECT 1 FROM images WHERE visit_id = v.id) "
        "AND (doubts IS NOT NULL OR 'refer' = (SELECT recommendation FROM reviews "
        "WHERE visit_id = v.id ORDER BY number DESC LIMIT 1))"
    )
    message = (
        "Every image was withdrawn from this visit, which a clinician had concerns about. "
        "Decide what is to happen to the patient."
    )
    for visit_id in visits.scalars().all():
        _raise_doubts(visit_id, [{"code": "referral_withdrawn", "message": message}])


def _raise_doubts(visit_id: int, new: list[dict[str, Any]]) -> None:
    stored = _run("SELECT doubts FROM visits WHERE id = :id", {"id": visit_id}).scalar()
    named = any("found" in doubt for doubt in new)
    kept = [
        doubt
        for doubt in json.loads(stored or "[]")
        if doubt not in new
        and not (named and doubt["code"] == "graded_positive" and "found" not in doubt)
    ]
    _run(
        "UPDATE visits SET doubts = :doubts, priority = :stale WHERE id = :id",
        {"id": visit_id, "doubts": json.dumps(kept + new), "stale": STALE},
    )


def _hash_erased_ids() -> None:
    """Their pictures are unknown by now, so only the audit log is put right."""
    erasures = _run(
        "SELECT site, eye_id, max(id) FROM audit WHERE action = 'erased' GROUP BY site, eye_id"
    ).all()
    for site in {site for site, *_ in erasures}:
        secret, gone = secrets.token_hex(32), set()
        _run("INSERT INTO secrets VALUES (:site, :secret)", {"site": site, "secret": secret})

        def hashed(text: str, secret: str = secret) -> str:
            digest = hmac.digest(secret.encode(), folded(text).encode(), "sha256")
            return f"erased:{digest[:16].hex()}"

        for eye_id, last in [(eye_id, last) for at, eye_id, last in erasures if at == site]:
            names = {folded(eye_id), folded(re.sub("-[LR]$", "", eye_id))}
            gone |= {name for name in names if not _on_record(site, name)}
            _run(
                "UPDATE audit SET eye_id = :hashed, image_id = NULL, "
                "what = CASE action WHEN 'erased' THEN what ELSE '(erased)' END "
                "WHERE site = :site AND eye_id = :eye AND (id <= :last OR :gone)",
                {"site": site, "eye": eye_id, "hashed": hashed(eye_id), "last": last}
                | {"gone": folded(eye_id) in gone},
            )
        _run("INSERT INTO erased VALUES (:name, '')", [{"name": hashed(name)} for name in gone])
        queries = "SELECT id, what FROM audit WHERE site = :site AND what LIKE '%?%'"
        for entry, what in _run(queries, {"site": site}).all():
            ids = re.findall("[?&](?:eye_id|search)=([^&]*)", what)
            if gone & {folded(unquote_plus(text)) for text in ids}:
                cut = f"{what.partition('?')[0]}?(erased)"
                _run("UPDATE audit SET what = :what WHERE id = :id", {"id": entry, "what": cut})


def _on_record(site: str, key: str) -> bool:
    eyes = "SELECT 1 FROM eyes WHERE site = :site AND {} = :key"
    either = f"{eyes.format('eye_key')} UNION {eyes.format('patient_key')}"
    return _run(either, {"site": site, "key": key}).first() is not None
