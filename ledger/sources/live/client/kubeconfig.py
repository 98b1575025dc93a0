"""Finding, merging and reading kubeconfigs. The `kubernetes` client merges them otherwise than kubectl does."""

import base64
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec
import yaml
from msgspec import Struct, field

from ledger.errors import LedgerError, excerpt

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")

_T = TypeVar("_T")


class Extension(Struct):
    name: str = ""
    extension: Any = None


class Server(Struct, rename="kebab"):
    """What a kubeconfig calls a cluster."""

    server: str = ""
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: tuple[Extension, ...] = ()


class Variable(Struct):
    name: str
    value: str = ""


class Plugin(Struct, rename="camel"):
    command: str
    api_version: str
    args: tuple[str, ...] = ()
    env: tuple[Variable, ...] = ()
    install_hint: str = ""
    interactive_mode: str = "IfAvailable"
    provide_cluster_info: bool = False


class User(Struct, rename="kebab"):
    token: str = ""
    token_file: str = field(default="", name="tokenFile")
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    username: str = ""
    password: str = ""
    plugin: Plugin | None = field(default=None, name="exec")
    auth_provider: dict[str, Any] | None = None
    as_user: str = field(default="", name="as")
    as_uid: str = ""
    as_groups: tuple[str, ...] = ()
    as_user_extra: dict[str, tuple[str, ...]] = {}


class _Choice(Struct):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class _Entry(Struct):
    """Its body is checked only once it is chosen, so that a fault in another context stops nothing."""

    name: str = ""
    cluster: dict[str, Any] = {}
    user: dict[str, Any] = {}
    context: dict[str, Any] = {}


class _File(Struct, rename="kebab"):
    current_context: str = ""
    clusters: tuple[_Entry, ...] = ()
    users: tuple[_Entry, ...] = ()
    contexts: tuple[_Entry, ...] = ()


class Context(NamedTuple):
    """Where to go, and as whom. `source` is for messages. A pod's service account has no names."""

    source: str
    server: Server
    user: User
    namespace: str
    name: str | None = None
    cluster: str | None = None
    user_name: str = ""
    user_file: Path = Path()


class Kubeconfig:
    """The named file, else those in KUBECONFIG, else ~/.kube/config. The first file to give a name or a value wins."""

    def __init__(self, named: str | None) -> None:
        paths = _paths(named)
        self._source = os.pathsep.join(map(str, paths))
        self._files = {path: _checked(read_document(path), _File, str(path)) for path in paths if path.exists()}
        if named and not self._files:
            raise LedgerError(f"there is no kubeconfig at {named}")

    def context_names(self) -> list[str]:
        return sorted({entry.name for file in self._files.values() for entry in file.contexts})

    def choose(self, name: str | None) -> Context:
        """The named context, else the current one, else the service account of the pod that this runs in."""
        name = name or next((file.current_context for file in self._files.values() if file.current_context), None)
        if not name and _is_in_pod():
            return _service_account()
        if not self._files:
            raise LedgerError(f"there is no kubeconfig at {self._source}: name one with --kubeconfig")
        if not name:
            raise LedgerError(f"{self._source} sets no current-context: name a context with --context")
        choice, _ = self._find("context", name, _Choice)
        server, server_file = self._find("cluster", choice.cluster, Server)
        user, user_file = User(), Path()
        if self._entry("user", choice.user):  # kubectl goes on without one, as it does behind `kubectl proxy`.
            user, user_file = self._find("user", choice.user, User)
        _anchor(server_file, server, "certificate_authority")
        _anchor(user_file, user, "token_file", "client_certificate", "client_key")
        if user.plugin and os.path.dirname(user.plugin.command):  # A bare name is looked for on the PATH.
            _anchor(user_file, user.plugin, "command")
        namespace = choice.namespace or (_pod_namespace() if _is_in_pod() else "default")
        return Context(self._source, server, user, namespace, name, choice.cluster, choice.user, user_file)

    def _entry(self, kind: str, name: str) -> tuple[_Entry, Path] | None:
        for path, file in self._files.items():
            found = [entry for entry in getattr(file, f"{kind}s") if entry.name == name]
            if len(found) > 1:
                raise LedgerError(f"{path} is not a valid kubeconfig: it has {kind} {excerpt(name)} twice")
            if found:
                return found[0], path
        return None

    def _find(self, kind: str, name: str, shape: type[_T]) -> tuple[_T, Path]:
        if not (found := self._entry(kind, name)):
            raise LedgerError(f"there is no {kind} {excerpt(name)} in {self._source}")
        entry, path = found
        return _checked(getattr(entry, kind), shape, f"{path}, in {kind} {excerpt(name)},"), path.absolute()


