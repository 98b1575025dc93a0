"""A refusal as a Kubernetes Status, whose message the API server copies into its own log."""

from collections.abc import Mapping
from http import HTTPStatus

from starlette.responses import JSONResponse, Response


def failure(code: int, message: str, headers: Mapping[str, str] | None) -> Response:
    reason = HTTPStatus(code).phrase.replace(" ", "")
    status = {"kind": "Status", "apiVersion": "v1", "status": "Failure", "reason": reason, "code": code}
    return JSONResponse(status | {"message": message}, code, headers)
