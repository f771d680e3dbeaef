"""The kinds of caller."""

from enum import StrEnum


class Role(StrEnum):
    STATION = "station"
    CLINICIAN = "clinician"
    GRADER = "grader"
    ADMIN = "admin"
    METRICS = "metrics"
