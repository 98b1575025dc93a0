import duckdb

from tests.archive import fleet


def test_duckdb_finds_in_the_archive_what_the_reports_say(tmp_path):
    def run(sql):
        result = connection.sql(sql)
        return result and [tuple(row.values()) for row in result.to_arrow_table().to_pylist()]

    with duckdb.connect() as connection:
        fleet.assert_agrees("DuckDB", run, tmp_path, fleet.build(tmp_path))
