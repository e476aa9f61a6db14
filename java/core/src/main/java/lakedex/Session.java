package lakedex;

import com.fasterxml.jackson.databind.JsonNode;
import java.util.Objects;
import java.util.function.Supplier;
import org.apache.arrow.memory.BufferAllocator;
import org.apache.arrow.memory.RootAllocator;

/** Threads, a memory budget, caches and plugins. It may be used from many threads at once. */
public final class Session implements AutoCloseable {
    /** Made on first use, so that a program that only builds needs no access to java.nio. */
    private static final class Shared {
        static final BufferAllocator ALLOCATOR = new RootAllocator();
    }

    private final Handle handle;
    private final Supplier<BufferAllocator> allocator;

    private Session(Options options, Supplier<BufferAllocator> allocator) {
        handle = new Handle("session", Native.sessionOpen(options.pairs()), Native::sessionClose);
        this.allocator = allocator;
    }

    /** A session with a thread for each core, and half of the machine's memory. */
    public static Session open() {
        return open(Options.NONE);
    }

    /** A session with options such as {@code threads}, {@code memory} and {@code storage}. */
    public static Session open(Options options) {
        return new Session(options, () -> Shared.ALLOCATOR);
    }

    /** A session whose rows are accounted to {@code allocator}. */
    public static Session open(Options options, BufferAllocator allocator) {
        Objects.requireNonNull(allocator);
        return new Session(options, () -> allocator);
    }

    /** The version of the native library. */
    public static String libraryVersion() {
        return Native.text(Native.version());
    }

    /** Opens a table at its newest version, by its path, URL or name in the session's catalog. */
    public Table table(String uri) {
        return table(uri, Options.NONE);
    }

    /** Opens a table with {@code at}, {@code index_location} or {@code refresh_every}. */
    public Table table(String uri, Options options) {
        long table = handle.call(own -> Native.tableOpen(own, Native.bytes(uri), options.pairs()));
        return new Table(table, allocator);
    }

    /** The cache's bytes, entries, hits, misses and evictions, and the memory in use. */
    public JsonNode stats() {
        return Native.finish(handle.use(Native::sessionStats));
    }

    /** Makes the calls that are running in this session throw {@link CancelledException}. */
    public void cancel() {
        handle.use(own -> {
            Native.sessionCancel(own);
            return null;
        });
    }

    /** Lets go of the session. Tables that are open keep working. */
    @Override
    public void close() {
        handle.close();
    }

    Segment build(Task task) {
        byte[] json = Native.bytes(task.json());
        return new Segment(Native.text(handle.call(own -> Native.buildSegment(own, json))));
    }
}
