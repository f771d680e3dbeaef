"""Teaches Schemathesis to send STOW-RS bodies."""

import schemathesis

from tests.pacs import related


@schemathesis.serializer("multipart/related")
def as_one_part(_context, value):
    return related(value if isinstance(value, bytes) else str(value).encode(errors="replace"))


@schemathesis.hook
def before_call(_context, case, _options):
    if case.media_type == "multipart/related":
        case.headers["Content-Type"] = "multipart/related; boundary=b"
