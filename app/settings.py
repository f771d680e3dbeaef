"""Every setting, read from `RETINA_*` variables."""

from pathlib import Path
from typing import Literal, TypeAlias
from zoneinfo import ZoneInfo

from pydantic import Field, PositiveFloat, PositiveInt
from pydantic_settings import BaseSettings, SettingsConfigDict

DEFAULT_SITE = "default"
Device: TypeAlias = Literal["auto", "cpu", "cuda"]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="RETINA_", env_ignore_empty=True, frozen=True)

    data_dir: Path = Path("data")
    database_url: str | None = Field(default=None, repr=False)
    """None means SQLite in the data folder."""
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

    threads: PositiveInt | None = None
    """None means the CPU quota."""
    device: Device = "auto"
    """`auto` is CUDA where onnxruntime-gpu is installed."""

    @property
    def database(self) -> str:
        return self.database_url or f"sqlite:///{self.data_dir / 'retina.db'}"

    @property
    def max_image_bytes(self) -> int:
        return int(self.max_image_mb * 2**20)

    @property
    def max_pixels(self) -> int:
        return int(self.max_megapixels * 10**6)

    def zone_of(self, site: str) -> ZoneInfo | None:
        return self.site_time_zones.get(site, self.time_zone)
