"""Urgency, what a patient's other visits mean for one, patients' names, and imported history"""

import json
from collections import defaultdict

import sqlalchemy as sa
from alembic import op

from app.screening.assessment import Side
from app.screening.header import Header
from app.screening.identity import Identity
from app.screening.recommendation import Recommendation
from app.screening.review import FellowEye, State
from app.screening.surroundings import Origin, Sibling, surroundings

revision = "0006"
down_revision = "0005"

STALE = -1
OLD = 100
"""How far behind today's visits those of an archive stand."""


def upgrade() -> None:
    word, no = sa.String(length=32), sa.false()
    op.add_column("eyes", sa.Column("patient_name", sa.String(length=255)))
    op.add_column("reviews", sa.Column("imported", sa.Boolean(), server_default=no, nullable=False))
    for column in (
        sa.Column("urgency", word),
        sa.Column("origin", word, server_default="upload", nullable=False),
        sa.Column("concerning", sa.Boolean(), server_default=no, nullable=False),
        sa.Column("around", sa.Text()),
    ):
        op.add_column("visits", column)
    _mark_archives()
    _mark_concerns()
    _name_patients()
    _judge_again()


def _mark_archives() -> None:
    images = "SELECT 1 FROM images WHERE images.visit_id = visits.id"
    op.execute(
        "UPDATE visits SET origin = 'archive', "
        f"priority = CASE WHEN priority = {STALE} THEN priority ELSE priority + {OLD} END "
        f"WHERE EXISTS ({images}) AND NOT EXISTS ({images} AND station != 'import')"
    )


def _mark_concerns() -> None:
    latest = (
        "SELECT 1 FROM reviews r WHERE r.visit_id = visits.id "
        "AND r.number = (SELECT max(number) FROM reviews WHERE visit_id = visits.id)"
    )
    referred = "r.recommendation = 'refer'"
    found = """r.grade LIKE '%"present"%' OR r.grade LIKE '%"suspicious"%'"""
    op.execute(f"UPDATE visits SET urgency = 'routine' WHERE EXISTS ({latest} AND {referred})")
    op.execute(
        "UPDATE visits SET concerning = true "
        f"WHERE doubts IS NOT NULL OR EXISTS ({latest} AND ({referred} OR {found}))"
    )


def _name_patients() -> None:
    headers = op.get_bind().execute(
        sa.text(
            "SELECT eyes.id, eyes.patient_id, eyes.issuer, sources.header FROM sources "
            "JOIN images ON images.id = sources.image_id "
            "JOIN visits ON visits.id = images.visit_id JOIN eyes ON eyes.id = visits.eye_pk "
            "ORDER BY images.received_at"
        )
    )
    names = {}
    for eye, patient_id, issuer, text in headers:
        stored = json.loads(text)
        header = Header(stored.get("value", stored)["text"])
        theirs = Identity(patient_id=patient_id, issuer=issuer).patient
        if header.patient_name and theirs and theirs.is_same(header.patient):
            names[eye] = {"id": eye, "name": header.patient_name}
    _for_each("UPDATE eyes SET patient_name = :name WHERE id = :id", list(names.values()))


def _judge_again() -> None:
    """The visits that follow a clinician's finding, and those whose fellow or side now matters."""
    rows = op.get_bind().execute(
        sa.text(
            "SELECT visits.id, eyes.site, eye_id, patient_id, laterality, issuer, birth_date, "
            "date, origin, recommendation, state, concerning "
            "FROM visits JOIN eyes ON eyes.id = eye_pk"
        )
    )
    patients = defaultdict(dict)
    for row in rows:
        side = row.laterality and Side(row.laterality)
        eye = Identity(row.eye_id, row.patient_id, side, row.issuer, row.birth_date)
        outcome = Recommendation(row.recommendation), State(row.state)
        visit = Sibling(eye, row.date, Origin(row.origin), *outcome, row.concerning)
        patients[row.site, eye.patient.id if eye.patient else row.eye_id][row.id] = visit
    stale = []
    for visits in patients.values():
        for visit_id, visit in visits.items():
            around = surroundings(visit, list(visits.values()))
            fellow = around.fellow_eye
            told = visit.state.final and fellow not in (None, FellowEye.NOT_REFERRED)
            unchecked = visit.state is State.CLEARED and visit.eye.side != visit.eye.laterality
            if around.earlier_finding or told or unchecked or fellow is FellowEye.REFERRED:
                stale.append({"id": visit_id})
    _for_each(f"UPDATE visits SET priority = {STALE} WHERE id = :id", stale)


def _for_each(statement, values) -> None:
    if values:
        op.get_bind().execute(sa.text(statement), values)
