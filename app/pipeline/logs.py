"""The log: JSON lines for a collector, or plain lines on a terminal."""

import json
import logging
import sys
from contextvars import ContextVar
from datetime import UTC, datetime

from app.pipeline.failures import anonymous_traceback

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)


class _Lines(logging.Formatter):
    def __init__(self, plain: bool) -> None:
        super().__init__()
        self.plain = plain

    def format(self, record: logging.LogRecord) -> str:
        time, message = datetime.fromtimestamp(record.created, UTC), record.getMessage()
        # A library's own traceback would end in the error's message, which may quote an id.
        if record.exc_info and (error := record.exc_info[1]):
            message += f"\n{anonymous_traceback(error)}"
        if self.plain:
            return f"{time.astimezone():%Y-%m-%d %H:%M:%S} {record.levelname} {message}"
        line = {
            "time": time.isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": message,
            "request_id": request_id.get(),
        }
        return json.dumps(line | getattr(record, "fields", {}))


def start_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Lines(plain=sys.stderr.isatty()))
    logging.basicConfig(handlers=[handler], level=logging.INFO)
    logging.captureWarnings(True)
    for chatty in ("alembic", "botocore"):
        logging.getLogger(chatty).setLevel(logging.WARNING)
    # Its warnings quote bytes of the request.
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)
