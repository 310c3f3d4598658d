"""The scheduled job against real PostgreSQL and MariaDB servers, and a real Hive metastore."""

import getpass
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path

import pyarrow as pa
import pytest
from pyspark.sql import functions as F

from igspark import IgsparkError
from igspark.jvm.jdbc import transaction
from igspark.warehouse.config import load
from igspark.warehouse.run import run as run_job
from tests.support import (
    ROOT,
    customers,
    free_port,
    gain_of,
    in_new_process,
    running,
    wait_for,
    write_day,
)

pytestmark = pytest.mark.slow
PASSWORD = "s3cret-pass"
POSTGRES = (ROOT / "conf" / "postgres.toml").read_text()


@pytest.fixture(scope="module")
def server():
    """A server on loopback that holds two days of customers. Gives its URL, and a way to query."""
    programs = Path(
        shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    ).parent
    owner = {"user": "postgres"} if os.geteuid() == 0 else {}  # PostgreSQL won't run as root
    port = free_port()

    def sql(statement, rows=None):
        command = [
            "psql",
            "-h",
            "127.0.0.1",
            "-p",
            str(port),
            "-U",
            "analyst",
            "-At",
            "postgres",
            "-c",
            statement,
        ]
        return subprocess.run(
            command,
            input=rows,
            env=os.environ | {"PGPASSWORD": PASSWORD},
            check=True,
            capture_output=True,
            text=True,
        ).stdout.split()

    with tempfile.TemporaryDirectory() as home:
        if owner:
            shutil.chown(home, "postgres")
        Path(home, "password").write_text(PASSWORD)

        def call(program, *arguments):
            subprocess.run(
                [programs / program, "-D", "data", *arguments],
                cwd=home,
                check=True,
                stdout=subprocess.DEVNULL,
                **owner,
            )

        call("initdb", "-U", "analyst", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8")
        call(
            "pg_ctl",
            "-w",
            "-l",
            "log",
            "-o",
            f"-h 127.0.0.1 -p {port} -k {home} -c log_statement=all",
            "start",
        )
        try:
            sql(
                "CREATE TABLE customers (plan text, age float8, calls int, country text, noise "
                "float8, churned bool, dt date)"
            )
            for day in (1, 2):
                rows = pa.table(customers(1000, day)).to_pandas().assign(dt=f"2027-01-0{day}")
                sql("COPY customers FROM STDIN CSV", rows.to_csv(header=False, index=False))
            yield f"jdbc:postgresql://127.0.0.1:{port}/postgres", sql, Path(home, "log")
        finally:
            call("pg_ctl", "-m", "immediate", "stop")


@pytest.fixture
def run(cli, server, tmp_path, monkeypatch):
    monkeypatch.setenv("WAREHOUSE_URL", server[0])
    monkeypatch.setenv("WAREHOUSE_PASSWORD", PASSWORD)
    server[1]("DROP TABLE IF EXISTS churn_scores")

    def run_day(day, conf=POSTGRES):
        (tmp_path / "job.toml").write_text(conf)
        return cli("run", tmp_path / "job.toml", "--run-date", f"2027-01-0{day}")

    return run_day


def test_postgres_in_and_out(run, server):
    _, sql, log = server
    other = POSTGRES.replace('name = "churn"', 'name = "other"').replace(
        "[score]", '[score]\nsegment_by = "country"'
    )
    other = other.replace(
        'table = "customers"', 'query = "SELECT * FROM customers WHERE dt = :run_date"'
    )
    assert [run(*own).status for own in [(1,), (2,), (2, other), (2,)]] == [0] * 4
    assert sql(
        "SELECT job, run_date, count(*), count(gain_change), count(country) FROM churn_scores "
        "GROUP BY 1, 2 ORDER BY 1, 2"
    ) == [
        *("churn|2027-01-01|5|0|0", "churn|2027-01-02|5|5|0", "other|2027-01-02|12|0|12"),
    ]
    day = customers(1000, 1)
    (gain,) = sql(
        "SELECT info_gain FROM churn_scores WHERE run_date = '2027-01-01' AND feature = 'plan'"
    )
    assert float(gain) == pytest.approx(gain_of(day["plan"], day["churned"]), abs=1e-9)
    assert '"calls" >=' in log.read_text()  # the read was partitioned
    assert sql("SELECT count(*) FROM pg_tables WHERE tablename LIKE 'igspark%'") == ["0"]


def test_a_failed_write_leaves_the_earlier_rows(run, server):
    sql = server[1]
    run(1)
    before = sql("SELECT * FROM churn_scores")
    sql("ALTER TABLE churn_scores ADD CONSTRAINT broken CHECK (rank < 3) NOT VALID")
    assert run(1).status == 1 and sql("SELECT * FROM churn_scores") == before
    sql("ALTER TABLE churn_scores DROP CONSTRAINT broken")
    assert run(1).status == 0 and sorted(sql("SELECT * FROM churn_scores")) == sorted(before)


def test_runs_of_one_date_at_once_leave_one_set_of_rows(spark, run, server, tmp_path):
    (tmp_path / "job.toml").write_text(POSTGRES)
    job = load(str(tmp_path / "job.toml"))
    for _ in range(4):
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(lambda _: run_job(spark, job, date(2027, 1, 1)), range(3)))
        assert server[1]("SELECT count(*) FROM churn_scores") == ["5"]
    assert server[1]("SELECT count(*) FROM pg_tables WHERE tablename LIKE 'igspark%'") == ["0"]


