"""Showing that nothing was altered."""

from collections.abc import Generator
from typing import TYPE_CHECKING

from ledger.library.arguments import File, checked, path_of
from ledger.library.connected import Connected

if TYPE_CHECKING:
    from ledger.proof.checkpoints import Checkpoint
    from ledger.proof.verification import Verification


class Proving(Connected):
    @checked
    def verify(
        self,
        *,
        cluster: str | None = None,
        projections: bool = False,
        checkpoint: File | None = None,
        key: File | None = None,
    ) -> "Verification":
        """`key` is the file of the public key that must have signed the checkpoint."""
        from ledger.proof.verification import verify

        return verify(
            self._database(),
            cluster,
            checkpoint=path_of(checkpoint),
            key=path_of(key),
            projections=projections,
            rules=self._rules,
            progress=self._counting("Verifying"),
        )

    @checked
    def checkpoint(self, *, cluster: str | None = None, key: File | None = None) -> "Checkpoint":
        """Each chain's head, once it has been verified. `key` is the file of a private key to sign with."""
        from ledger.proof.verification import make_checkpoint

        return make_checkpoint(self._database(), cluster, key=path_of(key), progress=self._counting("Verifying"))

    @checked
    def export(self, *, cluster: str | None = None) -> Generator[bytes, None, None]:
        """The entries as lines of JSON, verified on the way. `import_files` restores them."""
        from ledger.proof.exports import export

        return export(self._database(), cluster, self._counting("Exporting"))
