"""Scores and jobs on S3 and HDFS."""

import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path
from uuid import uuid4

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pyspark
import pytest

import igspark
from igspark.warehouse.config import load
from igspark.warehouse.run import run as run_job
from tests.deployed.libraries import class_path
from tests.deployed.servers import upload
from tests.jobs import PLAIN
from tests.oracle import assert_sparks_own
from tests.support import ROOT, WEKAS, assert_same_scores, customers, running, setting, write_day

pytestmark = pytest.mark.slow
CATALOG = "org.apache.iceberg.spark.SparkCatalog"
UNCACHED = "fs.s3a.impl.disable.cache"
ROWS = (
    "int(id % 7) a",
    "'b' || id % 3 b",
    "id % 5 / 4 c",
    "id % 4 d",
    "'p/ %+é' || id % 2 p",
    "id % 3 % 2 y",
)


@pytest.fixture(params=["s3", "hdfs"])
def root(request, spark):
    if request.param == "s3":
        yield f"s3a://lake/{uuid4().hex}"
        return
    hadoop = request.getfixturevalue("hadoop")
    for key, value in hadoop.settings.items():
        spark._jsc.hadoopConfiguration().set(key.removeprefix("spark.hadoop."), value)
    yield f"{hadoop.url}/{uuid4().hex}"


def of_pyarrow(s3):
    return [own for own in s3.relay.requests if "aws-sdk-cpp" in own]


@pytest.mark.parametrize("kind", ["parquet", "orc", "delta", "iceberg"])
def test_tables_take_the_direct_feed(spark, root, in_tasks, kind):
    writer = spark.range(900).selectExpr(*ROWS).write.partitionBy("p").format(kind)
    if kind == "iceberg":
        catalog = f"spark.sql.catalog.{(name := 'c' + uuid4().hex)}"
        for key, value in {"": CATALOG, ".type": "hadoop", ".warehouse": root}.items():
            spark.conf.set(catalog + key, value)
        writer.saveAsTable(f"{name}.t")
    else:
        writer.save(f"{root}/t")
    df = igspark.read(spark, f"{root}/t")
    assert_sparks_own(df, feed=(feed := "orc" if kind == "orc" else "parquet"))
    assert_sparks_own(df.where("a > 1"), feed=feed)


@pytest.mark.parametrize("kind", ["parquet", "orc"])
def test_large_files_are_read_in_few_requests(spark, s3, root, tmp_path, in_tasks, kind):
    rng = np.random.default_rng(0)
    columns = {f"x{n}": rng.integers(0, 250, 300_000) for n in range(60)}
    pq.write_table(
        pa.table(columns | {"y": columns["x1"] % 2}), tmp_path / "t", row_group_size=150_000
    )
    local = spark.read.parquet(str(tmp_path / "t"))
    local.coalesce(1).write.option("parquet.block.size", 10 << 20).save(root, kind)
    s3.relay.requests.clear()
    scores = igspark.score(spark.read.load(root, kind), "y")
    assert scores.feed == kind and len(of_pyarrow(s3)) <= 16
    assert bool(of_pyarrow(s3)) == root.startswith("s3a")
    assert_same_scores(scores, igspark.score(local, "y"))


def test_a_bucket_is_read_as_whoever_hadoop_would_be(spark, s3, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "analyst")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "analyst-secret")
    pq.write_table(pa.table(customers(100)), "open/t.parquet", filesystem=s3.client)
    s3.relay.requests.clear()
    assert igspark.score(spark.read.parquet("s3a://open/t.parquet"), "churned").feed == "parquet"
    assert {re.search(r"Credential=(\w+)", own)[1] for own in of_pyarrow(s3)} == {"guest"}


