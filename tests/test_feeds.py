"""Plans, files and folders at which a feed could read something other than Spark does."""

import shutil
from itertools import permutations

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.ml.functions import array_to_vector
from pyspark.sql import functions as F

import igspark
from tests.oracle import assert_sparks_own
from tests.support import (
    assert_same_scores,
    by_feature,
    customers,
    gain_of,
    jobs_of,
    needs_spark_4,
    setting,
    stored,
    through_jvm,
)


@pytest.mark.parametrize("values", [3, 20_000])
def test_strings_that_travel_packed(spark, in_tasks, values):
    texts = [
        f"CASE (id + {n}) % 7 WHEN 0 THEN NULL WHEN 1 THEN '' ELSE '值' || id % {values} END x{n}"
        for n in range(5)
    ]
    assert_sparks_own(spark.range(21_000, numPartitions=1).selectExpr(*texts, "id % 2 y"))


@pytest.fixture(scope="module")
def table(spark, tmp_path_factory):
    rng, path = np.random.default_rng(1), str(tmp_path_factory.mktemp("feeds") / "a b%20é")
    columns = {name: rng.integers(0, 4, 900) for name in ("a", "b", "c", "d", "p")}
    df = stored(
        spark,
        path + ".parquet",
        columns | {"s": rng.choice(["u", "v"], 900), "y": rng.integers(0, 2, 900)},
    )
    df.write.partitionBy("p").option("parquet.block.size", 512).parquet(path)
    return spark.read.parquet(path)


@pytest.mark.parametrize(
    ("change", "feed"),
    [
        (lambda df: df, "parquet"),
        (lambda df: df.select("y", "s", "p"), "parquet"),
        (lambda df: df.toDF("b", "a", *df.columns[2:]), "parquet"),
        (lambda df: df.withColumn("twin", F.col("a")), "parquet"),
        (lambda df: df.where("p > 1"), "parquet"),
        (lambda df: df.where("a > 1 OR p = 0"), "parquet"),
        (lambda df: df.where(F.rand(3) < 0.5), "parquet"),
        (lambda df: df.sample(True, 1.0, seed=2), "parquet"),
        (lambda df: df.withColumn("y", F.expr("IF(a = 0, NULL, a + y > 2)")), "parquet"),
        (lambda df: df.withColumn("a", F.col("a") % 2).where("a = 1"), "parquet"),
        (lambda df: df.select("A", "P", "y"), "parquet"),
        (lambda df: df.select("A", "P", "y").where("B > 0"), "parquet"),
        (lambda df: df.withColumn("z", F.expr("a + b")), "parquet"),
        (lambda df: df.orderBy(*df.columns).limit(100), "dataframe"),
        (lambda df: df.union(df.where("a = 1")), "parquet"),
        (lambda df: df.join(df.groupBy("a").count(), "a"), "parquet"),
        (lambda df: df.distinct(), "dataframe"),
    ],
)
@pytest.mark.slow
def test_plans(table, in_tasks, change, feed):
    assert_sparks_own(change(table), feed=feed)


def test_large_row_groups_are_divided_by_window_and_column(spark, tmp_path):
    rng, rows = np.random.default_rng(2), 2_300_000
    columns = {
        "a": rng.integers(0, 9, rows),
        "b": rng.integers(0, 3, rows),
        "n": np.arange(rows) // 500_000,
    }
    columns |= {
        "s": pa.array(["u", "v", None]).take(rng.integers(0, 3, rows)),
        "y": rng.integers(0, 2, rows),
    }
    df = stored(spark, tmp_path / "t", columns, row_group_size=rows)
    assert_sparks_own(df, feed="parquet")
    assert_sparks_own(df.where("n IN (0, 4) AND a > 2"), feed="parquet")


def test_wide_numeric_tables_are_counted_in_slices(spark, tmp_path, in_tasks):
    rng = np.random.default_rng(5)
    columns = {f"x{i}": rng.integers(0, 40, 600) / 4 for i in range(200)}
    df = stored(spark, tmp_path / "t", columns | {"y": rng.integers(0, 2, 600)}, row_group_size=90)
    scores = [igspark.score(own, "y", binning="quantile") for own in (df, through_jvm(df))]
    assert_same_scores(*scores)
    assert (
        igspark.count(df, "y").to_spark().where("feature IS NULL").groupBy().sum("rows").first()[0]
        == 600
    )


