import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import lakedex.BadDataException;
import lakedex.InvalidArgumentException;
import lakedex.Options;
import lakedex.spark.SparkTable;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerTaskEnd;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;

/** The Java half of test_java_spark.py, in the folder of tables that it has made. */
public final class SparkChecks {
    private SparkChecks() {}

    /** Leaves what each step gave in a file. */
    public static void main(String[] arguments) throws Exception {
        SparkSession spark = SparkSession.builder().getOrCreate();
        AtomicInteger remoteTasks = new AtomicInteger();
        spark.sparkContext().addSparkListener(new SparkListener() {
            @Override
            public void onTaskEnd(SparkListenerTaskEnd end) {
                remoteTasks.addAndGet(end.taskInfo().executorId().equals("driver") ? 0 : 1);
            }
        });
        SparkTable table = new SparkTable(spark, arguments[0]);
        Options build = Options.of("type", "ivf-flat").with("tasks", 4).with("target_bytes", "1G");
        save("built", table.buildIndex("embedding", build));
        save("again", table.buildIndex("embedding", Options.NONE));
        save("scalar", table.buildIndex("price", Options.of("native", true)));
        save("optimized", new SparkTable(spark, arguments[1]).optimize(Options.NONE));
        spark.sparkContext().listenerBus().waitUntilEmpty();
        save("tasks", remoteTasks);
        Checks.fails(BadDataException.class, "row 20000", () -> new SparkTable(spark, arguments[2])
                .buildIndex("embedding", Options.of("shard_rows", 20000).with("option.nlist", 2)));

        Dataset<Row> queries = spark.read().parquet("queries.parquet").repartition(2);
        Options few = Options.of("k", 2).with("select", List.of("id", "category"));
        Dataset<Row> planned = table.search("embedding", queries, "vector", few);
        Checks.fails(InvalidArgumentException.class, "embedding",
                () -> table.search("embeding", queries, "vector", few));
        // The search stays at its version, in which the index is.
        try (lakedex.Session session = lakedex.Session.open();
                lakedex.Table own = session.table(arguments[0])) {
            own.buildIndex("category", Options.of("native", true));
        }
        planned.write().parquet("vectors");
        Dataset<Row> some = queries.where("id < 20");
        table.search("category", some, null, "words", few).write().parquet("text");
        table.search("embedding", some, "vector", "words", few.with("text_column", "category"))
                .write().parquet("hybrid");
        new SparkTable(spark, "types")
                .search("v", spark.sql("SELECT array(0.0) AS v"), "v", Options.of("select", "*"))
                .drop("_query").write().parquet("typed");
        Class.forName("SparkExample").getMethod("main", String[].class)
                .invoke(null, (Object) new String[0]);
        spark.stop();
    }

    private static void save(String name, Object value) {
        try {
            Files.writeString(Path.of(name + ".json"), value.toString());
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }
}
