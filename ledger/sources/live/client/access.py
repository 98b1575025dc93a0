"""What kubectl's flags say about how to reach a cluster."""

from typing import NamedTuple

from ledger.times import SECOND


class Access(NamedTuple):
    """Each part overrides the kubeconfig. `request_timeout` is in microseconds, and 0 is as good as none."""

    kubeconfig: str | None = None
    context: str | None = None
    as_user: str | None = None
    as_groups: tuple[str, ...] = ()
    as_uid: str | None = None
    request_timeout: int | None = None

    @property
    def flags(self) -> list[str]:
        """The words that take `kubectl` or `ledger` to the same cluster, as the same user."""
        seconds, micros = divmod(self.request_timeout or 0, SECOND)
        timeout = f"{seconds}.{micros:06}".rstrip("0").rstrip(".") + "s" if self.request_timeout else None
        given = [("--kubeconfig", self.kubeconfig), ("--context", self.context), ("--as", self.as_user)]
        given += [*(("--as-group", group) for group in self.as_groups), ("--as-uid", self.as_uid)]
        return [word for flag, value in (*given, ("--request-timeout", timeout)) if value for word in (flag, value)]
