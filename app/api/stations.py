"""Where a sender stands."""

from typing import Annotated

from fastapi import Depends

from app.api.access import Serving, Station
from app.records.access.keys import clinic_of


def _clinic(caller: Station, service: Serving) -> str | None:
    with service.database.reading() as session:
        return clinic_of(session, caller)


StationsClinic = Annotated[str | None, Depends(_clinic)]
