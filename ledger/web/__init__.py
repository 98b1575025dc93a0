"""`ledger web`: read-only pages and a JSON API over the library."""