def test_history_follows_the_database(run, server, tmp_path, monkeypatch):
    url, sql, _ = server
    conf = f'{POSTGRES}\n[history]\npath = "{tmp_path}/history"\n'.replace('"customers"', '"copy"')
    sql("CREATE TABLE copy AS SELECT * FROM customers")
    assert "counted=2" in run(2, conf).err and "counted=1" in run(2, conf).err
    sql("DELETE FROM copy WHERE dt = '2027-01-01' AND calls = 0")
    assert "days=2 counted=2" in run(2, conf).err
    sql("DELETE FROM copy WHERE dt = '2027-01-01'")
    assert "days=2 counted=1" in run(2, conf).err
    monkeypatch.setenv("WAREHOUSE_URL", url.replace("/postgres", "/postgres?currentSchema=public"))
    assert "days=1 counted=1" in run(2, conf).err


def test_a_literal_and_a_nul_stay_text(run, server, tmp_path):
    query = "SELECT *, 'at :run_date' AS s FROM customers WHERE dt = :run_date -- isn't :run_date"
    conf = POSTGRES.replace("[score]", '[score]\nsegment_by = "s"')
    assert run(1, conf.replace('table = "customers"', f'query = "{query}"')).status == 0
    write_day(tmp_path / "rows", 2, s=["a\0b"] * 3000)
    files = f'name = "churn"\n[input]\npath = "{tmp_path}/rows"\n{conf[conf.index("[score]") :]}'
    assert run(2, files).status == 0
    assert server[1]("SELECT DISTINCT s FROM churn_scores ORDER BY 1") == [
        r"a\x00b",
        "at",
        ":run_date",
    ]


def test_a_version_1_table_takes_the_new_columns(spark, run, server):
    old = spark.read.parquet(
        str(ROOT / "tests/released/version_1/results/churn--2027-01-01.parquet")
    )
    old = old.withColumns({name: F.to_json(name) for name in ("cuts", "flags", "alerts")})
    old.write.jdbc(server[0], "churn_scores", properties={"user": "analyst", "password": PASSWORD})
    assert run(2, POSTGRES + "\n[alerts]\non_alert = 'warn'").status == 0
    counted = "SELECT count(*), count(heldout_gain), count(country) FROM churn_scores"
    assert server[1](counted) == ["11|5|6"]


def test_refusals_name_no_secret(run, server, monkeypatch):
    server[1]("CREATE TABLE churn_scores (theirs int)")
    assert "did not write" in run(1).err
    for url, password in [
        (server[0], "wrong-guess"),
        ("jdbc:nothing://127.0.0.1/x?password=wrong-guess", PASSWORD),
    ]:
        monkeypatch.setenv("WAREHOUSE_URL", url)
        monkeypatch.setenv("WAREHOUSE_PASSWORD", password)
        done = run(1)
        assert (done.status, len(done.err.splitlines())) == (2, 1) and "wrong-guess" not in done.err


