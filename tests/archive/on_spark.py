"""Run by scripts/spark, since Spark is too large for CI."""

from pyspark.sql import SparkSession

from tests.archive import fleet


def test_spark_finds_in_the_archive_what_the_reports_say(tmp_path):
    settings = {
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": "4",
        "spark.sql.warehouse.dir": str(tmp_path),
    }
    with SparkSession.builder.master("local-cluster[2, 1, 1024]").config(map=settings).getOrCreate() as spark:
        fleet.assert_agrees(
            "Spark", lambda sql: list(map(tuple, spark.sql(sql).collect())), tmp_path, fleet.build(tmp_path)
        )
        # The driver is one of them.
        assert spark.sparkContext._jsc.sc().getExecutorMemoryStatus().size() == 3
