"""Every table, wherever it is declared."""

from app.records import audit, clinical_tables, erased, imports, outbox, sessions  # noqa: F401
from app.records.tables import Base

TABLES = Base.metadata
