"""Build the image from Debian's packages, install it on a real kubelet, and check what it does there."""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

from tests.install import images, node, trials
from tests.install.lab import Lab, say
from tests.support import ROOT
from tests.support.control_plane import helm, s3_server

TRIALS = {
    "sqlite": trials.on_sqlite,
    "postgresql": trials.on_postgresql,
    "upgrade": trials.upgrading_the_chart,
    "kustomize": trials.upgrading_the_base,
}
PROGRAMS = ["buildah", "curl", "debootstrap", "git", "ip", "mke2fs", "openssl", "psql", "qemu-system-x86_64", "socat"]


def arguments():
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "quota-ledger-install"
    parser = argparse.ArgumentParser(prog="scripts/try-install", description=__doc__)
    parser.add_argument("trials", nargs="*", metavar="TRIAL", help=f"any of {', '.join(TRIALS)}; all unless given")
    parser.add_argument("--folder", type=Path, default=cache, help="for about 5 GB of files (%(default)s)")
    parser.add_argument("--mirror", metavar="URL", help="of Debian; the one that apt uses unless given")
    parser.add_argument("--helm", type=os.path.abspath, metavar="PATH", help="another Helm than conda-forge's newest")
    parser.add_argument("--no-build", action="store_true", help="use the images of the last run")
    parser.add_argument("--no-ipv6", action="store_true", help="boot the node with no IPv6 in its kernel")
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    asked = parser.parse_args()
    asked.folder = asked.folder.resolve()
    if unknown := set(asked.trials) - set(TRIALS):
        parser.error(f"there is no trial {unknown.pop()}")
    if missing := [program for program in PROGRAMS if not shutil.which(program)]:
        parser.error(f"{missing[0]} is not installed: the top of scripts/try-install lists the packages")
    if os.geteuid():
        parser.error("it needs root, for debootstrap and a network namespace")
    if asked.no_build and not (asked.folder / "disk.img").exists():
        parser.error(f"--no-build needs an earlier run in {asked.folder}")
    return asked


def build(folder, mirror):
    folder.mkdir(parents=True, exist_ok=True)
    builder = images.Builder(folder)
    say("Making a base image from Debian's packages")
    builder.make_base(mirror)
    say("Building this checkout's image, and that of version 1.0.0")
    released = images.check_out_release(folder / "released")
    built = [builder.build(ROOT, images.VERSION), builder.build(released, "released")]
    say("Making the node's disk")
    node.make_disk(builder, built, mirror)
    builder.forget_images()


def try_out(asked):
    failed = []
    say("Starting the control plane and the node")
    with node.cluster(asked.folder, ipv6=not asked.no_ipv6) as plane, tempfile.TemporaryDirectory() as scratch:
        lab = Lab(plane, Path(scratch), asked.folder / "released", asked.helm or helm(), has_ipv6=not asked.no_ipv6)
        for name in asked.trials or TRIALS:
            say(f"Trial {name}")
            try:
                TRIALS[name](lab)
            except Exception:
                traceback.print_exc()
                lab.describe()
                failed.append(name)
            lab.clear()
    if failed:
        sys.exit(f"These trials failed: {', '.join(failed)}")
    say("Every trial passed")


def main():
    asked = arguments()
    if asked.isolated:
        # So that the servers are stopped on the way out.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        try_out(asked)
        return
    # Whatever needs the network comes first.
    helm(), s3_server()
    if not asked.no_build:
        try:
            build(asked.folder, asked.mirror or images.configured_mirror())
        except subprocess.CalledProcessError as error:
            sys.exit(f"{error}\n{error.stdout or ''}")
    os.execvp("unshare", ["unshare", "--net", sys.executable, "-m", "tests.install.run", "--isolated", *sys.argv[1:]])


if __name__ == "__main__":
    main()
