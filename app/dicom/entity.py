"""This service as a DICOM application entity."""

import logging

from pynetdicom import AE, _config

from app.settings import Settings

# pynetdicom logs whole data sets, and the messages of errors.
_config.LOG_HANDLER_LEVEL = "none"
logging.getLogger("pynetdicom").propagate = False

_CONNECT_SECONDS = 10


def application_entity(settings: Settings) -> AE:
    entity = AE(settings.dicom_ae_title)
    entity.connection_timeout = entity.acse_timeout = _CONNECT_SECONDS
    entity.network_timeout = entity.dimse_timeout = settings.upload_timeout
    return entity
