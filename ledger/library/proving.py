"""Showing that nothing was altered."""

import os
from collections.abc import Generator
from typing import TYPE_CHECKING

from ledger.archive.location import naming_the_extra
from ledger.library.arguments import File, checked, path_of
from ledger.library.connected import Connected

if TYPE_CHECKING:
    from ledger.proof.checkpoints import Checkpoint
    from ledger.proof.verification import Archive, Verification


class Proving(Connected):
    @checked
    def verify(
        self,
        *,
        cluster: str | None = None,
        projections: bool = False,
        checkpoint: File | None = None,
        key: File | None = None,
        incremental: bool = False,
        archive: File | None = None,
    ) -> "Verification":
        """`key` is the file of the public key that must have signed the checkpoint."""
        from ledger.proof.checkpoints import read_public_key
        from ledger.proof.verification import verify

        return verify(
            self._database(),
            cluster,
            checkpoint=path_of(checkpoint),
            key=None if key is None else read_public_key(os.fspath(key)),
            projections=projections,
            incremental=incremental,
            archive=None if archive is None else _inspection(os.fspath(archive)),
            rules=self._rules,
            progress=self._counting("Verifying"),
        )

    @checked
    def checkpoint(
        self,
        *,
        cluster: str | None = None,
        key: File | None = None,
        checkpoint: File | None = None,
        incremental: bool = False,
    ) -> "Checkpoint":
        """Each chain's head, once it has been verified. `key` is the file of a private key to sign with."""
        from ledger.proof.verification import make_checkpoint

        return make_checkpoint(
            self._database(),
            cluster,
            key=path_of(key),
            earlier=path_of(checkpoint),
            incremental=incremental,
            progress=self._counting("Verifying"),
        )

    @checked
    def export(self, *, cluster: str | None = None) -> Generator[bytes, None, None]:
        """The entries as lines of JSON, verified on the way. `import_files` restores them."""
        from ledger.proof.exports import export

        return export(self._database(), cluster, self._counting("Exporting"))


def _inspection(location: str) -> "Archive":
    with naming_the_extra(location):
        from ledger.archive.checking import Inspection
        from ledger.archive.folder import Folder

        return Inspection(Folder(location))
