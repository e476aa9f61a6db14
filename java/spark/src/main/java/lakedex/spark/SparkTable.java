package lakedex.spark;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.Serializable;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.ExecutionException;
import lakedex.CancelledException;
import lakedex.LakedexException;
import lakedex.Options;
import lakedex.Plan;
import lakedex.Segment;
import lakedex.Session;
import lakedex.Table;
import lakedex.Task;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaFutureAction;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;

/**
 * A table whose indexes are built, optimized and searched on Spark's executors. It holds nothing
 * open: each call starts from the newest version. It needs a classic session, not Connect.
 */
public final class SparkTable {
    private static final long LEAST_MEGABYTES = 256;
    private static final String INTERRUPTS = "spark.job.interruptOnCancel";

    private final SparkSession spark;
    private final String uri;
    private final Options sessionOptions;
    private final Options tableOptions;

    /** The table at a path or URL that every executor can reach. */
    public SparkTable(SparkSession spark, String uri) {
        this(spark, uri, Options.NONE, Options.NONE);
    }

    /**
     * A table with options.
     *
     * @param sessionOptions those of each task's {@link Session}. By default {@code threads} is
     *     {@code spark.task.cpus}, and {@code memory} the task's share of what its executor has
     *     outside the heap
     * @param tableOptions {@code at} and {@code index_location}
     */
    public SparkTable(
            SparkSession spark, String uri, Options sessionOptions, Options tableOptions) {
        this.spark = spark;
        boolean isName = sessionOptions.get("catalog") != null
                && !uri.replaceAll("`[^`]*`", "").contains("/");
        this.uri = isName ? uri : absolute(uri);
        this.sessionOptions = orElse(
                orElse(sessionOptions, "threads", taskCpus()), "memory", megabytes() << 20);
        String location = tableOptions.get("index_location");
        this.tableOptions = location == null
                ? tableOptions
                : tableOptions.with("index_location", absolute(location));
    }

    /**
     * {@link Table#buildIndex} with one Spark task for each segment; by default, as many as fit at
     * once. With the option {@code target_bytes}, the executors also merge the segments.
     */
    public JsonNode buildIndex(String column, Options options) {
        Options build = orElse(options.without("target_bytes"), "tasks", slots());
        try (Table table = open()) {
            List<Segment> segments = run(table.planIndex(column, build).tasks());
            if (segments.isEmpty()) {
                return table.buildIndex(column, build);
            }
            String target = options.get("target_bytes");
            if (target != null) {
                Plan merging = table.planSegments(segments, Options.of("target_bytes", target));
                List<Task> merges = merging.tasks();
                segments = merges.size() < segments.size() ? run(merges) : segments;
            }
            return table.commit(segments, Options.NONE);
        }
    }

    /** {@link Table#optimize}, with its builds and merges as Spark tasks. */
    public JsonNode optimize(Options options) {
        try (Table table = open()) {
            return table.optimize(orElse(options, "tasks", slots()), plan -> run(plan.tasks()));
        }
    }

    /** A search for the vector in each row of {@code queries}. See the other {@code search}. */
    public Dataset<Row> search(
            String column, Dataset<Row> queries, String vectors, Options options) {
        return search(column, queries, vectors, null, options);
    }

    /**
     * A search for each row of {@code queries}, in the version that the table has now. It runs when
     * the result is read, with one task for each partition of the queries.
     *
     * @param vectors the column of {@code queries} that has vectors, or null
     * @param texts the one that has keywords, or null. With both, the search is hybrid. A row that
     *     is null in either has no hits
     * @return {@code _query}, a struct of the query's row; {@code _row_id}; {@code _distance}, or
     *     with keywords {@code _score}; and the selected columns
     */
    public Dataset<Row> search(
            String column, Dataset<Row> queries, String vectors, String texts, Options options) {
        try (Table table = open()) {
            Source source = Source.of(table, uri, sessionOptions, tableOptions);
            return PartitionSearch.plan(table, source, column, queries, vectors, texts, options);
        }
    }

    /** With the tasks' budget, the planner makes no segment that they could not build. */
    private Table open() {
        try (Session session = Session.open(sessionOptions.without("threads"))) {
            return session.table(uri, tableOptions);
        }
    }

    private List<Segment> run(List<Task> tasks) {
        if (tasks.isEmpty()) {
            return List.of();
        }
        JavaSparkContext context = JavaSparkContext.fromSparkContext(spark.sparkContext());
        Options options = sessionOptions;
        String before = context.getLocalProperty(INTERRUPTS);
        context.setLocalProperty(INTERRUPTS, "true");
        JavaFutureAction<List<Serializable>> job;
        try {
            job = context.parallelize(tasks, tasks.size())
                    .map(task -> attempt(task, options))
                    .collectAsync();
        } finally {
            context.setLocalProperty(INTERRUPTS, before);
        }
        try {
            return job.get().stream().map(SparkTable::segmentOf).toList();
        } catch (InterruptedException interruption) {
            job.cancel(true);
            Thread.currentThread().interrupt();
            throw new CancelledException("cancelled");
        } catch (ExecutionException failure) {
            LakedexException thrown = new LakedexException(failure.getMessage());
            thrown.initCause(failure.getCause());
            throw thrown;
        }
    }

    /** Throws only what is worth a retry; an error that would recur comes back as a value. */
    private static Serializable attempt(Task task, Options options) {
        try (Session session = Session.open(options)) {
            return task.run(session);
        } catch (LakedexException error) {
            if (error.getClass() == LakedexException.class || error instanceof CancelledException) {
                throw error;
            }
            return error;
        }
    }

    private static Segment segmentOf(Serializable outcome) {
        if (outcome instanceof LakedexException error) {
            throw error;
        }
        return (Segment) outcome;
    }

    private static Options orElse(Options options, String key, Object value) {
        return options.get(key) == null ? options.with(key, value) : options;
    }

    /** An executor starts in a folder of its own. */
    private static String absolute(String path) {
        boolean isUrl = path.contains("://") || path.startsWith("file:");
        return isUrl ? path : Path.of(path).toAbsolutePath().toString();
    }

    private int taskCpus() {
        return spark.sparkContext().getConf().getInt("spark.task.cpus", 1);
    }

    private int slots() {
        return Math.max(spark.sparkContext().defaultParallelism() / taskCpus(), 1);
    }

    private long megabytes() {
        SparkConf settings = spark.sparkContext().getConf();
        long overhead = megabytes(settings, "spark.executor.memoryOverhead");
        long outside = overhead > 0 ? overhead : megabytes(settings, "spark.executor.memory") / 10;
        int cores = settings.getInt("spark.executor.cores", taskCpus());
        return Math.max(outside * taskCpus() / cores, LEAST_MEGABYTES);
    }

    private static long megabytes(SparkConf settings, String key) {
        return settings.getSizeAsMb(key, "0"); // A bare number is one of mebibytes.
    }
}