def _paths(named: str | None) -> list[Path]:
    listed = [path for path in (named or os.environ.get("KUBECONFIG", "")).split(os.pathsep) if path]
    kubectls = [Path(path) for path in ([named] if named else listed)]
    if any(path.exists() for path in kubectls):
        return kubectls
    # Where kubectl would find no file, a tilde and a list in the flag work too, as they did in 1.0.0.
    return [Path(os.path.expanduser(path)) for path in listed or ["~/.kube/config"]]


class _Loader(yaml.SafeLoader):
    """A name such as 2026-01-31 stays text."""


_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda loader, node: node.value)


def read_document(path: Path) -> Any:
    text = read_file(str(path), "kubeconfig")
    try:
        with suppress(ValueError):  # JSON may have tabs where YAML may not.
            return json.loads(text)
        return next(yaml.load_all(text, _Loader), None) or {}
    except (yaml.YAMLError, ValueError, RecursionError) as error:  # The parser's own message could quote a token.
        mark = getattr(error, "problem_mark", None)
        place = f" at line {mark.line + 1}" if mark else ""
        raise LedgerError(f"{path} is not a valid kubeconfig: it is neither YAML nor JSON{place}") from None


def read_file(path: str, what: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except (OSError, ValueError) as error:
        raise LedgerError(f"cannot read the {what} {path}: {getattr(error, 'strerror', error)}") from None


def data_or_file(data: str, path: str, key: str) -> bytes:
    """A certificate or a key, which a kubeconfig may hold or point to."""
    if not data:
        return read_file(path, key) if path else b""
    try:
        return base64.b64decode("".join(data.split()), validate=True)
    except ValueError:
        raise LedgerError(f"the kubeconfig's {key}-data is not base64") from None


def _checked(value: Any, shape: type[_T], where: str) -> _T:
    try:
        return msgspec.convert(_without_nulls(value), shape)
    except (msgspec.ValidationError, RecursionError) as error:  # It names types and keys, but no value.
        raise LedgerError(f"{where} is not a valid kubeconfig: {error}") from None


def _without_nulls(value: Any) -> Any:
    """kubectl writes `env: null` and the like."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value


def _anchor(file: Path, entry: Struct, *names: str) -> None:
    """A relative path starts from the folder of the file that gives it."""
    for name in names:
        if path := getattr(entry, name):
            setattr(entry, name, os.path.normpath(file.parent / path))


def _is_in_pod() -> bool:
    has_address = all(os.environ.get(f"KUBERNETES_SERVICE_{part}") for part in ("HOST", "PORT"))
    return has_address and (SERVICE_ACCOUNT / "token").is_file()


def _pod_namespace() -> str:
    file = SERVICE_ACCOUNT / "namespace"
    return os.environ.get("POD_NAMESPACE") or (file.read_text().strip() if file.is_file() else "") or "default"


def _service_account() -> Context:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ["KUBERNETES_SERVICE_PORT"]
    server = Server(f"https://{f'[{host}]' if ':' in host else host}:{port}", str(SERVICE_ACCOUNT / "ca.crt"))
    user = User(token_file=str(SERVICE_ACCOUNT / "token"))
    return Context("the pod's service account", server, user, _pod_namespace())
