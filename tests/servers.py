"""PostgreSQL and SeaweedFS, started for the tests, on loopback only."""

import json
import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import boto3
import psycopg
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from tests.clinic import eventually, free_port
from tests.programs import program


@contextmanager
def running(command, log, stop=signal.SIGKILL, **options):
    """A program in a process group of its own, all of which is stopped afterwards."""
    with log.open("wb") as output:
        process = subprocess.Popen(
            command, stdout=output, stderr=subprocess.STDOUT, start_new_session=True, **options
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, stop)
        process.wait(60)


def wait_for(process, log, attempt, *errors):
    """The first result of `attempt` that is true, and not one of the errors."""

    def answer():
        assert process.poll() is None, log.read_text()
        with suppress(*errors):
            return attempt()

    return eventually(answer, 180)


def postgres_program(name):
    """Debian keeps the server's programs off the PATH."""
    found = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    return str(found[-1]) if found else program(name, "postgresql")


class Postgres:
    def __init__(self, port):
        self.address = f"postgresql://retina@127.0.0.1:{port}"

    def new_database(self):
        """An empty one's URL."""
        name = f"test_{secrets.token_hex(6)}"
        self._execute(f"CREATE DATABASE {name}")
        return f"{self.address}/{name}"

    def drop(self, url):
        self._execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")

    def _execute(self, sql):
        with psycopg.connect(f"{self.address}/postgres", autocommit=True) as connection:
            connection.execute(sql)


@contextmanager
def postgres_server(durable=False):
    """With a collation and a time zone such as real servers have, and tests tend not to."""
    port = free_port()
    # PostgreSQL refuses to run as root.
    owner = {"user": "postgres"} if os.geteuid() == 0 else {}
    initdb, postgres = postgres_program("initdb"), postgres_program("postgres")
    with tempfile.TemporaryDirectory() as folder:
        if owner:
            shutil.chown(folder, **owner)
        data, log = f"{folder}/data", Path(folder, "log")
        locale = ["--locale=C.UTF-8", "--locale-provider=icu", "--icu-locale=en-u-ka-shifted"]
        create = [initdb, data, "--username=retina", "--auth=trust", "--no-sync", *locale]
        subprocess.run(create, check=True, capture_output=True, cwd=folder, **owner)
        command = [postgres, "-D", data, "-h", "127.0.0.1", "-p", str(port), "-k", ""]
        command += ["--timezone=Pacific/Auckland", f"--fsync={durable}"]
        with running(command, log, signal.SIGQUIT, cwd=folder, **owner) as process:
            server = Postgres(port)
            wait_for(process, log, server.new_database, psycopg.OperationalError)
            yield server


class Seaweed:
    def __init__(self, port):
        self.endpoint = f"http://127.0.0.1:{port}"
        self.key, self.secret = "retina", secrets.token_hex(16)
        self.environment = {
            "AWS_ACCESS_KEY_ID": self.key,
            "AWS_SECRET_ACCESS_KEY": self.secret,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        once = Config(retries={"total_max_attempts": 1})
        session = boto3.Session(self.key, self.secret, region_name="us-east-1")
        self.client = session.client("s3", endpoint_url=self.endpoint, config=once)

    def new_bucket(self):
        """The settings that keep originals in an empty one."""
        name = f"test-{secrets.token_hex(6)}"
        self.client.create_bucket(Bucket=name)
        self.client.put_object(Bucket=name, Key="writable", Body=b"yes")
        self.client.delete_object(Bucket=name, Key="writable")
        return {"s3_bucket": name, "s3_endpoint": self.endpoint}


@contextmanager
def seaweed_server(folder):
    parts = ("master", "volume", "filer", "s3")
    ports = {f"{part}.port{grpc}": free_port() for part in parts for grpc in ("", ".grpc")}
    server, config, log = Seaweed(ports["s3.port"]), folder / "s3.json", folder / "log"
    credentials = [{"accessKey": server.key, "secretKey": server.secret}]
    identity = {"name": "retina", "credentials": credentials, "actions": ["Admin"]}
    config.write_text(json.dumps({"identities": [identity]}))
    command = [
        *(program("weed", "seaweedfs", "conda-forge"), "server", f"-dir={folder}", "-s3"),
        *("-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-s3.port.iceberg=0"),
        *("-volume.max=500", "-master.volumeSizeLimitMB=64", "-volume.minFreeSpace=100MiB"),
        f"-s3.config={config}",
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    environment = os.environ | {"AWS_EC2_METADATA_DISABLED": "true"}
    with running(command, log, cwd=folder, env=environment) as process:
        wait_for(process, log, server.new_bucket, BotoCoreError, ClientError)
        yield server
