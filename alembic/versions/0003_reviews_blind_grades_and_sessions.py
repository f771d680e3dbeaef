"""Reviews, blind grades and sessions"""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "openings",
        sa.Column("eye_pk", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("viewer", sa.String(length=255), nullable=False),
        sa.ForeignKeyConstraint(
            ["eye_pk"], ["eyes.id"], name=op.f("fk_openings_eye_pk"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("eye_pk", "viewer", name=op.f("pk_openings")),
    )
    op.create_table(
        "sessions",
        sa.Column("sha256", sa.String(length=255), nullable=False),
        sa.Column("key_id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("is_link", sa.Boolean(), nullable=False),
        sa.Column("expires_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(
            ["key_id"], ["keys.id"], name=op.f("fk_sessions_key_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("sha256", name=op.f("pk_sessions")),
    )
    op.create_table(
        "blind_grades",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("site", sa.String(length=255), nullable=False),
        sa.Column("visit_id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("grade", sa.Text(), nullable=False),
        sa.Column("machine", sa.Text(), nullable=False),
        sa.Column(
            "camera",
            sa.Enum("ultra_widefield", "conventional", name="camera", native_enum=False, length=32),
            nullable=True,
        ),
        sa.Column("grader", sa.String(length=255), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("voided_at", sa.DateTime(timezone=True), nullable=True),
        sa.ForeignKeyConstraint(
            ["visit_id"], ["visits.id"], name=op.f("fk_blind_grades_visit_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_blind_grades")),
    )
    op.create_index(op.f("ix_blind_grades_site"), "blind_grades", ["site"], unique=False)
    op.create_index(op.f("ix_blind_grades_visit_id"), "blind_grades", ["visit_id"], unique=False)
    op.create_table(
        "reviews",
        sa.Column("visit_id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("grade", sa.Text(), nullable=False),
        sa.Column(
            "laterality",
            sa.Enum("left", "right", name="side", native_enum=False, length=32),
            nullable=True,
        ),
        sa.Column(
            "recommendation",
            sa.Enum(
                "refer",
                "retake",
                "review",
                "no_referral",
                name="recommendation",
                native_enum=False,
                length=32,
            ),
            nullable=False,
        ),
        sa.Column("note", sa.Text(), nullable=False),
        sa.Column("reviewer", sa.String(length=255), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(
            ["visit_id"], ["visits.id"], name=op.f("fk_reviews_visit_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("visit_id", "number", name=op.f("pk_reviews")),
    )
    op.create_table(
        "corrections",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("image_id", sa.String(length=255), nullable=False),
        sa.Column(
            "from_visit_id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=True
        ),
        sa.Column(
            "to_visit_id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=True
        ),
        sa.Column("withdrawal", sa.Boolean(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("corrector", sa.String(length=255), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(
            ["from_visit_id"],
            ["visits.id"],
            name=op.f("fk_corrections_from_visit_id"),
            ondelete="SET NULL",
        ),
        sa.ForeignKeyConstraint(
            ["image_id"], ["images.id"], name=op.f("fk_corrections_image_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["to_visit_id"],
            ["visits.id"],
            name=op.f("fk_corrections_to_visit_id"),
            ondelete="SET NULL",
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_corrections")),
    )
    op.create_index(
        op.f("ix_corrections_from_visit_id"), "corrections", ["from_visit_id"], unique=False
    )
    op.create_index(op.f("ix_corrections_image_id"), "corrections", ["image_id"], unique=False)
    op.create_index(
        op.f("ix_corrections_to_visit_id"), "corrections", ["to_visit_id"], unique=False
    )
    op.add_column(
        "visits",
        sa.Column(
            "state",
            sa.Enum(
                "open",
                "retake",
                "recalled",
                "reviewed",
                "cleared",
                "empty",
                name="state",
                native_enum=False,
                length=32,
            ),
            server_default="open",
            nullable=False,
        ),
    )
    if op.get_bind().dialect.name == "postgresql":
        for column in ("eye_id", "patient_id"):
            op.alter_column("eyes", column, type_=sa.String(length=255, collation="C"))
    op.add_column("visits", sa.Column("doubts", sa.Text(), nullable=True))
    op.add_column("visits", sa.Column("lot", sa.Integer(), nullable=True))
    op.execute("UPDATE visits SET lot = id * 1327217885 % 2147483647")
    op.drop_index(op.f("ix_visits_site_date"), table_name="visits")
    op.drop_index(op.f("ix_visits_site_priority_date_id"), table_name="visits")
    op.create_index(op.f("ix_visits_site_lot"), "visits", ["site", "lot"], unique=False)
    op.create_index(
        op.f("ix_visits_site_state_priority_date_id"),
        "visits",
        ["site", "state", "priority", "date", "id"],
        unique=False,
    )