def test_a_sample_that_repeats_rows_as_often_as_it_skips_them(spark, tmp_path):
    df = stored(spark, tmp_path / "t", {"x": [1, 2, 3, 4], "y": [0, 1, 0, 1]})
    samples = (df.sample(True, 1.0, seed) for seed in range(99))
    assert_sparks_own(next(own for own in samples if own.count() == 4 > own.distinct().count()))


def write(folder, name, **columns):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), folder / name)


def test_only_the_files_that_spark_lists(spark, tmp_path):
    write(tmp_path, "a.parquet", x=[1, 2], y=[0, 1])
    for name in ("_b.parquet", ".c.parquet", "d.parquet._COPYING_", "sub/e.parquet"):
        write(tmp_path, name, x=[3, 3], y=[0, 0])
    (tmp_path / "zero.parquet").touch()
    df = spark.read.parquet(str(tmp_path))
    write(tmp_path, "later.parquet", x=[4], y=[0])
    assert_sparks_own(df, feed="parquet")


def test_streaming_sink_orphans(spark, tmp_path):
    write(tmp_path, "in/a.parquet", x=[1, 2], y=[0, 1])
    stream = spark.readStream.schema("x long, y long").parquet(str(tmp_path / "in")).writeStream
    stream.trigger(availableNow=True).start(
        str(tmp_path / "out"), checkpointLocation=str(tmp_path / "at")
    ).awaitTermination()
    write(tmp_path, "out/orphan.parquet", x=[3], y=[0])
    assert_sparks_own(spark.read.parquet(str(tmp_path / "out")), feed="parquet")


@pytest.mark.parametrize(("sign", "name"), [("_delta_log", "Delta"), (".hoodie", "Hudi")])
def test_table_formats_are_not_read_as_parquet(spark, tmp_path, sign, name):
    write(tmp_path, "p=1/a.parquet", x=[1, 2], y=[0, 1])
    (tmp_path / sign).mkdir()
    for path in (tmp_path, tmp_path / "p=1"):
        with pytest.raises(igspark.IgsparkError, match=f"(?i){name}"):
            igspark.read(spark, path)
        with pytest.raises(igspark.IgsparkError, match=name):
            igspark.score(spark.read.parquet(str(path)).distinct(), "y")


def test_a_path_given_twice(spark, tmp_path):
    write(tmp_path, "a.parquet", x=[1, 2, 3, 4], y=[0, 1, 0, 1])
    df = spark.read.parquet(str(tmp_path), str(tmp_path))
    with setting(spark, "spark.sql.files.minPartitionNum", "1"):
        assert_sparks_own(df.where("x > 1"), feed="parquet")


def test_vectors_that_change_places_between_files(spark, tmp_path):
    def vector(sql):
        return array_to_vector(F.array(F.expr(sql).cast("double")))

    rows = spark.range(70_000, numPartitions=1).select(
        vector("id % 2").alias("features"), vector("id % 3").alias("other"), F.expr("id % 2 y")
    )
    for names in (("features", "other"), ("other", "features")):
        rows.select(*names, "y").write.parquet(str(tmp_path), "append")
    with setting(spark, "spark.igspark.driverRows", "200000"):
        scores = igspark.score(spark.read.parquet(str(tmp_path)), "y", features="features")
    assert (scores.feed, scores.to_pandas()["info_gain"][0]) == ("parquet", 1)


def rewritten(path, old, new):
    content = path.read_bytes()
    assert old in content
    path.write_bytes(content.replace(old, new))


def test_a_dictionary_that_lists_a_value_twice(spark, tmp_path):
    columns = {"x": ["aaa", "bbb", "ccc", "ddd"], "z": [1, 2, 1, 1], "y": [0, 1, 0, 1]}
    table = pa.table({name: own * 300 for name, own in columns.items()})
    pq.write_table(table, tmp_path / "t", compression="none")
    rewritten(tmp_path / "t", b"bbb", b"aaa")
    scores = assert_sparks_own(spark.read.parquet(str(tmp_path / "t")), feed="parquet")
    assert "1 of the columns with the DataFrame feed" in scores.notices[0]


