"""The job from and to Iceberg and Delta tables."""

from concurrent.futures import ThreadPoolExecutor
from datetime import date
from uuid import uuid4

import pytest

from igspark.warehouse.config import load
from igspark.warehouse.run import run as run_job
from tests.jobs import INPUT, PLAIN, results
from tests.support import write_day

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("kind", ["iceberg", "delta"])]
PROPERTIES = {
    "iceberg": "'write.update.mode' = 'merge-on-read', 'write.delete.mode' = 'merge-on-read'",
    "delta": "'delta.enableDeletionVectors' = 'true'",
}


def new_name(kind):
    return f"{'lake.db.' * (kind == 'iceberg')}t{uuid4().hex}"


def to_table(name, kind):
    chosen = '\ntable_format = "delta"' * (kind == "delta")  # an Iceberg catalog needs no telling
    conf = PLAIN.replace('path = "warehouse/churn_scores"', f'table = "{name}"{chosen}')
    return conf.replace('name = "churn"', 'name = "churn-with-a-long-name"')


def commits(spark, name, kind):
    return spark.sql(
        f"DESCRIBE HISTORY {name}" if kind == "delta" else f"TABLE {name}.history"
    ).count()


def test_a_dates_rows_are_replaced_in_one_commit(spark, run, kind):
    conf = to_table(name := new_name(kind), kind)
    for day in (1, 2):
        write_day(INPUT, day)
        assert run(day, conf).status == 0
    other = conf.replace("long-name", "long-name-too").replace(
        "[score]", '[score]\nsegment_by = "country"'
    )
    assert run(2, other).status == 0

    before = commits(spark, name, kind)
    write_day(INPUT, 2, rows=3100)
    assert run(2, conf).status == 0 and commits(spark, name, kind) == before + 1
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: run_job(spark, load("job.toml"), date(2027, 1, 2)), range(3)))
    found = spark.table(name).groupBy("job", "run_date").count()
    assert [row["count"] for row in sorted(found.collect())] == [5, 5, 12]
    latest = spark.table(name).where("job LIKE '%name' AND run_date = '2027-01-02'").collect()
    assert {row.rows for row in latest} == {6100} and None not in {
        row.rank_change for row in latest
    }

    spark.sql(f"ALTER TABLE {name} SET TBLPROPERTIES ('igspark.results' = '99')")
    assert "Upgrade igspark" in run(2, conf).err


def test_an_alert_goes_on_from_the_table(spark, run, kind):
    conf = to_table(new_name(kind), kind)
    for day in (1, 2, 3):
        write_day(INPUT, day, **{"age": None} if day > 1 else {})
        done = run(day, conf)
    assert done.status == 3 and "since 2027-01-02" in done.err


def test_history_notices_changes_from_the_tables_metadata(spark, run, kind):
    for day in (1, 2, 3):
        write_day(INPUT, day)
    name, layout = new_name(kind), "PARTITIONED BY (days(dt))" * (kind == "iceberg")
    spark.read.parquet(str(INPUT.resolve())).repartitionByRange(3, "dt").createOrReplaceTempView(
        "raw"
    )
    spark.sql(
        f"CREATE TABLE {name} USING {kind} {layout} TBLPROPERTIES ({PROPERTIES[kind]}) AS TABLE raw"
    )
    conf = PLAIN.replace('path = "warehouse/customers"', f'table = "{name}"')
    assert "rows=9000 features=5 days=3 counted=3 feed=parquet" in run(3, conf).err
    assert "counted=1" in run(3, conf).err

    # As many rows as before, so that only the metadata can tell.
    spark.sql(
        f"UPDATE {name} SET country = 'it' WHERE dt = '2027-01-01' AND calls = 0 AND age > 60"
    )
    assert "rows=9000 features=5 days=3 counted=2" in run(3, conf).err
    spark.sql(f"DELETE FROM {name} WHERE dt = '2027-01-02' AND calls = 0 AND age > 60")
    assert (
        f"rows={(rows := spark.table(name).count())} features=5 days=3 counted=2"
        in run(3, conf).err
    )
    spark.sql(f"DELETE FROM {name} WHERE dt = '2027-01-01'")  # expired, and still in history
    assert f"rows={rows} features=5 days=3 counted=1" in run(3, conf).err

    query = f'sql = "SELECT * FROM {name} WHERE dt = :run_date"'
    assert run(3, conf.replace(f'table = "{name}"', query).replace("_counts", "_more")).status == 0


def test_history_notices_that_names_were_swapped(spark, run, kind):
    for day in (1, 2):
        write_day(INPUT, day)
    name, mapping = new_name(kind), "TBLPROPERTIES ('delta.columnMapping.mode' = 'name')"
    raw = f"SELECT * FROM parquet.`{INPUT.resolve()}`"
    spark.sql(f"CREATE TABLE {name} USING {kind} PARTITIONED BY (dt) {mapping} AS {raw}")
    conf = PLAIN.replace('path = "warehouse/customers"', f'table = "{name}"').replace("28", "2")
    run(2, conf)
    gain = results(2).loc["plan", "info_gain"]
    for change in ("plan TO t", "country TO plan", "t TO country"):
        spark.sql(f"ALTER TABLE {name} RENAME COLUMN {change}")
    assert "counted=2" in run(2, conf).err
    assert results(2).loc["country", "info_gain"] == pytest.approx(gain)
