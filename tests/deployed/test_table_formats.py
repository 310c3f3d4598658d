"""Iceberg and Delta tables give Spark's own answer, whatever has been done to them."""

import itertools

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import igspark
from tests.oracle import assert_sparks_own
from tests.support import setting, stored

pytestmark = pytest.mark.slow
ROWS = """
SELECT int(id) id, int(id % 7) a, 'b' || id % 3 b, float(id % 5 / 10) c, decimal(id % 4) d,
    date '2027-01-01' + int(id % 3) day, 'p/ %é' || id % 2 p, IF(id % 11 = 0, NULL, id % 5 % 2) y
FROM range({}, {}, 1, 1)
"""
MERGE_ON_READ = {f"write.{own}.mode": "merge-on-read" for own in ("delete", "update", "merge")}
VECTORS, MAPPING = {"delta.enableDeletionVectors": "true"}, "delta.columnMapping.mode"
numbers = itertools.count()


class Table:
    def __init__(self, spark, kind, properties=None, partitions=""):
        self.spark, self.kind = spark, kind
        self.name = f"{'lake.db.' * (kind == 'iceberg')}t{next(numbers)}"
        given = ", ".join(f"'{k}' = '{v}'" for k, v in ({"a": "b"} | (properties or {})).items())
        layout = f"PARTITIONED BY ({partitions})" * bool(partitions)
        self.sql(
            f"CREATE TABLE @ USING {kind} {layout} TBLPROPERTIES ({given}) AS {ROWS}".format(0, 600)
        )

    def sql(self, *statements):
        return [self.spark.sql(own.replace("@", self.name)) for own in statements][-1]

    def check(self, query="SELECT * FROM @", feed="parquet", **options):
        for rows in ("50000", "0"):  # on the driver, and in tasks
            with setting(self.spark, "spark.igspark.driverRows", rows):
                assert_sparks_own(self.sql(query), feed=feed, **options)

    @property
    def location(self):
        return dict(row[:2] for row in self.sql("DESCRIBE EXTENDED @").collect())["Location"]

    @property
    def first_version(self):
        if self.kind == "delta":
            return 0
        return self.sql("SELECT snapshot_id FROM @.snapshots ORDER BY committed_at").first()[0]


@pytest.mark.parametrize(
    ("kind", "properties", "partitions"),
    [
        ("iceberg", {}, "p"),
        ("iceberg", MERGE_ON_READ, "days(day), bucket(2, id)"),
        ("iceberg", MERGE_ON_READ | {"format-version": "3"}, ""),
        ("delta", {}, "p, day"),
        ("delta", VECTORS, "p"),
    ],
)
def test_deletes_updates_and_time_travel(spark, kind, properties, partitions):
    table = Table(spark, kind, properties, partitions)
    table.sql("DELETE FROM @ WHERE a = 3 AND b = 'b1'", "UPDATE @ SET b = 'new' WHERE id % 13 = 0")
    table.check()
    table.check("SELECT * FROM @ WHERE day = '2027-01-02' AND p LIKE '%1'")
    table.check(f"SELECT * FROM @ VERSION AS OF {table.first_version}", segment_by=["p"])


def test_equality_deletes(spark, tmp_path):
    """Flink writes these, and Spark only reads them."""
    table, iceberg = Table(spark, "iceberg"), spark._jvm.org.apache.iceberg
    handle = iceberg.spark.Spark3Util.loadIcebergTable(spark._jsparkSession, table.name)
    field_id, file = handle.schema().findField("a").fieldId(), tmp_path / "deletes.parquet"
    schema = pa.schema([pa.field("a", pa.int32(), metadata={"PARQUET:field_id": str(field_id)})])
    pq.write_table(pa.table({"a": [2, 5]}, schema), file)
    ids = spark.sparkContext._gateway.new_array(spark._jvm.int, 1)
    ids[0] = field_id
    deletes = iceberg.FileMetadata.deleteFileBuilder(handle.spec()).ofEqualityDeletes(ids)
    deletes.withPath(str(file)).withFileSizeInBytes(file.stat().st_size).withRecordCount(2)
    handle.newRowDelta().addDeletes(deletes.build()).commit()
    assert table.sql("REFRESH TABLE @", "SELECT * FROM @").count() == 429
    table.check()


