"""The chart's output. Run as a program, this writes the manifests in deploy/ that come from the chart."""

import re
import subprocess

from tests.support import ROOT
from tests.support.control_plane import helm

DEPLOY = ROOT / "deploy"
CHART = DEPLOY / "chart"
HEADER = "# Written by scripts/render-deploy from deploy/chart/templates/{}.\n"
# Kustomize turns the webhook on with a patch, so its configuration is rendered apart from the base.
BASE = "database.secret=quota-ledger-database,serve.enabled=true,"
BASE += "serve.tlsSecret=quota-ledger-tls,serve.tokensSecret=quota-ledger-tokens"
FOLDERS = {
    BASE: {"rbac.yaml": "base/rbac.yaml", "watch.yaml": "base/watch.yaml", "serve.yaml": "base/serve.yaml"},
    f"{BASE},watch.readSecrets=true,webhook.enabled=true,webhook.caBundle=-----BEGIN CERTIFICATE-----": {
        "read-secrets.yaml": "read-secrets/rbac.yaml",
        "webhook.yaml": "webhook/configuration.yaml",
    },
}


def template(*flags, release="quota-ledger", namespace="quota-ledger"):
    command = [helm(), "template", release, CHART, f"--namespace={namespace}", *flags]
    return subprocess.run(command, capture_output=True, text=True)


def rendered(*flags, **names):
    done = template(*flags, **names)
    assert done.returncode == 0, done.stderr
    return done.stdout


def manifests():
    """The text of each file in deploy/ that comes from the chart."""
    for values, files in FOLDERS.items():
        _, *parts = re.split(r"^---\n# Source: quota-ledger/templates/(.*)\n", rendered("--set", values), flags=re.M)
        for source, target in files.items():
            documents = [text for name, text in zip(parts[::2], parts[1::2], strict=True) if name == source]
            text = re.sub(r"\n\s*\n", "\n", "---\n".join(documents))
            text = re.sub(
                r"caBundle: .*", "# Add caBundle: the base64 of the certificate that signed the server's.", text
            )
            yield DEPLOY / target, HEADER.format(source) + text


if __name__ == "__main__":
    for path, text in manifests():
        path.write_text(text)
