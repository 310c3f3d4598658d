"""The manual's spark-submit lines, as written, on YARN with no igspark on the executors."""

import getpass
import re
import shutil

import pytest

from tests.deployed.servers import upload
from tests.support import ROOT, gain_of, in_new_process, submit_from, write_day

pytestmark = pytest.mark.slow
MANUAL = (ROOT / "docs/deployment.md").read_text()
CLIENT, CLUSTER = re.findall(r"^spark-submit --master yarn(?:.*\\\n)*.*", MANUAL, re.M)
MAKE_TABLE = """
from pyspark.sql import SparkSession
spark = SparkSession.builder.master("local").enableHiveSupport().getOrCreate()
spark.sql("CREATE DATABASE sales")
spark.read.parquet("warehouse/customers").write.saveAsTable("sales.customers")
"""


@pytest.fixture(scope="module")
def shell(spark, hadoop, tmp_path_factory):
    home = tmp_path_factory.mktemp("yarn")
    environment = submit_from(home)
    java = spark._jvm.System.getProperty("java.home")
    settings = {
        "spark.yarn.jars": f"local:{home}/spark/jars/*",
        "spark.sql.warehouse.dir": f"{hadoop.url}/tables",
        "spark.ui.enabled": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.igspark.driverRows": "0",
        **{
            f"spark.{role}Env.{key}": value
            for role in ("executor", "yarn.appMaster")
            for key, value in {"JAVA_HOME": java, "SPARK_LOCAL_IP": "127.0.0.1"}.items()
        },
    }
    shutil.copytree(ROOT / "conf", home / "conf")
    (home / "spark/conf").mkdir()
    (home / "spark/conf/spark-defaults.conf").write_text("\n".join(map(" ".join, settings.items())))
    environment["HADOOP_CONF_DIR"] = str(hadoop.conf_dir)
    write_day(home / "days", 31)
    upload(spark, home / "days", f"{users_folder(hadoop)}/warehouse/customers")
    (home / "make_table.py").write_text(MAKE_TABLE)

    def run(line):
        line = f'PATH="$SPARK_HOME/bin:$PATH"; {line}'
        done = in_new_process("-c", line, program=["bash"], cwd=home, env=environment)
        assert done.status == 0, done.err[-3000:] + done.out[-2000:]
        return done

    return run


def users_folder(hadoop):
    return f"{hadoop.url}/user/{getpass.getuser()}"


def gain_of_plan(spark, hadoop):
    rows = spark.read.parquet(f"{users_folder(hadoop)}/warehouse/customers").toPandas()
    return pytest.approx(gain_of(rows["plan"], rows["churned"]), abs=1e-9)


def test_client_mode(spark, hadoop, shell):
    shell("spark-submit make_table.py")
    assert "Parquet feed" in shell(f"{CLIENT} --verbose").err
    text = spark.read.text(f"{users_folder(hadoop)}/scores.json", wholetext=True).first().value
    (found,) = re.findall(r'"feature": "plan".*?"info_gain": ([\d.e-]+)', text, re.S)
    assert float(found) == gain_of_plan(spark, hadoop)


def test_cluster_mode(spark, hadoop, shell):
    shell(CLUSTER)
    results = spark.read.parquet(f"{users_folder(hadoop)}/warehouse/churn_scores")
    rows = spark.read.parquet(f"{users_folder(hadoop)}/warehouse/customers").toPandas()
    for row in (found := results.where("feature = 'plan'").collect()):
        own = rows[rows["country"] == row.country]
        assert row.info_gain == pytest.approx(gain_of(own["plan"], own["churned"]), abs=1e-9)
    assert len(found) == 3
