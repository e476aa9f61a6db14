import com.fasterxml.jackson.databind.JsonNode;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.ObjectInputStream;
import java.io.ObjectOutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Consumer;
import lakedex.BadDataException;
import lakedex.CancelledException;
import lakedex.ConflictException;
import lakedex.InvalidArgumentException;
import lakedex.NotFoundException;
import lakedex.Options;
import lakedex.Plan;
import lakedex.Rows;
import lakedex.Segment;
import lakedex.Session;
import lakedex.Table;
import lakedex.Task;
import lakedex.TimedOutException;
import org.apache.arrow.memory.RootAllocator;
import org.apache.arrow.vector.ipc.ArrowStreamWriter;

/** The Java halves of test_java.py and test_same_options.py: a method's name, and arguments. */
final class Checks {
    private static final Options NONE = Options.NONE;
    private static final float[][] QUERIES = {{1, 0, 0, 1}, {0, 2, 0, 0}};

    private Checks() {}

    /** Closing the allocator fails if a batch has leaked. */
    public static void main(String[] arguments) throws Exception {
        try (RootAllocator allocator = new RootAllocator();
                Session session = Session.open(Options.of("threads", 2), allocator);
                Table table = session.table(arguments[1])) {
            switch (arguments[0]) {
                case "read" -> read(session, table, arguments[1]);
                case "segments" -> segments(session, table);
                case "upkeep" -> upkeep(session, table);
                case "errors" -> errors(session, table, arguments[1], arguments[2]);
                case "closing" -> closing(arguments[1]);
                case "interruption" -> interruption(session, table);
                case "options" -> options(session, table, arguments[1], arguments[2].split(","));
                default -> throw new IllegalArgumentException(arguments[0]);
            }
        }
    }

    static void check(boolean holds, Object what) {
        if (!holds) {
            throw new AssertionError(what);
        }
    }

    static void fails(Class<?> type, String message, Runnable call) {
        try {
            call.run();
        } catch (RuntimeException error) {
            if (error.getClass() == type && error.getMessage().contains(message)) {
                return;
            }
            throw error;
        }
        throw new AssertionError("no " + type + " with " + message);
    }

    private static long count(Rows rows) {
        try (rows) {
            long count = 0;
            while (rows.loadNextBatch()) {
                count += rows.getVectorSchemaRoot().getRowCount();
            }
            check(!rows.loadNextBatch(), "rows after the end");
            return count;
        }
    }

    private static void save(String name, Rows rows) throws IOException {
        try (rows;
                ArrowStreamWriter writer = new ArrowStreamWriter(rows.getVectorSchemaRoot(), null,
                        Files.newOutputStream(Path.of(name + ".arrows")))) {
            writer.start();
            while (rows.loadNextBatch()) {
                writer.writeBatch();
            }
            Files.writeString(Path.of(name + ".json"), rows.report().toString());
        }
    }

    private static void read(Session session, Table table, String uri) throws IOException {
        table.buildIndex("embedding", Options.of("option", Map.of("nlist", 8)));
        table.buildIndex("title", Options.of("type", "text"));
        table.warm("embedding");
        check(session.stats().get("bytes").asLong() > 0, session.stats());
        Options all = Options.of("select", "*").with("timeout", Duration.ofMinutes(5));
        save("vectors", table.search("embedding", QUERIES, all.with("option.nprobe", 2)));
        save("text", table.search("title", all.with("text", List.of("7", "document 12"))));
        save("hybrid", table.search("embedding", QUERIES[0],
                all.with("text", "12").with("text_column", "title")));
        save("all", table.query(NONE));
        save("filtered", table.query(Options.of("where", "lang IN $l AND _row_id IN $ids")
                .with("param", Map.of("l", List.of("de", "\"😀")))
                .with("param_ids.ids", new long[] {1, 2, 5})));
        save("self", table.join("embedding", Options.of("k", 1).with("where", "id < 50")));
        try (Table other = session.table(uri)) {
            save("join", table.join("embedding", other, "embedding",
                    Options.of("k", 1).with("where", "id < 5")));
        }
        System.out.println(Session.libraryVersion());
    }

    private static <T> T sent(T value, Class<T> type) {
        try {
            ByteArrayOutputStream bytes = new ByteArrayOutputStream();
            try (ObjectOutputStream out = new ObjectOutputStream(bytes)) {
                out.writeObject(value);
            }
            return type.cast(
                    new ObjectInputStream(new ByteArrayInputStream(bytes.toByteArray()))
                            .readObject());
        } catch (IOException | ClassNotFoundException error) {
            throw new AssertionError(error);
        }
    }

    private static List<Segment> run(Session session, Plan plan) {
        return sent(plan, Plan.class).tasks().parallelStream()
                .map(task -> sent(sent(task, Task.class).run(session), Segment.class))
                .toList();
    }

    private static void segments(Session session, Table table) {
        Options options = sent(Options.of("tasks", 4).with("native", true), Options.class);
        List<Segment> built =
                run(session, table.planIndex("embedding", options.with("type", "ivf-flat")));
        List<Segment> merged =
                run(session, table.planSegments(built, Options.of("target_bytes", "1G")));
        check(built.size() == 4 && merged.size() == 1, merged);
        long before = table.version();
        check(table.commit(merged, NONE).get("rows_indexed").asInt() == 1000, "rows");
        check(table.version() == before + 1, table.version());
        check(table.planIndex("embedding", NONE).tasks().isEmpty(), "tasks are left");
        table.commit(run(session, table.planIndex("price", options.with("type", "btree"))), NONE);
    }

