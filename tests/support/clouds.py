"""The clouds' storage on loopback: SeaweedFS for S3, and under scripts/clouds also Azurite and an emulator of Google's.

Each has an explicit endpoint and made-up credentials, so that no library looks for a real cloud or a metadata server.
"""

import base64
import os
import socket
import subprocess
import sys
import time
import uuid
from collections.abc import Callable
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import pytest

from tests.support import eventually, free_port
from tests.support.control_plane import s3_server

CLOUDS = os.environ.get("LEDGER_TEST_CLOUDS", "s3").split(",")
SECRET = base64.b64encode(b"a made-up secret").decode()
BUCKET = "books"


@dataclass
class Cloud:
    """`settings(port, secret)` gives the environment for reaching it."""

    scheme: str
    port: int
    settings: Callable

    def point(self, patch, *, port=None, secret=SECRET):
        for name, value in self.settings(port or self.port, secret).items():
            patch.setenv(name, value)

    def connect(self):
        import fsspec

        return fsspec.filesystem(self.scheme, skip_instance_cache=True, use_listings_cache=False)


class Prefix:
    def __init__(self, cloud):
        self.scheme, self.files = cloud.scheme, cloud.connect()
        self.url = f"{cloud.scheme}://{BUCKET}/{uuid.uuid4().hex}"
        self._contents = {}

    def put(self, name, content):
        self.files.pipe_file(f"{self.url}/{name}", content.encode() if isinstance(content, str) else content)

    def append(self, name, content):
        """Only Azure has append blobs. Elsewhere an object grows by being replaced."""
        if self.scheme == "az":
            with self.files.open(f"{self.url}/{name}", "ab") as blob:
                blob.write(content)
        else:
            self._contents[name] = self._contents.get(name, b"") + content
            self.put(name, self._contents[name])


def _seaweedfs(folder, port):
    def settings(port, secret):
        return {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": secret,
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    command = [s3_server(), "server", "-s3", f"-dir={folder}", f"-s3.port={port}", "-s3.port.iceberg=0"]
    command += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.volumeSizeLimitMB=16", f"-s3.port.grpc={free_port()}"]
    command += [f"-{name}.port{kind}={free_port()}" for name in ("master", "volume", "filer") for kind in ("", ".grpc")]
    return command, settings


def _azurite(folder, port):
    def settings(port, secret):
        endpoint = f"DefaultEndpointsProtocol=http;BlobEndpoint=http://127.0.0.1:{port}/test"
        return {
            "AZURE_STORAGE_CONNECTION_STRING": f"{endpoint};AccountName=test;AccountKey={secret}",
            "AZURITE_ACCOUNTS": f"test:{SECRET}",
        }

    command = ["azurite-blob", "--blobHost", "127.0.0.1", "--blobPort", str(port), "--location", folder]
    return [*command, "--disableTelemetry", "--skipApiVersionCheck"], settings


def _google(folder, port):
    def settings(port, _secret):
        return {
            "STORAGE_EMULATOR_HOST": f"http://127.0.0.1:{port}",
            "STORAGE_BASE": str(folder),
            # That part of gcsfs speaks gRPC, which the emulator doesn't.
            "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",
        }

    return [sys.executable, "-m", "gcp_storage_emulator", "start", "--host=127.0.0.1", f"--port={port}"], settings


@contextmanager
def running(scheme, folder):
    import fsspec.config

    port = free_port()
    command, settings = {"s3": _seaweedfs, "az": _azurite, "gs": _google}[scheme](folder, port)
    cloud = Cloud(scheme, port, settings)

    def is_ready():
        with suppress(Exception):
            socket.create_connection(("127.0.0.1", port)).close()
            files = cloud.connect()
            if not files.exists(BUCKET):
                files.mkdir(BUCKET)
            # In its first seconds, SeaweedFS keeps an overwrite waiting for so long that the client sends it again.
            for _ in range(3):
                files.pipe_file(f"{BUCKET}/probe", b"x")
                time.sleep(0.5)
            return True
        return False

    with pytest.MonkeyPatch.context() as patch, (folder / "server.log").open("w") as log:
        for name in [name for name in os.environ if name.startswith(("AWS_", "AZURE_", "GOOGLE_"))]:
            patch.delenv(name)
        for name in ("NO_PROXY", "no_proxy"):
            patch.setenv(name, "127.0.0.1")
        patch.setitem(fsspec.config.conf, "gs", {"token": "anon", "project": "test"})
        cloud.point(patch)
        with subprocess.Popen(command, stdout=log, stderr=log, cwd=folder) as server:
            try:
                eventually(is_ready, pause=0.5)
                yield cloud
            finally:
                server.kill()
