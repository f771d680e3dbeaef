"""Every table, wherever it is declared."""

from app.records import clinical_tables, erased  # noqa: F401
from app.records.access import audit, sessions  # noqa: F401
from app.records.images import imports  # noqa: F401
from app.records.results import changes, outbox  # noqa: F401
from app.records.tables import Base
from app.records.visits import counts  # noqa: F401

TABLES = Base.metadata
