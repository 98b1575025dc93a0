"""Who may post for which cluster."""

import hmac
import re
from hashlib import sha256
from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.requests import Request

from ledger.errors import LedgerError
from ledger.library.backend import SANDBOX

CERTIFIED_NAME = "certified_name"
_LINE = re.compile(r"(?P<cluster>\S.*?)\s+(?P<token>[!-~]+)")


class Access:
    """With no tokens and no client certificates, `is_open` lets anyone in. That is for loopback alone."""

    def __init__(self, tokens: list[tuple[str, str]], *, is_open: bool) -> None:
        self._digests = [(cluster, sha256(token.encode()).digest()) for cluster, token in tokens]
        self._is_open = is_open

    def check(self, request: Request, cluster: str) -> None:
        if self._is_open:
            if "origin" in request.headers:  # Any page that a browser on this machine shows could send it.
                raise HTTPException(403, "a web page may not post here")
            return
        offered = sha256(token.encode()).digest() if (token := bearer_token(request)) else b""
        granted = {name for name, digest in self._digests if hmac.compare_digest(digest, offered)}
        granted |= {name} if (name := request.scope["state"].get(CERTIFIED_NAME)) else set()
        if not granted:
            problem = "the bearer token is not known" if offered else "give a bearer token or a client certificate"
            raise HTTPException(401, problem, {"WWW-Authenticate": "Bearer"})
        if cluster not in granted:
            raise HTTPException(403, "this token or certificate is for another cluster")


def bearer_token(request: Request) -> str:
    """Or "" if it has none."""
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def read_tokens(path: str) -> list[tuple[str, str]]:
    """Each line is a cluster's name, white space and a token. No error quotes a line."""
    try:
        lines = Path(path).read_text(encoding="utf-8-sig").splitlines()
    except OSError as error:
        raise LedgerError(f"cannot read the tokens in {path}: {error.strerror}") from None
    except UnicodeError:
        raise LedgerError(f"cannot read the tokens in {path}: it is not UTF-8") from None
    owners: dict[str, str] = {}
    for number, line in enumerate(map(str.strip, lines), 1):
        if not line or line.startswith("#"):
            continue
        if not (match := _LINE.fullmatch(line)):
            raise LedgerError(f"{path}:{number}: write a cluster's name, a space, and its token in ASCII")
        if match["cluster"] == SANDBOX:
            raise LedgerError(f"{path}:{number}: the cluster sandbox is only for `ledger apply` and `ledger delete`")
        if owners.setdefault(match["token"], match["cluster"]) != match["cluster"]:
            raise LedgerError(f"{path}:{number}: another cluster has the same token")
    if not owners:
        raise LedgerError(f"{path} holds no tokens: write a cluster's name, a space and its token on each line")
    return [(cluster, token) for token, cluster in owners.items()]
