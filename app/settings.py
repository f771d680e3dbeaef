"""Every setting, read from `RETINA_*` variables."""

import re
from datetime import date, datetime
from ipaddress import IPv6Address, ip_address
from itertools import combinations
from pathlib import Path
from typing import Annotated, Literal, TypeAlias
from zoneinfo import ZoneInfo

from pydantic import (
    BaseModel,
    Field,
    HttpUrl,
    IPvAnyNetwork,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    StringConstraints,
    ValidationInfo,
    field_validator,
)
from pydantic_settings import BaseSettings, SettingsConfigDict

DEFAULT_SITE = "default"
DATABASE_FILE = "retina.db"
Device: TypeAlias = Literal["auto", "cpu", "cuda"]

AeTitle = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[ -\[\]-~]{1,16}$")]
Name = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[^\x00-\x1f]{1,200}$")]
Uri = Annotated[str, StringConstraints(pattern=r"^[A-Za-z][A-Za-z0-9+.-]*:\S+$")]
Port = Annotated[int, Field(ge=1, le=65535)]


class Sender(BaseModel, extra="forbid", frozen=True):
    """A camera or a PACS that may use C-STORE. An AE title is no secret, so it needs an address."""

    ae_title: AeTitle
    address: IPvAnyNetwork
    site: str = DEFAULT_SITE
    clinic: Name | None = None


class Pacs(BaseModel, extra="forbid", frozen=True):
    ae_title: AeTitle
    host: str
    port: Port


class RecordSystem(BaseModel, extra="forbid", frozen=True):
    history: Literal["none", "reviewed", "all"] = "none"
    """Which imported visits it gets."""
    since: date | None = None
    """It gets no visit from before this day."""
    timeout: PositiveFloat = 30
    """In seconds."""


class FhirServer(RecordSystem):
    url: HttpUrl = Field(repr=False)
    token_file: Path | None = None
    """Holds a bearer token. It is read for each request, so that another program can renew it."""
    patient_system: Uri | None = None
    """Of the patients' ids that have no issuer."""
    issuer_systems: dict[str, Uri] = {}
    accession_system: Uri | None = None

    @field_validator("url")
    @classmethod
    def _is_a_base(cls, url: HttpUrl) -> HttpUrl:
        if url.query or url.fragment:
            raise ValueError("give the server's base address, with no ? or #")
        return url

    @property
    def place(self) -> str:
        """With no password."""
        return f"{self.url.host}:{self.url.port}"


class Hl7Listener(RecordSystem):
    host: Name
    port: Port
    receiving_application: str = ""
    receiving_facility: str = ""
    sending_facility: str = ""
    assigning_authority: str = ""
    """Of the patients' ids that have no issuer."""

    @property
    def place(self) -> str:
        return f"{self.host}:{self.port}"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="RETINA_", env_ignore_empty=True, frozen=True)

    data_dir: Path = Path("data")
    database_url: str | None = Field(default=None, repr=False)
    """None means SQLite in the data folder."""
    s3_bucket: str | None = None
    """None means that originals are kept in the data folder."""
    s3_endpoint: str | None = None
    """None means Amazon's."""
    models: Path | None = None
    """None means the shipped bundle."""

    time_zone: ZoneInfo | None = None
    """None means the machine's own."""
    site_time_zones: dict[str, ZoneInfo] = {}

    max_image_mb: PositiveFloat = 128
    max_megapixels: PositiveFloat = 64
    max_images: PositiveInt = 32
    upload_timeout: PositiveFloat = 60
    """Seconds that an upload may stall."""

    max_queue: PositiveInt = 64
    """Uploads in hand at once: this many from stations, and as many again of bulk work."""
    session_hours: float = Field(default=12, gt=0, le=24 * 366)
    """How long a browser stays signed in."""

    threads: PositiveInt | None = None
    """None means the CPU quota."""
    device: Device = "auto"
    """`auto` is CUDA where onnxruntime-gpu is installed."""

    dicom_ae_title: AeTitle = "RETINA"
    dicom_senders: tuple[Sender, ...] = ()
    dicom_host: str = "127.0.0.1"
    dicom_port: Port | None = None
    """None means no listener."""
    pacs: dict[str, Pacs] = {}
    """Where each site's reports go."""
    pacs_quiet_seconds: NonNegativeFloat = 300

    fhir: dict[str, FhirServer] = {}
    hl7: dict[str, Hl7Listener] = {}
    """Where each site's final results go."""
    results_quiet_seconds: NonNegativeFloat = 300

    @field_validator("database_url")
    @classmethod
    def _sqlalchemys_spelling(cls, url: str | None) -> str | None:
        return url and re.sub("^postgres://", "postgresql://", url)

    @field_validator("s3_endpoint")
    @classmethod
    def _has_a_bucket(cls, endpoint: str | None, others: ValidationInfo) -> str | None:
        if endpoint and not others.data.get("s3_bucket"):
            raise ValueError("name the bucket in RETINA_S3_BUCKET")
        if endpoint and not endpoint.startswith(("http://", "https://")):
            raise ValueError("start it with https:// or http://")
        return endpoint

    @field_validator("dicom_senders")
    @classmethod
    def _one_site_each(cls, senders: tuple[Sender, ...]) -> tuple[Sender, ...]:
        for a, b in combinations(senders, 2):
            alike = a.ae_title == b.ae_title and a.address.version == b.address.version
            if alike and a.site != b.site and a.address.overlaps(b.address):
                raise ValueError(f"{a.ae_title} at {a.address} is listed for two sites")
        return senders

    @field_validator("dicom_port")
    @classmethod
    def _someone_may_call(cls, port: int | None, others: ValidationInfo) -> int | None:
        if port and others.data.get("dicom_senders") == ():
            raise ValueError("list who may send in RETINA_DICOM_SENDERS")
        return port

    def senders_at(self, host: str) -> list[Sender]:
        address = ip_address(host)
        if isinstance(address, IPv6Address):
            address = address.ipv4_mapped or address
        return [sender for sender in self.dicom_senders if address in sender.address]

    @property
    def database(self) -> str:
        return self.database_url or f"sqlite:///{self.data_dir / DATABASE_FILE}"

    @property
    def max_image_bytes(self) -> int:
        return int(self.max_image_mb * 2**20)

    @property
    def max_pixels(self) -> int:
        return int(self.max_megapixels * 10**6)

    def today_at(self, site: str) -> date:
        return datetime.now(self.zone_of(site)).date()

    def zone_of(self, site: str) -> ZoneInfo | None:
        return self.site_time_zones.get(site, self.time_zone)
