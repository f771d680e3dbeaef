"""The other end of the DICOM doors: a sender, and an archive."""

from contextlib import contextmanager

from pydicom import uid
from pynetdicom import AE, evt

from tests.clinic import free_port
from tests.dicoms import parse

STORED, FAILED, OTHER_FAILURES = "00081199", "00081198", "0008119A"


def related(*parts, boundary="b"):
    head = f"--{boundary}\r\nContent-Type: application/dicom\r\n\r\n".encode()
    return b"".join(head + part + b"\r\n" for part in parts) + f"--{boundary}--".encode()


def stow(clinic, *parts, study="", boundary="b", quote="", site="default"):
    """Chunked, as Orthanc sends it."""
    kind = f'multipart/related; type="application/dicom"; boundary={quote}{boundary}{quote}'
    return clinic.client.post(
        f"/dicom-web/studies/{study}".rstrip("/"),
        content=iter([related(*parts, boundary=boundary)]),
        headers=clinic.headers("station", site) | {"Content-Type": kind},
    )


def listener_settings(**senders):
    """For a listener on a free port. Each AE title is given its site."""
    listed = [
        {"ae_title": title, "address": "127.0.0.1", "site": site}
        for title, site in (senders or {"OPTOS": "default"}).items()
    ]
    return {"dicom_port": free_port(), "dicom_senders": listed}


def c_store(port, content, calling="OPTOS", called="RETINA"):
    """The answer's status data set, or None if there was no association."""
    dataset, camera = parse(content), AE(calling)
    camera.add_requested_context(dataset.SOPClassUID, dataset.file_meta.TransferSyntaxUID)
    association = camera.associate("127.0.0.1", port, ae_title=called)
    if not association.is_established:
        return None
    try:
        return association.send_c_store(dataset)
    finally:
        association.release()


class Archive:
    """A real Storage SCP. `answer` gives the status for each document."""

    def __init__(self):
        self.port, self.documents, self.answer = free_port(), [], lambda document: 0
        self.address = {"ae_title": "PACS", "host": "127.0.0.1", "port": self.port}

    @contextmanager
    def running(self):
        entity = AE("PACS")
        entity.add_supported_context(uid.EncapsulatedPDFStorage)
        handlers = [(evt.EVT_C_STORE, self._store)]
        entity.start_server(("127.0.0.1", self.port), block=False, evt_handlers=handlers)
        try:
            yield self
        finally:
            entity.shutdown()

    def _store(self, event):
        self.documents.append(event.dataset)
        return self.answer(event.dataset)
