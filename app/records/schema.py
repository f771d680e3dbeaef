"""Every table, wherever it is declared."""

from app.records import audit, changes, clinical_tables, counts, erased, imports, outbox, sessions  # noqa: F401
from app.records.tables import Base

TABLES = Base.metadata
