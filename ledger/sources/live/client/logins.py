"""Who a request comes from: a user's credentials, kept for as long as they last, and whom they act as."""

import base64
import math
import re
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import quote

from ledger.errors import LedgerError
from ledger.sources.live.client.kubeconfig import Context, User, data_or_file, read_file
from ledger.sources.live.client.plugins import run_plugin

# A watch has twenty threads. Without this pause, each would run a failing plugin in turn.
_PAUSE_SECONDS = 2
_REREAD_SECONDS = 60
_LONGEST_HEAD_START = 30


class Login(NamedTuple):
    """`certificate` is PEM, with its key. `expires` is in seconds since 1970."""

    authorization: str = ""
    certificate: bytes = b""
    expires: float = math.inf


class Logins:
    """The current login, for any thread. `reload` gives the context anew, after the server has refused a login."""

    def __init__(self, context: Context, reload: Callable[[], Context]) -> None:
        self._context, self._reload = context, reload
        self._renewing = threading.Lock()
        self._login, self._refused = Login(expires=0), Login()
        self._renew_at = self._pause_until = 0.0
        self._failure: str | None = None

    def current(self) -> Login:
        """It is renewed a little early and in the background, so that a slow plugin keeps no watch waiting."""
        if not self._is_good():
            with self._renewing:
                if not self._is_good() and not self._is_pausing():
                    self._renew()
                if self._failure and not self._is_good():
                    raise LedgerError(self._failure)
        elif time.time() >= self._renew_at and not self._is_pausing() and self._renewing.acquire(blocking=False):
            threading.Thread(target=self._renew_and_release, name="renew the login", daemon=True).start()
        return self._login

    def refuse(self, login: Login) -> None:
        if login is self._login:
            self._refused = login

    def _is_good(self) -> bool:
        return self._login is not self._refused and time.time() < self._login.expires

    def _is_pausing(self) -> bool:
        return time.monotonic() < self._pause_until

    def _renew_and_release(self) -> None:
        try:
            self._renew()
        finally:
            self._renewing.release()

    def _renew(self) -> None:
        try:
            if self._login is self._refused:
                with suppress(LedgerError):  # The file may have gone, while its plugin still works.
                    self._context = self._reload()
            login, now = _log_in(self._context), time.time()
            if login.expires <= now:  # One of the clocks is wrong, so the server will have to say.
                login = login._replace(expires=now + _REREAD_SECONDS)
            self._renew_at = login.expires - min((login.expires - now) / 4, _LONGEST_HEAD_START)
            self._login, self._failure = login, None
        except (LedgerError, OSError) as error:
            self._failure = str(error)
        self._pause_until = time.monotonic() + _PAUSE_SECONDS


def _log_in(context: Context) -> Login:
    """As in kubectl, a plugin is run only for a user who has no other credentials."""
    user, pair = context.user, b""
    if certificate := data_or_file(user.client_certificate_data, user.client_certificate, "client-certificate"):
        pair = certificate + b"\n" + data_or_file(user.client_key_data, user.client_key, "client-key")
    if user.token_file:
        try:
            token = read_file(user.token_file, "token file").decode(errors="replace")
            return Login(_bearer(token), pair, time.time() + _REREAD_SECONDS)
        except LedgerError:
            if not user.token:
                raise
    if user.token:
        return Login(_bearer(user.token), pair)
    if user.username:
        return Login("Basic " + base64.b64encode(f"{user.username}:{user.password}".encode()).decode(), pair)
    if user.auth_provider:
        from ledger.sources.live.client.providers import provided_token  # It loads over 500 modules.

        return Login(_bearer(provided_token(context)), pair, time.time() + _REREAD_SECONDS)
    if user.plugin and not pair:
        issued = run_plugin(user.plugin, context.server)
        pair = "\n".join(filter(None, (issued.client_certificate_data, issued.client_key_data))).encode()
        expires = issued.expiration_timestamp.timestamp() if issued.expiration_timestamp else math.inf
        return Login(_bearer(issued.token) if issued.token else "", pair, expires)
    return Login("", pair)


def _bearer(token: str) -> str:
    if not re.fullmatch(r"[ -~]+", token.strip()):
        raise LedgerError("the token is empty, or has a line break or another character that no token may have")
    return f"Bearer {token.strip()}"


def impersonation_headers(user: User) -> list[tuple[str, str]]:
    headers = [("Impersonate-Uid", user.as_uid)] * bool(user.as_uid)
    headers += [("Impersonate-Group", group) for group in user.as_groups]
    for key, values in user.as_user_extra.items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    if headers and not user.as_user:
        raise LedgerError("to act as a group or a uid, also name a user with --as")
    headers += [("Impersonate-User", user.as_user)] * bool(user.as_user)
    if not all(value.isprintable() for _, value in headers):
        raise LedgerError("a name to act as has a line break or another character that no name may have")
    # Python sends headers as Latin-1, and the server reads them as UTF-8.
    return [(name, value.encode().decode("latin-1")) for name, value in headers]
