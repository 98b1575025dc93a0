"""The token of an `auth-provider`, the forerunner of credential plugins. The `kubernetes` client renews it."""

from copy import deepcopy

import certifi
import yaml
from kubernetes.client import Configuration
from kubernetes.config.kube_config import KubeConfigLoader

from ledger.errors import LedgerError
from ledger.sources.live.client.kubeconfig import Context, read_document

_AUTHORITY = "idp-certificate-authority"


def provided_token(context: Context) -> str:
    """A refresh token may be good for one use, so it is read from the file each time, and its successor is saved."""
    document = read_document(context.user_file)
    try:
        (stored,) = (one["user"]["auth-provider"] for one in document["users"] if one["name"] == context.user_name)
        # Given no authority, the client would not check the issuer's certificate at all.
        provider = stored | {"config": {_AUTHORITY: certifi.where()} | stored.get("config", {})}
        before, settings = deepcopy(provider["config"]), Configuration()
        only_this_user = {
            "clusters": [{"name": "", "cluster": {"server": ""}}],
            "users": [{"name": "user", "user": {"auth-provider": provider}}],
            "contexts": [{"name": "context", "context": {"cluster": "", "user": "user"}}],
        }
        KubeConfigLoader(only_this_user, "context").load_and_set(settings)
        (header,) = settings.auth_settings().values()
    except Exception as error:  # The client checks little, and its messages could quote a token.
        raise LedgerError(
            f"the auth-provider of user {context.user_name} in {context.user_file} gave no token "
            f"({type(error).__name__}): log in again, or use a credential plugin"
        ) from None
    if renewed := {key: value for key, value in provider["config"].items() if before.get(key) != value}:
        stored.setdefault("config", {}).update(renewed)
        context.user_file.write_text(yaml.safe_dump(document))
    return str(header["value"]).removeprefix("Bearer ")