def test_storage_settings_as_options_of_the_read(spark, s3):
    pq.write_table(pa.table(customers(100)), "other/t.parquet", filesystem=s3.client)
    with setting(spark, "fs.s3a.secret.key", "wrong"), setting(spark, UNCACHED, "true"):
        reader = spark.read.options(**s3.hadoop)
        assert igspark.score(reader.parquet("s3a://other/t.parquet"), "churned").feed == "parquet"

        # A setting that only Hadoop can follow. It is this one that changes no address.
        s3.relay.requests.clear()
        reader = reader.option("fs.s3a.requester.pays.enabled", "true")
        scores = igspark.score(reader.parquet("s3a://other/t.parquet"), "churned")
    assert "requester.pays" in scores.notices[0] and not of_pyarrow(s3)


def test_hdfs_with_no_web_interface_is_left_to_spark(spark, hadoop, s3):
    spark.range(90).selectExpr(*ROWS).write.parquet(path := f"{hadoop.url}/{uuid4().hex}")
    options = {"fs.hdfs.impl.disable.cache": "true"}
    options["dfs.namenode.http-address"] = s3.relay.endpoint.removeprefix("http://")
    scores = igspark.score(spark.read.options(**options).parquet(path), "y")
    assert scores.feed == "dataframe" and "WebHDFS" in scores.notices[0]


def test_executors_parse_text_there(spark, root):
    rows = spark.range(900).selectExpr(*ROWS)
    rows.coalesce(2).write.csv(root, header=True)
    with setting(spark, "spark.igspark.driverBytes", "0"):
        scores = igspark.score(igspark.read(spark, root), "y")
    assert scores.feed == "text"
    assert_same_scores(scores, igspark.score(rows, "y").to_pandas()[WEKAS])


def job_at(root):
    conf = PLAIN.replace('"warehouse/', f'"{root}/')
    return conf.replace('"reports/churn-{run_date}', f'"{root}/reports/churn')


def test_a_job_survives_reruns_and_runs_at_once(spark, s3, root, run, tmp_path):
    for day in (1, 2):
        write_day(tmp_path / "days", day)
    upload(spark, tmp_path / "days", f"{root}/customers")
    assert [run(day, job_at(root)).status for day in (1, 2)] == [0, 0]

    write_day(tmp_path / "days", 1, rows=4000)
    upload(spark, tmp_path / "days", f"{root}/customers")
    s3.relay.requests.clear()
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: run_job(spark, load("job.toml"), date(2027, 1, 2)), range(3)))
    assert "counted=1" in run(2, job_at(root)).err
    found = spark.read.parquet(f"{root}/churn_scores").groupBy("run_date", "rows").count()
    assert [row[1:] for row in sorted(found.collect())] == [(3000, 5), (7000, 5)]
    assert spark.read.text(f"{root}/reports").where("value LIKE '%</html>%'").count() == 1

    # Each replacement is one PUT, so no reader and no kill can find a file absent or half written.
    replaced = r"\S*(_current|churn--2027-01-02.parquet|churn.html) "
    methods = {own.split()[0] for own in s3.relay.requests if re.match(rf"\w+ {replaced}", own)}
    assert methods == ({"GET", "HEAD", "PUT"} if root.startswith("s3a") else set())
    assert not any("copy-source" in own.lower() for own in s3.relay.requests)


def test_a_driver_killed_as_it_replaces_results(spark, s3, run, tmp_path, monkeypatch):
    root = f"s3a://lake/{uuid4().hex}"
    for rows in (3000, 4000):
        write_day(tmp_path / "days", 1, rows=rows)
        upload(spark, tmp_path / "days", f"{root}/customers")
        assert rows == 4000 or run(1, job_at(root)).status == 0

    def kill(request):
        if re.match(r"PUT \S*churn--", request):
            os.killpg(driver.pid, signal.SIGKILL)
            raise ConnectionAbortedError

    monkeypatch.setattr(s3.relay, "before", kill)
    flags = [part for own in s3.settings.items() for part in ("--conf", "=".join(own))]
    submit = Path(pyspark.__file__).parent / "bin/spark-submit"
    command = [submit, "--driver-class-path", class_path("s3"), *flags, ROOT / "jobs/run.py"]
    with running([*command, "job.toml", "--run-date", "2027-01-01"], tmp_path / "log") as driver:
        assert driver.wait(300) == -signal.SIGKILL, (tmp_path / "log").read_text()

    def stored_rows():
        return [row.rows for row in spark.read.parquet(f"{root}/churn_scores").collect()]

    assert stored_rows() == [3000] * 5
    s3.relay.before = lambda _: None
    assert run(1, job_at(root)).status == 0 and stored_rows() == [4000] * 5


