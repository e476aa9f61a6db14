"""Iceberg and Delta tables that only Spark can write: `python spark_histories.py FOLDER`.

One session writes them all. After each step of a history, FOLDER/HISTORY/NN-STEP gets a copy of the
table and the rows that Spark reads from it. It runs on the Spark of build/spark-writers.
"""

import os
import random
import shutil
import sys
import uuid
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import SparkSession

COLUMNS = """id BIGINT, category STRING, price INT, day DATE, meta STRUCT<lang: STRING, rank: INT>,
    embedding ARRAY<FLOAT>"""
MERGE_ON_READ = ", ".join(
    f"'write.{verb}.mode' = 'merge-on-read'" for verb in ("delete", "update", "merge")
)


def start(folder):
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraClassPath": os.environ["LAKEDEX_SPARK_JARS"],
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        "spark.ui.enabled": "false",
        "spark.local.dir": str(folder),
        "spark.sql.warehouse.dir": str(folder / "delta"),
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.adaptive.enabled": "false",
        "spark.sql.codegen.wholeStage": "false",
        "spark.sql.codegen.factoryMode": "NO_CODEGEN",
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension,"
        "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.sql.catalog.ice": "org.apache.iceberg.spark.SparkCatalog",
        "spark.sql.catalog.ice.type": "hadoop",
        "spark.sql.catalog.ice.warehouse": str(folder / "iceberg"),
        "spark.sql.catalog.ice.cache-enabled": "false",
        "spark.sql.iceberg.vectorization.enabled": "false",
        # It keeps equality deletes in their old type, and so loses them when a column is widened.
        "spark.sql.iceberg.executor-cache.enabled": "false",
        "spark.databricks.delta.snapshotPartitions": "1",
        "spark.databricks.delta.retentionDurationCheck.enabled": "false",
        "spark.sql.sources.parallelPartitionDiscovery.parallelism": "1",
    }
    return SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()


class History:
    def __init__(self, spark, name, table, path, destination):
        self.spark, self.table, self.path = spark, table, path
        self.destination = destination / name
        self.random = random.Random(name)
        self.steps = self.next_id = 0

    def sql(self, *statements):
        for statement in statements:
            self.spark.sql(statement.replace("@", self.table)).collect()

    def step(self, name, *statements):
        self.sql(*statements)
        folder = self.destination / f"{self.steps:02}-{name}"
        self.steps += 1
        shutil.copytree(self.path, folder / "table", ignore=shutil.ignore_patterns("_lakedex"))
        pq.write_table(self.spark.table(self.table).toArrow(), folder / "rows.parquet")

    def vector(self):
        seed = self.random.randrange(1000)
        return f"transform(sequence(1, 8), n -> float(hash(id, n, {seed}) / 2e9))"

    def rows(self, first, count):
        return f"""SELECT id, CASE WHEN id % 9 > 0 THEN char(97 + id % 3) END AS category,
            int(id * 7919 % 1000) AS price, date_add(DATE '1969-12-20', int(id % 30)) AS day,
            named_struct('lang', string(id % 5), 'rank', int(id)) AS meta,
            {self.vector()} AS embedding FROM range({first}, {first + count}, 1, 1)"""

    def some(self):
        return f"id % 13 = {self.random.randrange(13)}"

    def append(self):
        self.next_id += 200
        self.step("append", f"INSERT INTO @ BY NAME {self.rows(self.next_id - 200, 200)}")

    def delete(self):
        self.step("delete", f"DELETE FROM @ WHERE {self.some()}")

    def update(self):
        self.step("update", f"UPDATE @ SET embedding = {self.vector()} WHERE {self.some()}")

    def merge(self):
        self.next_id += 20
        self.step(
            "merge",
            f"""MERGE INTO @ t USING ({self.rows(self.next_id - 40, 40)}) s ON t.id = s.id
            WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *""",
        )

    def clean_up(self, name, statement):
        """It must take a stray file that is old enough, and leave the sidecar's."""
        stray, own = self.path / "data" / "stray", self.path / "_lakedex" / "segments" / "a" / "b"
        for path in (stray, own):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("old")
            os.utime(path, (1e9, 1e9))
        self.step(name, statement)
        assert (stray.exists(), own.exists()) == (False, True)

    def shuffled(self, *steps):
        for step in self.random.sample(steps, len(steps)):
            step()


class IcebergHistory(History):
    def __init__(self, spark, name, folder, destination):
        path = folder / "iceberg" / "db" / name
        super().__init__(spark, f"iceberg-{name}", f"ice.db.{name}", path, destination)
        self.java = spark._jvm.org.apache.iceberg
        self.name = f"db.{name}"

    def load(self):
        return self.java.spark.Spark3Util.loadIcebergTable(self.spark._jsparkSession, self.table)

    def call(self, step, procedure, arguments=""):
        self.step(step, f"CALL ice.system.{procedure}(table => '{self.name}'{arguments})")

    def delete_equal(self, partition=None, **columns):
        """Spark writes no equality deletes, so pyarrow does, and Iceberg's library commits them."""
        table = self.load()
        ids = [table.schema().findField(name).fieldId() for name in columns]
        schema = pa.schema(
            pa.field(name, values.type, metadata={"PARQUET:field_id": str(id)})
            for id, (name, values) in zip(ids, columns.items(), strict=True)
        )
        path = self.path / "data" / f"{uuid.uuid4()}-deletes.parquet"
        keys = pa.table(columns, schema)
        pq.write_table(keys, path)
        array = self.spark.sparkContext._gateway.new_array(self.spark._jvm.int, len(ids))
        for at, id in enumerate(ids):
            array[at] = id
        file = self.java.FileMetadata.deleteFileBuilder(table.spec()).ofEqualityDeletes(array)
        file.withPath(str(path)).withFormat("parquet").withRecordCount(len(keys))
        file.withFileSizeInBytes(path.stat().st_size)
        if partition:
            file.withPartitionPath(partition)
        table.newRowDelta().addDeletes(file.build()).commit()
        self.step("equality")