def test_a_file_with_two_columns_of_one_name(spark, tmp_path):
    table = pa.table([[1, 1, 2], [5, 6, 6], [0, 0, 1]], ["x", "x", "y"])
    pq.write_table(table, tmp_path / "t")
    df = spark.read.schema("x long, y long").parquet(str(tmp_path / "t"))
    try:
        df.collect()
    except Exception:
        with pytest.raises(Exception, match="duplicate field"):
            igspark.score(df, "y")
    else:
        assert_sparks_own(df, feed="dataframe")


def test_a_partition_value_that_spark_rounds(spark, tmp_path):
    for folder in ("p=1.555", "p=1.56", "p=2"):
        write(tmp_path, f"{folder}/a.parquet", x=[1, 2], y=[0, 1])
    df = spark.read.schema("x long, y long, p decimal(10,2)").parquet(str(tmp_path))
    assert_sparks_own(df, categorical="p")


@pytest.mark.parametrize("change", [lambda df: df, through_jvm])
def test_a_damaged_file_is_refused_by_name(spark, cli, tmp_path, change):
    rows = spark.range(999, numPartitions=1).selectExpr("concat('v', id) x", "id % 2 y")
    rows.write.option("compression", "none").parquet(str(tmp_path / "t"))
    (file,) = (tmp_path / "t").glob("*.parquet")
    df = change(spark.read.parquet(str(tmp_path / "t")))
    rewritten(file, b"v500", b"v501")
    with pytest.raises(igspark.IgsparkError, match=file.name):
        igspark.score(df, "y")

    write(tmp_path, "cut/a.parquet", x=[1, 2], y=[0, 1])
    for name in ("cut/z.parquet", "alone.parquet"):
        (tmp_path / name).write_bytes((tmp_path / "cut/a.parquet").read_bytes()[:-20])
        run = cli("score", tmp_path / name.partition("/")[0], "--label", "y")
        assert (run.status, len(run.err.splitlines())) == (2, 1) and name in run.err


@pytest.mark.parametrize(
    "folders",
    [
        ["p=a%2Fb", "p=__HIVE_DEFAULT_PARTITION__", "p=中 文"],
        ["p=007", "p=7", "p=8", "p=__HIVE_DEFAULT_PARTITION__"],
        ["p=1.50", "p=1.5", "p=2"],
        ["p=2024-01-01", "p=1500-01-02"],
        ["p=2024-01-01 10%3A00%3A00", "p=2024-01-01 11%3A00%3A00"],
        ["p=123456789012345678901", "p=123456789012345678902"],
        ["_p=1", "_p=2"],
    ],
)
def test_partition_values(spark, tmp_path, folders):
    for folder in folders:
        write(tmp_path, f"{folder}/a.parquet", x=[1, 2], y=[0, 1])
    df = spark.read.parquet(str(tmp_path))
    assert_sparks_own(df, feed="parquet")
    assert_sparks_own(df.where("x = 1 OR y = 1"), feed="parquet")


def test_the_folder_outweighs_a_column_of_its_name(spark, tmp_path):
    write(tmp_path, "p=1/a.parquet", p=[5, 6], y=[0, 1])
    assert_sparks_own(spark.read.parquet(str(tmp_path)), feed="parquet")


def test_catalog_partitions_defaults_and_padding(spark, tmp_path):
    spark.sql(
        "CREATE TABLE traps (x INT, c CHAR(3), z INT, y INT, p INT) USING parquet PARTITIONED BY "
        f"(p) LOCATION '{tmp_path}/t'"
    )
    for folder in ("elsewhere", "t/p=7"):
        write(
            tmp_path,
            f"{folder}/a.parquet",
            x=pa.array([1, 2], pa.int32()),
            c=["a", "a  "],
            y=pa.array([0, 1], pa.int32()),
        )
    spark.sql(f"ALTER TABLE traps ADD PARTITION (p = 1) LOCATION '{tmp_path}/elsewhere'")
    spark.sql("INSERT INTO traps VALUES (3, 'b', 1, 1, 2)")
    assert_sparks_own(spark.table("traps"))
    assert_sparks_own(spark.table("traps").drop("c").where("p = 1"), feed="parquet")
    spark.sql("ALTER TABLE traps ADD COLUMN added INT DEFAULT 42")
    assert_sparks_own(spark.table("traps"))
    spark.sql(f"ALTER TABLE traps ADD PARTITION (p = 5) LOCATION '{tmp_path}/elsewhere'")
    for own in ("true", "x > 0"):
        assert_sparks_own(spark.table("traps").select("x", "p", "y").where(own), feed="parquet")
    spark.sql("DROP TABLE traps")