@pytest.fixture(scope="module")
def mariadb(tmp_path_factory):
    home, port = tmp_path_factory.mktemp("mariadb"), free_port()
    common = "--no-defaults", f"--datadir={home}/data", f"--user={getpass.getuser()}"
    subprocess.run(["mariadb-install-db", *common], check=True, capture_output=True)

    def sql(statement):
        client = "mariadb", "--no-defaults", f"--socket={home}/socket", "-N", "-e", statement
        return subprocess.run(client, check=True, capture_output=True, text=True).stdout.split()

    places = "--bind-address=127.0.0.1", f"--port={port}", f"--socket={home}/socket"
    program = shutil.which("mariadbd", path=f"{os.environ['PATH']}:/usr/sbin")
    with running([program, *common, *places], home / "log"):
        wait_for(lambda: "ready for connections" in (home / "log").read_text())
        rows = pa.table(customers(1000, 1)).to_pandas().astype({"churned": int})
        rows.assign(dt="2027-01-01").to_csv(home / "rows", header=False, index=False, na_rep=r"\N")
        sql(
            "CREATE DATABASE ml; CREATE TABLE ml.customers (plan text, age double, calls int, "
            "country text, noise double, churned bool, dt date); "
            f"LOAD DATA INFILE '{home}/rows' INTO TABLE ml.customers FIELDS TERMINATED BY ','; "
            f"GRANT ALL ON ml.* TO analyst@localhost IDENTIFIED BY '{PASSWORD}'"
        )
        yield f"jdbc:mariadb://127.0.0.1:{port}/ml", sql


def test_mariadb_in_and_out(spark, cli, mariadb, tmp_path, monkeypatch):
    url, sql = mariadb
    monkeypatch.setenv("WAREHOUSE_URL", url)
    monkeypatch.setenv("WAREHOUSE_PASSWORD", PASSWORD)

    def run(conf=POSTGRES):
        (tmp_path / "job.toml").write_text(conf)
        return cli("run", tmp_path / "job.toml", "--run-date", "2027-01-01")

    assert run().status == 0, run().err
    with ThreadPoolExecutor(3) as pool:
        job = load(tmp_path / "job.toml")
        list(pool.map(lambda _: run_job(spark, job, date(2027, 1, 1)), range(3)))
    assert run(POSTGRES.replace('name = "churn"', 'name = "CHURN"')).status == 0
    assert sql("SELECT COUNT(*) FROM ml.churn_scores") == ["10"]
    rows, query = customers(1000, 1), "SELECT info_gain FROM ml.churn_scores WHERE feature = 'plan'"
    expected = gain_of(rows["plan"], rows["churned"])
    assert list(map(float, sql(query))) == pytest.approx([expected] * 2, abs=1e-14)

    sql("ALTER TABLE ml.churn_scores MODIFY info_gain DECIMAL(9, 4)")
    sql("UPDATE ml.churn_scores SET `rows` = 7")
    done = run()
    assert done.status == 2 and "DOUBLE PRECISION" in done.err
    assert sql("SELECT DISTINCT `rows` FROM ml.churn_scores") == ["7"]
    assert sql("SHOW TABLES FROM ml") == ["churn_scores", "customers"]

    # By this name Spark has no dialect for it, and would read each column as its own name.
    options = {"url": url, "user": "analyst", "password": PASSWORD}
    with pytest.raises(IgsparkError, match="quotes names"), transaction(spark, options):
        pass


def test_hive_metastore(tmp_path):
    def in_hive(*statements):
        script = """
import sys
from pyspark.sql import SparkSession
builder = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false")
spark = builder.enableHiveSupport().getOrCreate()
print([[tuple(row) for row in spark.sql(statement).collect()] for statement in sys.argv[1:]][-1])
"""
        return in_new_process(
            "-c", script, *statements, cwd=tmp_path, program=[sys.executable]
        ).out.strip()

    for day in (1, 2):
        write_day(tmp_path / "rows", day, rows=500 * day)
    columns = "plan string, age double, calls bigint, churned boolean"
    in_hive(
        f"CREATE EXTERNAL TABLE customers ({columns}) PARTITIONED BY (dt date) STORED AS PARQUET "
        f"LOCATION '{tmp_path}/rows'",
        "MSCK REPAIR TABLE customers",
    )
    conf = (ROOT / "conf" / "catalog.toml").read_text()
    by_table = conf.replace("sql =", 'table = "customers"\ndate_column = "dt"\n# sql =').replace(
        "[score]", '[score]\nsegment_by = "plan"'
    )
    for day, text in [(1, conf), (2, conf), (2, by_table)]:
        (tmp_path / "job.toml").write_text(text)
        run = in_new_process("run", "job.toml", "--run-date", f"2027-01-0{day}", cwd=tmp_path)
        assert run.status == 0 and f"rows={500 * day}" in run.err and "feed=parquet" in run.err, (
            run.err
        )
    assert (
        in_hive(
            "SELECT day(run_date), count(*), count(plan) FROM churn_scores GROUP BY 1 ORDER BY 1"
        )
        == "[(1, 3, 0), (2, 6, 6)]"
    )

    (tmp_path / "job.toml").write_text(conf.replace("churn_scores", "customers"))
    assert (
        "did not write"
        in in_new_process("run", "job.toml", "--run-date", "2027-01-01", cwd=tmp_path).err
    )