    private static void upkeep(Session session, Table table) {
        fails(ArithmeticException.class, "mine", () -> table.optimize(NONE, plan -> {
            throw new ArithmeticException("mine");
        }));
        List<Segment> elsewhere = new ArrayList<>();
        JsonNode report = table.optimize(NONE, plan -> elsewhere.addAll(run(session, plan)));
        check(report.get("rows_indexed").asInt() == 250 && !elsewhere.isEmpty(), report);
        check(table.verify().get("ok").asBoolean(), "verify");
        check(table.dropIndex("embedding", NONE).get("segments_removed").asInt() > 0, "drop");
        check(table.info().get("indexes").isEmpty(), table.info());
        check(table.gc(Options.of("dry_run", true)).get("dry_run").asBoolean(), "gc");
    }

    private static void errors(Session session, Table table, String uri, String damaged) {
        Class<?> invalid = InvalidArgumentException.class;
        fails(NotFoundException.class, "😀", () -> session.table(uri + "😀"));
        fails(invalid, "NUL", () -> session.table(uri + "\0x"));
        fails(invalid, "surrogate", () -> Options.of("where", "\ud83d"));
        fails(invalid, "where cannot be null", () -> Options.of("where", null));
        fails(invalid, "partition is empty", () -> Options.of("partition", List.of()));
        fails(invalid, "single value", () -> Options.of("where", List.of("a", "b")));
        fails(invalid, "lots", () -> Session.open(Options.of("memory", "lots")));
        fails(invalid, "length 4", () -> table.search("embedding", QUERIES, NONE));
        fails(invalid, "query 1", () -> table.search("embedding", new float[][] {{1}, {}}, NONE));
        fails(invalid, "no query", () -> table.search("embedding", NONE));
        fails(BadDataException.class, "", () -> new Plan("{").tasks());
        fails(invalid, "not a segment", () -> table.commit(List.of(new Segment("[]")), NONE));
        check(!Options.of("storage.token", "secret").toString().contains("secret"), "a secret");
        try (Table stale = session.table(uri); Table broken = session.table(damaged)) {
            table.buildIndex("embedding", NONE);
            fails(ConflictException.class, "",
                    () -> stale.buildIndex("price", Options.of("if_latest", true)));
            stale.refresh();
            check(stale.version() == table.version(), stale.version());
            Rows rows = broken.query(NONE);
            fails(BadDataException.class, "part-0", () -> count(rows));
        }
        table.search("embedding",
                Options.of("like_row", 1).with("recall", 0.5).with("option.nprobe", 1)).close();
    }

    private static void closing(String uri) {
        Class<?> closed = IllegalStateException.class;
        for (int round = 0; round < 30; round++) {
            Session session = Session.open();
            Table table = session.table(uri);
            session.close();
            fails(closed, "session is closed", () -> session.table(uri));
            Rows rows = table.query(NONE);
            CompletableFuture<Void> started = new CompletableFuture<>();
            CompletableFuture<Void> searching = CompletableFuture.runAsync(
                    () -> fails(closed, "table is closed", () -> {
                        while (count(table.search("embedding", QUERIES, NONE)) == 20) {
                            started.complete(null);
                        }
                    }));
            CompletableFuture.anyOf(started, searching).join();
            table.close();
            table.close();
            searching.join();
            check(count(rows) == 2000, "rows outlive their table");
            rows.close();
            fails(closed, "reader is closed", rows::loadNextBatch);
            fails(closed, "reader is closed", rows::report);
            fails(closed, "table is closed", table::version);
        }
    }

    /** The table is one whose exact join takes minutes. */
    private static void interruption(Session session, Table table) throws InterruptedException {
        Options exact = Options.of("exact", true).with("k", 1);
        List<Consumer<Thread>> ways = List.of(Thread::interrupt, thread -> session.cancel());
        for (Consumer<Thread> cancel : ways) {
            AtomicReference<Boolean> isInterrupted = new AtomicReference<>();
            Thread thread = new Thread(() -> {
                fails(CancelledException.class, "", () -> count(table.join("v", exact)));
                isInterrupted.set(Thread.interrupted());
            });
            thread.start();
            for (thread.join(500); thread.isAlive(); thread.join(100)) {
                cancel.accept(thread);
            }
            check(isInterrupted.get() == (cancel == ways.get(0)), "the interrupt flag");
        }
        fails(TimedOutException.class, "timeout",
                () -> table.join("v", exact.with("timeout", Duration.ofMillis(50))));
        check(count(table.query(Options.of("limit", 3))) == 3, "the table still works");
    }

    /** Prints each call with each key that it takes. A last, unknown key keeps it from running. */
    private static void options(Session session, Table table, String uri, String[] keys) {
        Map<String, Consumer<Options>> calls = Map.ofEntries(
                Map.entry("session", Session::open),
                Map.entry("table", given -> session.table(uri, given)),
                Map.entry("search", given -> table.search("v", QUERIES, given)),
                Map.entry("join", given -> table.join("v", given)),
                Map.entry("query", table::query),
                Map.entry("build", given -> table.buildIndex("v", given)),
                Map.entry("plan", given -> table.planIndex("v", given)),
                Map.entry("segment plan", given -> table.planSegments(List.of(), given)),
                Map.entry("commit", given -> table.commit(List.of(), given)),
                Map.entry("drop", given -> table.dropIndex("v", given)),
                Map.entry("optimize", table::optimize),
                Map.entry("gc", table::gc));
        calls.forEach((name, call) -> {
            for (String key : keys) {
                try {
                    call.accept(Options.of(key, "1").with("zzz", "1"));
                } catch (InvalidArgumentException error) {
                    if (error.getMessage().startsWith("unknown option 'zzz'")) {
                        System.out.println(name + ":" + key);
                    }
                }
            }
        });
    }
}