def test_names_are_resolved_in_each_file(spark, tmp_path):
    write(tmp_path, "a.parquet", x=[1, 2], z=["u", "v"], y=[0, 1])
    write(tmp_path, "b.parquet", Y=[0, 1], X=[2, 2])
    write(tmp_path, "c.parquet", z=["u", "w"], y=[1, 1], x=[5, None])
    assert_sparks_own(
        spark.read.schema("x long, z string, y long").parquet(str(tmp_path)), feed="parquet"
    )


def test_a_dotted_name_is_not_a_struct_field(spark, tmp_path):
    df = stored(spark, tmp_path / "t", {"a": [{"b": 1}, {"b": 1}], "a.b": [1, 2], "y": [0, 1]})
    assert_sparks_own(df.drop("a"), feed="parquet")
    with pytest.raises(igspark.IgsparkError, match="names 2 columns"):
        igspark.score(df, "y")


@needs_spark_4
def test_widened_types(spark, tmp_path):
    write(
        tmp_path,
        "a.parquet",
        i=pa.array([1, 2], pa.int32()),
        f=pa.array([0.1, 1], pa.float32()),
        s=[b"u", b"v"],
        y=[0, 1],
    )
    write(tmp_path, "b.parquet", i=[1, 2**40], f=[0.1, 1], s=["u", "w"], y=[0, 1])
    assert_sparks_own(
        spark.read.schema("i long, f double, s string, y long").parquet(str(tmp_path)),
        feed="parquet",
    )
    assert_sparks_own(
        spark.read.schema("i double, y long").parquet(str(tmp_path / "a.parquet")), feed="dataframe"
    )


def test_field_ids(spark, tmp_path):
    def named(*ids):
        return [
            F.col(name).alias(name, metadata={"parquet.field.id": i})
            for name, i in zip("aby", ids, strict=True)
        ]

    df = spark.createDataFrame([(1, 7, 0), (2, 7, 1)], "a long, b long, y long")
    df.select(named(1, 2, 3)).write.parquet(str(tmp_path / "t"))
    with setting(spark, "spark.sql.parquet.fieldId.read.enabled", "true"):
        assert_sparks_own(
            spark.read.schema(df.select(named(2, 1, 3)).schema).parquet(str(tmp_path / "t")),
            feed="dataframe",
        )


@pytest.mark.parametrize(("mode", "feed"), [("CORRECTED", "parquet"), ("LEGACY", "dataframe")])
def test_int96_and_calendars(spark, tmp_path, mode, feed):
    df = spark.sql(
        "SELECT timestamp(t) t, date(t) d, y FROM VALUES ('9999-12-31', 0), ('1000-01-01', 1), "
        "('2020-01-01', 1) AS (t, y)"
    )
    with (
        setting(spark, "spark.sql.parquet.datetimeRebaseModeInWrite", mode),
        setting(spark, "spark.sql.parquet.int96RebaseModeInWrite", mode),
    ):
        df.write.parquet(str(tmp_path / "t"))
    assert_sparks_own(spark.read.parquet(str(tmp_path / "t")), feed=feed)


@pytest.mark.parametrize("legacy", ["true", "false"])
def test_decimal_encodings(spark, tmp_path, legacy):
    columns = ", ".join(
        f"CAST(id - 1.25 AS DECIMAL({digits}, 2)) d{digits}" for digits in (5, 15, 30)
    )
    with setting(spark, "spark.sql.parquet.writeLegacyFormat", legacy):
        spark.sql(f"SELECT {columns}, id % 2 y FROM range(4)").write.parquet(str(tmp_path / "t"))
    assert_sparks_own(spark.read.parquet(str(tmp_path / "t")), feed="parquet")


