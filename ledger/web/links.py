"""The pages' URLs."""

from dataclasses import dataclass, field
from urllib.parse import quote, urlencode

from ledger.times import format_time


@dataclass(frozen=True)
class Links:
    """Each keeps the `kept` parameters, so that the chosen moment and period go from page to page."""

    kept: dict[str, str | int | None] = field(default_factory=dict)

    def keeping(self, **changed: str | int | None) -> "Links":
        """A number is a time, and None drops a parameter."""
        return Links(self.kept | changed)

    @property
    def query(self) -> dict[str, str]:
        return {name: spelt(value) for name, value in self.kept.items() if value not in (None, "")}

    def home(self) -> str:
        return self._at("/")

    def to(self, namespace: str | None, subject: str = "") -> str:
        """`subject` is as `explain` takes it. Only a finding can do without a namespace."""
        kind, _, name = subject.partition("/")
        if kind == "namespace":
            steps = ["namespaces", name]
        else:
            steps = ["namespaces", namespace, kind, name] if namespace else ["findings", name]
        return self._at("".join(f"/{quote(step, safe=':')}" for step in steps if step))

    def _at(self, path: str) -> str:
        return f"{path}?{urlencode(self.query, safe=':')}".removesuffix("?")


def spelt(value: str | int | None) -> str:
    return format_time(value).replace(".000000Z", "Z") if isinstance(value, int) else value or ""
