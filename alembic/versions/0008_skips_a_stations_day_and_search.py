"""Skipped cases, a station's day, search in any letter case, and retakes that await a grade"""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    serial = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    op.create_table(
        "skips",
        sa.Column("visit_id", serial, nullable=False),
        sa.Column("grader", sa.String(length=255), nullable=False),
        sa.Column("skipped_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(
            ["visit_id"], ["visits.id"], name=op.f("fk_skips_visit_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("visit_id", "grader", name=op.f("pk_skips")),
    )
    op.create_index(
        op.f("ix_images_site_station_received_at"), "images", ["site", "station", "received_at"]
    )
    if op.get_bind().dialect.name == "postgresql":
        for column in ("eye_key", "patient_key"):
            op.alter_column("eyes", column, type_=sa.Text(collation="C"))
    # Multiplying by a large odd number scatters the visits over the queue.
    op.execute(
        "UPDATE visits SET lot = id * 2654435761 % 2147483648 WHERE lot IS NULL AND EXISTS ("
        "SELECT 1 FROM images i WHERE i.visit_id = visits.id AND i.withdrawn_at IS NULL "
        "AND NOT EXISTS (SELECT 1 FROM blind_grades g WHERE g.visit_id = visits.id "
        "AND g.voided_at IS NULL AND g.grade LIKE '%' || i.id || '%'))"
    )