def test_types_that_arrow_writers_store(spark, tmp_path):
    columns = {f"u{bits}": pa.array([1, 2**bits - 1], f"uint{bits}") for bits in (8, 16, 32, 64)}
    columns |= {
        "d": pa.array(["u", "v"]).dictionary_encode(),
        "l": pa.array(["u", "v"], pa.large_string()),
    }
    columns |= {"ms": pa.array([1, 2], pa.timestamp("ms")), "y": [0, 1]}
    assert_sparks_own(stored(spark, tmp_path / "a", columns), feed="parquet")
    assert_sparks_own(
        stored(spark, tmp_path / "b", {"t": pa.array([1, 2], pa.duration("s")), "y": [0, 1]}),
        feed="dataframe",
    )


def test_nanoseconds_fail_as_in_spark(spark, tmp_path):
    write(tmp_path, "a.parquet", t=pa.array([1000, 1001], pa.timestamp("ns")), y=[0, 1])
    df = spark.read.schema("t long, y long").parquet(str(tmp_path))
    assert_sparks_own(df, feed="dataframe")


def test_invalid_utf8_values_stay_apart(spark, tmp_path):
    df = stored(
        spark,
        tmp_path / "t",
        {"x": pa.array([b"\xff", b"\xfe"] * 2).view(pa.string()), "y": [0, 1] * 2},
    )
    for own in (df, through_jvm(df.selectExpr("*", "x a", "x b", "x c"))):
        assert list(igspark.score(own, "y").table("x").index) == ["\\xfe", "\\xff"]


@needs_spark_4
@pytest.mark.parametrize("collation", ["UTF8_LCASE", "UNICODE_CI"])
def test_collations(spark, tmp_path, collation):
    write(tmp_path, "a.parquet", x=["a", "A", "b", "B"], z=[1] * 4, y=[0, 1, 0, 1])
    df = spark.read.schema(f"x string collate {collation}, z long, y long").parquet(str(tmp_path))
    assert (
        by_feature(igspark.score(df, "y")).loc["x", "levels"]
        == df.groupBy("x").count().count()
        == 2
    )


def test_storage_that_pyarrow_does_not_know(spark, tmp_path):
    write(tmp_path, "a.parquet", x=[1, 2], y=[0, 1])
    with setting(spark, "fs.viewfs.mounttable.feeds.link./data", f"file://{tmp_path}"):
        assert_sparks_own(igspark.read(spark, "viewfs://feeds/data"), feed="dataframe")


def test_deleted_files_fail_as_in_spark(spark, tmp_path):
    write(tmp_path, "t/a.parquet", x=[1, 2], y=[0, 1])
    df = spark.read.parquet(str(tmp_path / "t"))
    shutil.rmtree(tmp_path / "t")
    with pytest.raises(Exception, match=r"a\.parquet"):
        igspark.score(df, "y")


@pytest.mark.parametrize("change", [lambda df: df, through_jvm])
def test_jobs_do_not_grow_with_features(spark, tmp_path, in_tasks, change):
    rng = np.random.default_rng(0)
    df = stored(spark, tmp_path / "t", {f"x{i}": rng.integers(0, 3, 500) for i in range(501)})
    few, many = (change(df.select(df.columns[: features + 1])) for features in (5, 500))
    assert (
        jobs_of(spark, lambda: igspark.score(few, "x0"))
        == jobs_of(spark, lambda: igspark.score(many, "x0"))
        > 0
    )


def test_driver_and_tasks_agree(spark, tmp_path):
    df = stored(spark, tmp_path / "t", customers(3000))
    assert jobs_of(spark, lambda: igspark.score(df, "churned")) == 0
    on_driver = igspark.score(df, "churned", segment_by="country")
    with setting(spark, "spark.igspark.driverRows", "0"):
        assert_same_scores(
            igspark.score(df, "churned", segment_by="country"), on_driver, ("country", "feature")
        )


