"""These tests have a Spark session of their own, with a warehouse's libraries."""

import pytest

from tests.deployed.libraries import COORDINATES, lake_settings
from tests.deployed.servers import hadoop_cluster, s3_server

if not COORDINATES:
    raise pytest.UsageError("Iceberg is not built for this Spark. Run make test-deployed.")


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture(scope="session")
def hadoop(tmp_path_factory):
    with hadoop_cluster(tmp_path_factory.mktemp("hadoop"), with_yarn=True) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def more_settings(tmp_path_factory, s3):
    guest = {"access.key": "guest", "secret.key": "guest-secret"}
    return {
        **lake_settings(tmp_path_factory.mktemp("lake")),
        **s3.settings,
        **{f"spark.hadoop.fs.s3a.bucket.open.{key}": own for key, own in guest.items()},
        "spark.driver.memory": "2g",
    }
