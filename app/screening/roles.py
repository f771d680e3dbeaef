"""The kinds of caller."""

from enum import StrEnum


class Role(StrEnum):
    STATION = "station"
    CLINICIAN = "clinician"
    ADMIN = "admin"
    METRICS = "metrics"