def iceberg_v2(history):
    history.sql(
        f"""CREATE TABLE @ ({COLUMNS}) USING iceberg PARTITIONED BY (category) TBLPROPERTIES (
        'format-version' = '2', 'write.delete.granularity' = 'partition', {MERGE_ON_READ},
        'write.metadata.compression-codec' = 'gzip')"""
    )
    history.append()
    history.shuffled(history.append, history.delete, history.update, history.merge)
    history.delete_equal("category=b", id=pa.array(range(0, 600, 4)))
    history.sql("ALTER TABLE @ DROP PARTITION FIELD category")
    history.append()
    prices = pa.array([id * 7919 % 1000 for id in (9, 18, 20, 450, 451)], pa.int32())
    history.delete_equal(category=pa.array([None, "a", "c", None, "b"]), price=prices)
    history.step("widen", "ALTER TABLE @ ALTER COLUMN price TYPE BIGINT")
    history.sql("ALTER TABLE @ ADD PARTITION FIELD month(day)")
    history.append()
    history.sql("ALTER TABLE @ SET TBLPROPERTIES ('format-version' = '3')")
    history.delete()
    history.call("compact", "rewrite_data_files", ", options => map('rewrite-all', 'true')")
    history.call("expire", "expire_snapshots", ", older_than => TIMESTAMP '2200-01-01'")
    history.clean_up("orphans", f"CALL ice.system.remove_orphan_files(table => '{history.name}')")


def iceberg_v3(history):
    history.sql(
        f"""CREATE TABLE @ ({COLUMNS}) USING iceberg
        TBLPROPERTIES ('format-version' = '3', {MERGE_ON_READ})"""
    )
    history.append()
    history.append()
    history.call("compact", "rewrite_data_files", ", options => map('rewrite-all', 'true')")
    history.shuffled(history.delete, history.update, history.merge)
    earlier = history.load().currentSnapshot().snapshotId()
    history.delete()
    history.call("rollback", "rollback_to_snapshot", f", snapshot_id => {earlier}")
    types, literal = history.java.types.Types, history.java.expressions.Literal
    update = history.load().updateSchema()
    update.addColumn("note", types.StringType.get(), literal.of("none"))
    update.addColumn("meta", "weight", types.DoubleType.get(), literal.of(0.25))
    update.commit()
    history.step("defaults", "ALTER TABLE @ RENAME COLUMN meta.lang TO tongue")
    history.call(
        "sort",
        "rewrite_data_files",
        ", strategy => 'sort', sort_order => 'price', options => map('rewrite-all', 'true')",
    )


def delta_vectors(history):
    history.sql(
        f"""CREATE TABLE @ ({COLUMNS}) USING delta PARTITIONED BY (category) TBLPROPERTIES (
        delta.enableDeletionVectors = true, delta.enableRowTracking = true,
        delta.checkpointPolicy = 'v2', delta.checkpointInterval = 4,
        delta.enableInCommitTimestamps = true, delta.columnMapping.mode = 'name',
        delta.enableTypeWidening = true, delta.feature.timestampNtz = 'supported')"""
    )
    history.append()
    history.append()
    history.step("compact", "OPTIMIZE @")
    history.shuffled(history.delete, history.update, history.merge)
    history.step("rollback", "RESTORE TABLE @ TO VERSION AS OF 4")
    history.step(
        "widen",
        "ALTER TABLE @ RENAME COLUMN meta.lang TO tongue",
        "ALTER TABLE @ ALTER COLUMN price TYPE DECIMAL(12, 1), day TYPE TIMESTAMP_NTZ",
    )
    history.clean_up("vacuum", "VACUUM @ RETAIN 0 HOURS")


def delta_ids(history):
    history.spark.conf.set("spark.databricks.delta.checkpoint.partSize", "3")
    history.sql(
        f"""CREATE TABLE @ ({COLUMNS}) USING delta PARTITIONED BY (category) TBLPROPERTIES (
        delta.columnMapping.mode = 'id', delta.checkpointInterval = 2,
        delta.checkpoint.writeStatsAsJson = false, delta.checkpoint.writeStatsAsStruct = true)"""
    )
    history.append()
    history.append()
    history.step("replace", "ALTER TABLE @ DROP COLUMN day", "ALTER TABLE @ ADD COLUMN day DATE")


def main(destination):
    folder = destination / "work"
    with start(folder) as spark:
        for name, write in (("v2", iceberg_v2), ("v3", iceberg_v3)):
            write(IcebergHistory(spark, name, folder, destination))
        for name, write in (("vectors", delta_vectors), ("ids", delta_ids)):
            write(History(spark, f"delta-{name}", name, folder / "delta" / name, destination))
    shutil.rmtree(folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