def test_a_report_that_names_a_folder_is_refused(spark, root, run, tmp_path):
    write_day(tmp_path / "days", 1)
    for folder in ("customers", "reports/churn.html"):
        upload(spark, tmp_path / "days", f"{root}/{folder}")
    done = run(1, job_at(root))
    assert done.status == 2 and "is a folder" in done.err


def test_commands_write_there(spark, root, cli, tmp_path):
    pa.table(customers(300)).to_pandas().to_csv(tmp_path / "t.csv", index=False)
    given = tmp_path / "t.csv", "--label", "churned"
    for top in (3, 2):
        assert cli("score", *given, "--top", top, "--output", f"{root}/scores.csv").status == 0
    assert spark.read.csv(f"{root}/scores.csv", header=True).count() == 2
    for name in ("picked", "picked.csv"):
        assert cli("select", *given, "-k", 2, "--write", f"{root}/{name}").status == 0
        assert igspark.read(spark, f"{root}/{name}").count() == 300


def test_one_file_is_read_by_its_name(spark, root, tmp_path):
    pq.write_table(pa.table(customers(300)), tmp_path / "t.parquet")
    upload(spark, tmp_path, root)
    assert igspark.read(spark, f"{root}/t.parquet").count() == 300


def test_an_input_is_safe_under_any_name_of_its_name_node(spark, hadoop, cli, tmp_path):
    pq.write_table(pa.table(customers(300)), tmp_path / "t.parquet")
    upload(spark, tmp_path, f"{hadoop.url}/named")
    port, web = hadoop.url.rpartition(":")[2], *hadoop.settings.values()
    given = "score", f"{hadoop.url}/named/t.parquet", "--label", "churned", "--report"
    for other in (f"hdfs://127.0.0.1:{port}", f"hdfs://LOCALHOST:{port}", f"webhdfs://{web}"):
        assert "overlaps the input" in cli(*given, f"{other}/named/t.parquet").err
    assert cli(*given, f"hdfs://127.0.0.1:{port}/named/t.html").status == 0


def test_refusals_of_the_storage_name_a_remedy(spark, hadoop, cli):
    given = "score", ROOT / "examples/loans.csv", "--label", "approved", "--output"
    for output, message in {
        "s3a://open/scores.json": "Check the credentials",
        f"{hadoop.url}/closed/scores.json": "access to /closed. Ask for that",
    }.items():
        done = cli(*given, output)
        assert (done.status, message in done.err) == (2, True), done.err
    with (
        pytest.raises(igspark.IgsparkError, match="Check the credentials"),
        setting(spark, "fs.s3a.secret.key", "wrong"),
        setting(spark, UNCACHED, "true"),
    ):
        igspark.read(spark, "s3a://other/t.parquet")
    with pytest.raises(igspark.IgsparkError, match="The bucket s3a://absent does not exist"):
        igspark.read(spark, "s3a://absent/t.parquet")
    with pytest.raises(igspark.IgsparkError, match="Write the path as s3a://"):
        igspark.read(spark, "s3://lake/t.parquet")


def test_a_job_with_secrets_is_told_the_remedy_too(run, monkeypatch):
    monkeypatch.setenv("PASSWORD", "hunter2")
    conf = """name = "churn"
    [input]
    path = "s3a://absent/customers"
    [score]
    label = "churned"
    [output.jdbc]
    url = "jdbc:derby:memory:scores"
    driver = "org.apache.derby.jdbc.EmbeddedDriver"
    password_env = "PASSWORD"
    table = "scores"
    """
    done = run(1, conf)
    assert done.status == 2 and "The bucket s3a://absent does not exist" in done.err
