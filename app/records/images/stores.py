"""The image store that the settings name."""

from app.records.images.store import IMAGES, FolderStore, ImageStore
from app.settings import Settings


def open_store(settings: Settings) -> ImageStore:
    if settings.s3_bucket is None:
        return FolderStore(settings.data_dir / IMAGES)
    from app.records.images.bucket import BucketStore

    return BucketStore(settings.s3_bucket, settings.s3_endpoint)
