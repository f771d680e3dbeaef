"""An index for one clinic's worklist."""

from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    columns = ["site", "clinic", "state", "priority", "date", "id"]
    op.create_index(op.f("ix_visits_site_clinic_state_priority_date_id"), "visits", columns)