@pytest.mark.parametrize("missing", ["value", "merge"])
def test_values_spread_over_many_shares(spark, tmp_path, missing):
    rng, rows = np.random.default_rng(3), 60_000
    code = rng.zipf(1.2, rows) % 9000
    columns = {
        "x": pa.array(code.astype(str), mask=rng.random(rows) < 0.2),
        "y": (code + (rng.random(rows) < 0.2)) % 3,
    }
    df = stored(spark, tmp_path / "t", columns)
    with setting(spark, "spark.igspark.driverRows", str(rows)):
        whole = igspark.score(df, "y", missing=missing)
    with setting(spark, "spark.sql.adaptive.enabled", "false"):
        divided = igspark.score(df, "y", missing=missing)
    assert_same_scores(divided, whole)
    assert divided.table("x").head(20).equals(whole.table("x").head(20))
    assert len(divided.table("x")) == 1002 and divided.table("x").to_numpy().sum() == rows
    if missing == "value":
        assert divided.to_pandas()["info_gain"][0] == pytest.approx(
            gain_of(columns["x"].to_pylist(), columns["y"]), abs=1e-9
        )


@pytest.mark.slow
def test_ten_million_distinct_strings_on_a_default_driver(spark):
    df = spark.range(12_000_000).selectExpr(
        "concat('user-', id % 10000000) AS id", "id >= 11000000 AS y"
    )
    row = igspark.score(df, "y").to_pandas().iloc[0]
    assert (row["levels"], row["flags"]) == (10_000_000, ["identifier", "chance"])
    assert row["conditional_entropy"] == pytest.approx(2 / 12, abs=1e-9)  # a million split pairs


def test_values_made_of_the_same_letters_are_all_listed(spark, tmp_path, in_tasks):
    words = ["".join(own) for own in permutations("abcdef")]
    df = stored(spark, tmp_path / "t", {"x": words * 3, "y": np.arange(2160) % 7})
    with (
        setting(spark, "spark.sql.adaptive.enabled", "false"),
        setting(spark, "spark.sql.shuffle.partitions", "16"),
    ):
        assert sorted(igspark.score(df, "y").table("x").index) == words


def test_long_texts_are_counted_in_full(spark, tmp_path, in_tasks):
    """They differ only at their ends, and are too many for all their texts to be kept."""
    rows = np.arange(9000)
    texts = pa.array([f"{'x' * 9000}{n}" for n in np.where(rows < 3000, rows % 3, rows)])
    df = stored(spark, tmp_path / "t", {"x": texts, "y": rows % 2}, use_dictionary=False)
    scores = igspark.score(df, "y")
    assert scores.to_pandas()["levels"][0] == 6003
    assert list(scores.table("x").index[:3]) == texts[:3].to_pylist()


def test_an_id_under_segments_is_counted_again_in_all_shards(spark, tmp_path):
    rows = np.arange(1_200_000)
    columns = {"id": pa.array(rows // 2).cast(pa.string()), "s": rows // 2 % 2, "y": rows % 4 == 0}
    scores = igspark.score(stored(spark, tmp_path / "t", columns), "y", segment_by="s").to_pandas()
    assert list(scores["levels"]) == [300_000] * 2
    assert list(scores["conditional_entropy"]) == pytest.approx([1, 0])


@pytest.mark.parametrize("work", ["crowded", "tree", "jmi"])
def test_rows_that_differ_from_read_to_read_are_pinned(spark, tmp_path, in_tasks, work):
    rng, rows = np.random.default_rng(0), 16_000
    crowded = np.where(
        rng.random(rows) < 0.6, rng.normal(size=rows) * 1e9, 5 + rng.random(rows) / 1e9
    )
    df = stored(spark, tmp_path / "t", customers(rows) | {"crowded": crowded})
    df = df.where("reflect('java.lang.Math', 'random') < 0.7")
    if work == "tree":
        model = igspark.InfoGainTree(labelCol="churned", maxDepth=2, prune=False).fit(df)
        for node in (node for node in model.tree.nodes if node.children):
            assert node.rows == sum(model.tree.nodes[child].rows for child in node.children)
    elif work == "jmi":
        picked = igspark.select(df.drop("crowded"), "churned", 2, "jmi")
        assert set(picked.features) == {"age", "plan"}
    else:
        ranking = igspark.score(df, "churned").to_pandas()
        assert ranking["label_entropy"].nunique() == ranking["rows"].nunique() == 1