@pytest.mark.parametrize(
    ("kind", "properties"),
    [("iceberg", {}), *(("delta", {MAPPING: own}) for own in ("name", "id"))],
)
def test_columns_that_are_swapped_or_dropped_and_added_again(spark, kind, properties):
    table = Table(spark, kind, properties, "p")
    table.sql(
        *(f"ALTER TABLE @ RENAME COLUMN {own}" for own in ("a TO t", "id TO a", "t TO id")),
        "ALTER TABLE @ RENAME COLUMN p TO `the place`",
        "ALTER TABLE @ DROP COLUMN b",
        "ALTER TABLE @ ADD COLUMN b STRING",
        "INSERT INTO @ SELECT a, id, c, d, day, `the place`, y, 'back' FROM @ WHERE id < 2",
    )
    table.check()
    table.check("SELECT * FROM @ WHERE id > 1")
    table.check(f"SELECT * FROM @ VERSION AS OF {table.first_version}")


def test_widened_columns(spark):
    table = Table(spark, "iceberg")
    widened = ("a TYPE BIGINT", "c TYPE DOUBLE", "d TYPE DECIMAL(20, 0)")
    table.sql(*(f"ALTER TABLE @ ALTER COLUMN {own}" for own in widened))
    table.sql(f"INSERT INTO @ {ROWS.format(600, 700)}")
    table.check()

    table = Table(spark, "delta", {"delta.enableTypeWidening": "true"})
    table.sql(
        "ALTER TABLE @ ADD COLUMN e SMALLINT",
        f"INSERT INTO @ SELECT *, a FROM ({ROWS.format(0, 90)})",
    )
    table.sql("ALTER TABLE @ ALTER COLUMN e TYPE INT", "UPDATE @ SET e = 70000 WHERE id = 599")
    table.check()


def test_a_default_is_not_null(spark):
    table, iceberg = Table(spark, "iceberg", {"format-version": "3"}), spark._jvm.org.apache.iceberg
    handle = iceberg.spark.Spark3Util.loadIcebergTable(spark._jsparkSession, table.name)
    kind, value = iceberg.types.Types.IntegerType.get(), iceberg.expressions.Expressions.lit(42)
    handle.updateSchema().addColumn("e", kind, value).commit()
    table.sql("REFRESH TABLE @", f"INSERT INTO @ SELECT *, a FROM ({ROWS.format(0, 90)})")
    assert [row.e for row in table.sql("TABLE @").collect()].count(42) == 600
    table.check(feed=None)


def test_files_that_iceberg_did_not_write(spark, tmp_path):
    table = Table(spark, "iceberg", partitions="a")
    spark.sql(ROWS.format(600, 700)).write.partitionBy("a").parquet(str(tmp_path / "old"))
    table.sql(f"CALL lake.system.add_files('@', '`parquet`.`{tmp_path}/old`')")
    table.sql("ALTER TABLE @ RENAME COLUMN b TO renamed")
    table.check(feed=None)
    Table(spark, "iceberg", {"write.format.default": "orc"}).check(feed="dataframe")


def test_a_join_and_a_union_of_both_formats(spark, tmp_path):
    iceberg, delta = Table(spark, "iceberg", MERGE_ON_READ), Table(spark, "delta", VECTORS)
    for table, gone in ((iceberg, 1), (delta, 2)):
        table.sql(f"DELETE FROM @ WHERE a = {gone}")
    others = f"SELECT id, a a2, b b2, c c2, d d2 FROM {delta.name}"
    iceberg.check(f"SELECT * FROM @ LEFT JOIN ({others}) USING (id)")
    iceberg.check(f"SELECT * FROM @ UNION ALL SELECT * FROM {delta.name}")


@pytest.mark.parametrize("kind", ["iceberg", "delta"])
def test_a_cache_a_sample_and_an_empty_table_are_sparks(spark, kind):
    table = Table(spark, kind)
    assert_sparks_own(spark.table(table.name).sample(0.5, seed=1))
    cached = spark.table(table.name).cache()
    assert_sparks_own(cached, feed="dataframe")
    cached.unpersist()
    table.sql("DELETE FROM @")
    with pytest.raises(igspark.IgsparkError, match="rows"):
        igspark.score(spark.table(table.name), "y")


@pytest.mark.parametrize("kind", ["iceberg", "delta"])
def test_a_tables_folder_is_read_as_the_table(spark, cli, kind):
    table = Table(spark, kind)
    table.sql("DELETE FROM @ WHERE id >= 110")
    done = cli("score", table.location, "--label", "y")
    assert done.status == 0 and "100 rows" in done.out
    files = table.location + "/data" * (kind == "iceberg")
    with pytest.raises(igspark.IgsparkError, match=f"{kind.title()} table.*deleted rows"):
        igspark.score(spark.read.parquet(files), "y")


def test_plain_parquet_beside_delta_takes_the_direct_feed(spark, tmp_path):
    """Delta turns on matching by field ID for the whole session."""
    Table(spark, "delta", {MAPPING: "id"}).check()
    assert_sparks_own(stored(spark, tmp_path / "t", {"x": [1, 2], "y": [0, 1]}), feed="parquet")
