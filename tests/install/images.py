"""Container images, built with buildah from Debian's packages. Nothing is pulled from a registry."""

import shutil
import ssl
import subprocess
import sys
import tomllib

from tests.support import ROOT

RELEASE = "bookworm"
BASE = "localhost/debian-python"
LEDGER = "quota-ledger"  # As the chart names it by default.
VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]


def output(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout.strip()


def debian(folder, packages, mirror):
    """A Debian system in a folder, which is kept for the next run."""
    if not folder.exists():
        unfinished = folder.with_suffix(".unfinished")
        shutil.rmtree(unfinished, ignore_errors=True)
        include = f"--include={','.join(packages)}"
        output("unshare", "--mount", "debootstrap", "--variant=minbase", include, RELEASE, unfinished, mirror)
        shutil.rmtree(unfinished / "var/cache/apt/archives")
        unfinished.rename(folder)
    return folder


def configured_mirror():
    """Where this machine's apt gets Debian."""
    found = output("apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian").split()
    if not found:
        sys.exit("apt knows no mirror of Debian: run `apt-get update`, or give --mirror")
    return found[0]


def check_out_release(folder):
    """The source of version 1.0.0, from git, with a Dockerfile that can be built on BASE."""
    added = output("git", "log", "--diff-filter=A", "--format=%H", "--", "tests/released/1.0.0", cwd=ROOT).split()
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    archive = subprocess.check_output(["git", "archive", added[-1]], cwd=ROOT)
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    dockerfile = folder / "deploy/Dockerfile"
    # The variable keeps bytecode valid when buildah rounds the times of files.
    text = dockerfile.read_text().replace("RUN python -m", "RUN export SOURCE_DATE_EPOCH=1000000000 && python3 -m")
    dockerfile.write_text(text.replace("python:3.13-slim", BASE))
    return folder


class Builder:
    """It keeps its images in a folder of its own, apart from the machine's."""

    def __init__(self, folder):
        self.folder = folder

    def buildah(self, *args):
        storage = [f"--root={self.folder}/storage", f"--runroot={self.folder}/run"]
        # In a mount namespace, so that its mounts end with it.
        return output("unshare", "--mount", "buildah", *storage, *args)

    def make_base(self, mirror):
        system = debian(self.folder / "base", ["python3", "python3-venv", "ca-certificates"], mirror)
        container = self.buildah("from", "scratch")
        self.buildah("add", container, system, "/")
        # It serves as the sandbox of each pod too.
        self.buildah("config", "--cmd=sleep infinity", "--env=PATH=/usr/sbin:/usr/bin", container)
        self.buildah("commit", "--quiet", "--rm", container, BASE)

    def build(self, source, tag):
        """The image of the checkout in `source`."""
        flags = ["--isolation=chroot", "--pull-never", f"--build-arg=BASE={BASE}", *self._pip_settings()]
        self.buildah("build", "--quiet", *flags, f"--file={source}/deploy/Dockerfile", f"--tag={LEDGER}:{tag}", source)
        return f"{LEDGER}:{tag}"

    def _pip_settings(self):
        """The build uses this machine's package index and certificate authorities, which stay out of the image."""
        asked = subprocess.run([sys.executable, "-m", "pip", "config", "list"], capture_output=True, text=True)
        settings = dict(line.rpartition("=")[::2] for line in asked.stdout.splitlines())
        index = next((settings[key] for key in (":env:.index-url", "global.index-url") if key in settings), "")
        lines = ["[global]", "cert = /run/pip.crt", *([f"index-url = {index[1:-1]}"] if index else [])]
        (self.folder / "pip.conf").write_text("\n".join(lines))
        authorities = ssl.get_default_verify_paths().cafile or "/etc/ssl/certs/ca-certificates.crt"
        return [f"--volume={self.folder}/pip.conf:/etc/pip.conf:ro", f"--volume={authorities}:/run/pip.crt:ro"]

    def forget_images(self):
        self.buildah("rmi", "--all", "--force")

    def save(self, image, path):
        path.unlink(missing_ok=True)
        self.buildah("push", "--quiet", image, f"docker-archive:{path}:{image}")
