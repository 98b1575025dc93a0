"""History as Parquet files in a folder or a bucket. docs/archive.md describes the layout."""

MANIFESTS = "_manifests"
