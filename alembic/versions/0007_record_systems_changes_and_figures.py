"""Record systems in the outbox, the feed of changes, clinics, photographers and figures"""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

COUNTS = (
    *("images", "ungradable", "visits", "retakes", "referrals", "urgent", "cleared", "final"),
    *("compared_with_models", "agreed_with_models", "second_opinions", "second_opinions_agreed"),
)


def upgrade() -> None:
    text, word = sa.String(length=255), sa.String(length=32)
    serial = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    for table in ("keys", "visits", "images"):
        op.add_column(table, sa.Column("clinic", text))
    op.add_column("images", sa.Column("photographer", text))
    op.add_column("visits", sa.Column("change_number", sa.BigInteger()))
    op.create_index("ix_visits_site_change_number", "visits", ["site", "change_number"])
    op.drop_index("ix_outbox_site_changed_at", "outbox")
    with op.batch_alter_table("outbox", table_kwargs={"sqlite_autoincrement": True}) as outbox:
        outbox.alter_column("study_uid", existing_type=text, nullable=True)
        outbox.alter_column("header", existing_type=sa.Text(), nullable=True)
        outbox.add_column(sa.Column("destination", word, server_default="pacs", nullable=False))
        outbox.add_column(sa.Column("patient", sa.Text()))
        outbox.add_column(sa.Column("held", word))
        outbox.add_column(sa.Column("failure", sa.Text()))
    for last in ("changed_at", "held"):
        name = f"ix_outbox_site_destination_{last}"
        op.create_index(name, "outbox", ["site", "destination", last])
    op.create_table(
        "bookmarks",
        sa.Column("site", text, nullable=False),
        sa.Column("name", text, nullable=False),
        sa.Column("position", sa.BigInteger(), nullable=False),
        sa.Column("terms", text, nullable=False),
        sa.PrimaryKeyConstraint("site", "name", name="pk_bookmarks"),
    )
    op.create_table(
        "counts",
        sa.Column("site", text, nullable=False),
        sa.Column("date", sa.Date(), nullable=False),
        sa.Column("visit_id", serial, nullable=False),
        sa.Column("part", sa.Integer(), nullable=False),
        sa.Column("month", text, nullable=False),
        sa.Column("clinic", text),
        sa.Column("station", text, nullable=False),
        sa.Column("photographer", text),
        sa.Column("review_number", sa.Integer()),
        sa.Column("minutes_to_final", sa.Integer()),
        *(sa.Column(name, sa.Integer(), nullable=False) for name in COUNTS),
        sa.PrimaryKeyConstraint("site", "date", "visit_id", "part", name="pk_counts"),
        sa.ForeignKeyConstraint(
            ["visit_id"], ["visits.id"], name="fk_counts_visit_id", ondelete="CASCADE"
        ),
        sqlite_with_rowid=False,
    )
    op.create_index("ix_counts_visit_id", "counts", ["visit_id"])
