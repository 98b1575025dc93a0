"""Running a credential plugin, such as `aws eks get-token`."""

import base64
import os
import shutil
import subprocess
from datetime import datetime
from typing import Annotated, Any

import msgspec

from ledger.errors import LedgerError, excerpt
from ledger.sources.live.client.kubeconfig import Plugin, Server, data_or_file

_GROUP = "client.authentication.k8s.io"
_VERSIONS = (f"{_GROUP}/v1", f"{_GROUP}/v1beta1")
# Long enough to log in with a browser. Without a limit, one stuck run would stop a watch for good.
_UNATTENDED_SECONDS = 300


class Issued(msgspec.Struct, rename="camel"):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: Annotated[datetime, msgspec.Meta(tz=True)] | None = None


class _ExecCredential(msgspec.Struct, rename="camel"):
    api_version: str = ""
    status: Issued | None = None


def run_plugin(plugin: Plugin, server: Server) -> Issued:
    """Its standard error is ours, since it may ask the user to do something. Its output is never quoted."""
    try:
        if plugin.api_version not in _VERSIONS:
            raise LedgerError(f"has the apiVersion {excerpt(plugin.api_version)}: set it to {' or '.join(_VERSIONS)}")
        return _read(_run(plugin, server), plugin.api_version)
    except LedgerError as error:
        raise LedgerError(f"the credential plugin {plugin.command} {error}") from None


def _run(plugin: Plugin, server: Server) -> bytes:
    is_interactive = plugin.interactive_mode != "Never" and os.isatty(0)
    if plugin.interactive_mode == "Always" and not is_interactive:
        raise LedgerError("needs a terminal (interactiveMode: Always), and standard input is none")
    spec = {"interactive": is_interactive} | ({"cluster": _describe(server)} if plugin.provide_cluster_info else {})
    request = msgspec.json.encode({"kind": "ExecCredential", "apiVersion": plugin.api_version, "spec": spec})
    try:
        done = subprocess.run(
            # Found on our PATH, as kubectl does, even where the plugin's `env` gives it another.
            [shutil.which(plugin.command) or plugin.command, *plugin.args],
            env=os.environ | {one.name: one.value for one in plugin.env} | {"KUBERNETES_EXEC_INFO": request.decode()},
            stdin=None if is_interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            timeout=None if is_interactive else _UNATTENDED_SECONDS,
        )
    except FileNotFoundError:
        hint = " ".join(plugin.install_hint.split())
        raise LedgerError("is not installed" + f": {hint}" * bool(hint)) from None
    except (OSError, ValueError) as error:
        raise LedgerError(f"cannot be run: {getattr(error, 'strerror', error)}") from None
    except subprocess.TimeoutExpired:
        raise LedgerError(f"did not finish within {_UNATTENDED_SECONDS} s") from None
    if done.returncode:
        raise LedgerError(f"failed with exit code {done.returncode}")
    return done.stdout


def _describe(server: Server) -> dict[str, Any]:
    authority = data_or_file(server.certificate_authority_data, server.certificate_authority, "certificate-authority")
    described = {
        "server": server.server,
        "tls-server-name": server.tls_server_name,
        "insecure-skip-tls-verify": server.insecure_skip_tls_verify,
        "certificate-authority-data": base64.b64encode(authority).decode(),
        "proxy-url": server.proxy_url,
        "disable-compression": server.disable_compression,
    }
    config = next((one.extension for one in server.extensions if one.name == f"{_GROUP}/exec"), None)
    return {key: value for key, value in described.items() if value} | {"config": config}


def _read(output: bytes, version: str) -> Issued:
    try:
        # client-go also takes YAML.
        decode = msgspec.json.decode if output.lstrip().startswith(b"{") else msgspec.yaml.decode
        answer = decode(output, type=_ExecCredential)
    except (msgspec.DecodeError, ValueError, RecursionError):
        raise LedgerError("printed something other than an ExecCredential") from None
    if answer.api_version != version:
        raise LedgerError(f"did not answer in {version}, which the kubeconfig asks for")
    issued = answer.status or Issued()
    if bool(issued.client_certificate_data) != bool(issued.client_key_data):
        raise LedgerError("gave only one of a certificate and its key")
    if not (issued.token or issued.client_certificate_data):
        raise LedgerError("gave neither a token nor a certificate")
    return issued
