"""Record systems on loopback, and the independent readers of what they get."""

import json
import os
import subprocess
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from urllib.parse import parse_qs, urlsplit

import pytest
from hl7apy.consts import VALIDATION_LEVEL
from hl7apy.mllp import AbstractHandler, MLLPServer
from hl7apy.parser import parse_message

from tests.clinic import free_port
from tests.programs import program

VALIDATOR = Path(__file__).with_name("fhir_validator")


def fhir_errors(resources):
    """Medplum's, for each resource."""
    node = program("node", "nodejs", "conda-forge")
    if not (VALIDATOR / "node_modules").is_dir():
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("Medplum is missing: run npm ci --prefix tests/fhir_validator")
    command, text = [node, VALIDATOR / "validate.js"], json.dumps(resources).encode()
    return json.loads(subprocess.check_output(command, input=text))


def parsed(text):
    """By hl7apy, which holds it to the structure, types and required fields of v2.5.1."""
    message = parse_message(text, VALIDATION_LEVEL.STRICT, find_groups=True)
    assert message.validate() and message.name == "ORU_R01"
    return message


def segments(text, name):
    """Each as its fields, which are numbered as in the standard."""
    rows = (line.split("|") for line in text.split("\r") if line.startswith(f"{name}|"))
    return [[name, "|", *row[1:]] if name == "MSH" else row for row in rows]


def acknowledgement(text, code="AA", control_id=None):
    control_id = control_id or segments(text, "MSH")[0][10]
    header = "MSH|^~\\&|EHR||||20270101000000||ACK^R01^ACK|1|P|2.5.1"
    return f"\x0b{header}\rMSA|{code}|{control_id}\r\x1c\r"


@contextmanager
def _serving(server):
    server.daemon_threads = True
    Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()


class Listener:
    """hl7apy's MLLP server."""

    def __init__(self):
        self.messages, self.answer = [], acknowledgement
        self.address = {"host": "127.0.0.1", "port": free_port()}

    def running(self):
        listener = self

        class Handler(AbstractHandler):
            def reply(self):
                listener.messages.append(self.incoming_message)
                return listener.answer(self.incoming_message)

        return _serving(MLLPServer(*self.address.values(), {"ORU^R01^ORU_R01": (Handler,)}))


class FhirStore:
    """It does conditional updates as R4's http.html#cond-update has them, and nothing else."""

    def __init__(self):
        self.writes, self.resources, self.tokens = [], {}, []
        self.answer = lambda: None
        """May give a status, to answer with a web page instead."""
        self.port = free_port()
        self.address = {"url": f"http://127.0.0.1:{self.port}/fhir/"}

    def running(self):
        store = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.reply(200, {"resourceType": "Bundle", "type": "searchset"})

            def do_PUT(self):
                resource = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                store.tokens.append(self.headers["Authorization"])
                url, [identifier] = urlsplit(self.path), resource["identifier"]
                key = f"{identifier['system']}|{identifier['value']}"
                assert url.path == "/fhir/DiagnosticReport"
                assert parse_qs(url.query) == {"identifier": [key]}
                if status := store.answer():
                    return self.reply(status, "<p>Sign in</p>", "text/html")
                status, store.resources[key] = 200 if key in store.resources else 201, resource
                store.writes.append(resource)
                return self.reply(status, resource)

            def reply(self, status, body, kind="application/fhir+json"):
                self.send_response(status)
                self.send_header("Content-Type", kind)
                self.end_headers()
                self.wfile.write(json.dumps(body).encode())

            def log_message(self, *_):
                pass

        return _serving(ThreadingHTTPServer(("127.0.0.1", self.port), Handler))
