"""The Java libraries of a warehouse, fetched by their coordinates for the Spark at hand."""

import os
import subprocess

import pyspark

from tests.support import ROOT

JARS = ROOT / ".jars"
FOR_CLUSTER = [
    "junit:junit:4.13.2",
    *(f"org.bouncycastle:bc{n}-jdk18on:1.78.1" for n in ("prov", "pkix", "util")),
]
COORDINATES = {  # Iceberg and Delta are built for each Spark, and lag behind the newest
    "3.5": {
        "iceberg": ["org.apache.iceberg:iceberg-spark-runtime-3.5_2.12:1.10.1"],
        "delta": ["io.delta:delta-spark_2.12:3.3.2", "io.delta:delta-storage:3.3.2"],
        "s3": ["org.apache.hadoop:hadoop-aws:3.3.4", "com.amazonaws:aws-java-sdk-bundle:1.12.262"],
        "cluster": ["org.apache.hadoop:hadoop-client-minicluster:3.3.4", *FOR_CLUSTER],
    },
    "4.1": {
        "iceberg": ["org.apache.iceberg:iceberg-spark-runtime-4.1_2.13:1.12.0"],
        "delta": [
            "io.delta:delta-spark_4.1_2.13:4.4.1",
            "io.delta:delta-storage:4.4.1",
            "io.delta:delta-kernel-api:4.4.1",
        ],
        "s3": [
            "org.apache.hadoop:hadoop-aws:3.4.2",
            "software.amazon.awssdk:bundle:2.29.52",
            "software.amazon.s3.analyticsaccelerator:analyticsaccelerator-s3:1.2.1",
        ],
        "cluster": [
            "org.apache.hadoop:hadoop-client-minicluster:3.4.2",
            *FOR_CLUSTER,
            "javax.xml.bind:jaxb-api:2.3.1",
            "javax.activation:activation:1.1.1",
        ],
    },
}.get(pyspark.__version__[:3], {})


def fetched(coordinates):
    _, name, version = coordinates.split(":")
    if not (jar := JARS / f"{name}-{version}.jar").exists():
        copy = ["dependency:copy", f"-Dartifact={coordinates}", f"-DoutputDirectory={JARS}"]
        subprocess.run(["mvn", "--quiet", "--batch-mode", *copy], check=True)
    return str(jar)


def class_path(*libraries):
    return os.pathsep.join(fetched(own) for name in libraries for own in COORDINATES[name])


def lake_settings(folder):
    """Delta in the session's catalog, and an Iceberg catalog named `lake`."""
    return {
        "spark.driver.extraClassPath": class_path("iceberg", "delta", "s3"),
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension,"
        "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.databricks.delta.snapshotPartitions": "1",  # 50 tasks are for a large cluster
        "spark.sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog",
        "spark.sql.catalog.lake.type": "hadoop",
        "spark.sql.catalog.lake.warehouse": f"{folder}/iceberg",
    }
