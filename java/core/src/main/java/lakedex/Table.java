package lakedex;

import com.fasterxml.jackson.databind.JsonNode;
import java.util.Collection;
import java.util.function.Consumer;
import java.util.function.LongFunction;
import java.util.function.Supplier;
import lakedex.Native.ColumnCall;
import lakedex.Native.TableCall;
import org.apache.arrow.memory.BufferAllocator;

/**
 * One version of a table. It may be used from many threads at once. Each method takes the options
 * of the command of the same name, and a {@link JsonNode} is that command's report.
 */
public final class Table implements AutoCloseable {
    private final Handle handle;
    private final Supplier<BufferAllocator> allocator;

    Table(long address, Supplier<BufferAllocator> allocator) {
        handle = new Handle("table", address, Native::tableClose);
        this.allocator = allocator;
    }

    /** The version that calls see. It moves with this object's commits and {@link #refresh}. */
    public long version() {
        return handle.use(Native::tableVersion);
    }

    /** Moves to the newest version. What has not changed stays in the cache. */
    public void refresh() {
        handle.call(own -> {
            Native.tableRefresh(own);
            return null;
        });
    }

    /** Columns, indexes, segments, and their covered, uncovered and stale rows. */
    public JsonNode info() {
        return report(TableCall.INFO, Options.NONE, null);
    }

    /** Reads a column's indexes and values into the cache, as far as it has room. */
    public JsonNode warm(String column) {
        return report(ColumnCall.WARM, column, Options.NONE);
    }

    /** Searches by the option {@code text} or {@code like_row}. */
    public Rows search(String column, Options options) {
        if (options.get("text") == null && options.get("like_row") == null
                && options.get("_has_text") == null) {
            throw new InvalidArgumentException(
                    "there is no query: give vectors or like_row, or text");
        }
        return rows(own -> Native.search(own, Native.bytes(column), null, 0, 0, options.pairs()));
    }

    /** The nearest rows to one vector. With the option {@code text}, the search is hybrid. */
    public Rows search(String column, float[] query, Options options) {
        return search(column, new float[][] {query}, options);
    }

    /** The nearest rows to each vector: {@code _query, _row_id, _distance} and those selected. */
    public Rows search(String column, float[][] queries, Options options) {
        int count = queries.length;
        int dimension = count > 0 ? queries[0].length : 0;
        float[] values = new float[Math.multiplyExact(count, dimension)];
        for (int at = 0; at < count; at++) {
            if (queries[at].length != dimension) {
                throw new InvalidArgumentException("query " + at + " has length "
                        + queries[at].length + ", but query 0 has length " + dimension);
            }
            System.arraycopy(queries[at], 0, values, at * dimension, dimension);
        }
        byte[] name = Native.bytes(column);
        return rows(own -> Native.search(own, name, values, count, dimension, options.pairs()));
    }

    /** For each row, the nearest other rows. The join runs as its rows are read. */
    public Rows join(String column, Options options) {
        return rows(own -> Native.join(own, Native.bytes(column), 0, null, options.pairs()));
    }

    /** For each row, the nearest rows of {@code other}, which the filter and selection are of. */
    public Rows join(String column, Table other, String otherColumn, Options options) {
        return rows(own -> other.handle.call(searched -> Native.join(
                own, Native.bytes(column), searched, Native.bytes(otherColumn), options.pairs())));
    }

    /** The rows that meet the option {@code where}. */
    public Rows query(Options options) {
        return rows(own -> Native.onTable(TableCall.QUERY.ordinal(), own, options.pairs(), null));
    }

    /** Indexes the rows that are not covered yet, and commits. */
    public JsonNode buildIndex(String column, Options options) {
        return report(ColumnCall.BUILD_INDEX, column, options);
    }

    /** Removes an index in a new version. Its files stay for older versions until {@link #gc}. */
    public JsonNode dropIndex(String column, Options options) {
        return report(ColumnCall.DROP_INDEX, column, options);
    }

    /** Covers new rows, rebuilds stale segments, merges small ones and drops dead ones. */
    public JsonNode optimize(Options options) {
        return optimize(options, null);
    }

    /**
     * Optimizes with the help of other machines. {@code runner} gets each plan, and may have its
     * tasks run anywhere; this call runs those that are left. What it throws ends the call.
     */
    public JsonNode optimize(Options options, Consumer<Plan> runner) {
        return report(TableCall.OPTIMIZE, options, runner);
    }

    /** Checks every segment. Faults do not throw: see the report's "ok" and "problems". */
    public JsonNode verify() {
        return report(TableCall.VERIFY, Options.NONE, null);
    }

    /** Deletes lakedex's own files that no version, tag, branch or running job names. */
    public JsonNode gc(Options options) {
        return report(TableCall.GC, options, null);
    }

    /** Trains the model and splits a build into tasks. Takes the options of a build. */
    public Plan planIndex(String column, Options options) {
        return plan(Native.bytes(column), null, options);
    }

    /** Tasks that merge segments up to about the option {@code target_bytes} each. */
    public Plan planSegments(Collection<Segment> segments, Options options) {
        return plan(null, documents(segments), options);
    }

    /** Adds the segments in one new version, all of them or none. */
    public JsonNode commit(Collection<Segment> segments, Options options) {
        byte[][] documents = documents(segments);
        return Native.finish(handle.call(own -> Native.commit(own, documents, options.pairs())));
    }

    /** Lets go of the table. Calls that are running and rows that are open keep working. */
    @Override
    public void close() {
        handle.close();
    }

    private static byte[][] documents(Collection<Segment> segments) {
        return segments.stream().map(each -> Native.bytes(each.json())).toArray(byte[][]::new);
    }

    private Plan plan(byte[] column, byte[][] segments, Options options) {
        byte[] json = handle.call(own -> Native.plan(own, column, segments, options.pairs()));
        return new Plan(Native.text(json));
    }

    private Rows rows(LongFunction<Long> call) {
        return new Rows(allocator.get(), handle.call(call));
    }

    private JsonNode report(TableCall call, Options options, Consumer<Plan> runner) {
        return Native.finish(
                handle.call(own -> Native.onTable(call.ordinal(), own, options.pairs(), runner)));
    }

    private JsonNode report(ColumnCall call, String column, Options options) {
        byte[] name = Native.bytes(column);
        return Native.finish(
                handle.call(own -> Native.onColumn(call.ordinal(), own, name, options.pairs())));
    }
}
