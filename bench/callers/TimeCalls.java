import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.function.IntFunction;
import lakedex.Options;
import lakedex.Rows;
import lakedex.Session;
import lakedex.Table;

/** What time_calls.c does, from Java. */
public final class TimeCalls {
    private static final int CALLS = 200;
    /** Enough for the compiler to have done its work. */
    private static final int PASSES = 30;

    private TimeCalls() {
    }

    private static double time(IntFunction<Rows> call) {
        long best = Long.MAX_VALUE;
        for (int pass = 0; pass < PASSES; pass++) {
            long start = System.nanoTime();
            for (int number = 0; number < CALLS; number++) {
                try (Rows rows = call.apply(number)) {
                    while (rows.loadNextBatch()) {
                        rows.getVectorSchemaRoot().getRowCount();
                    }
                }
            }
            best = Math.min(best, System.nanoTime() - start);
        }
        return best / 1e3 / CALLS;
    }

    /**
     * Prints three times.
     *
     * @param arguments the table, the file of queries, and their dimension
     * @throws IOException if that file cannot be read
     */
    public static void main(String[] arguments) throws IOException {
        var bytes = ByteBuffer.wrap(Files.readAllBytes(Path.of(arguments[1])));
        var floats = bytes.order(ByteOrder.nativeOrder()).asFloatBuffer();
        float[][] queries = new float[CALLS][Integer.parseInt(arguments[2])];
        for (float[] query : queries) {
            floats.get(query);
        }
        Options id = Options.of("select", List.of("id"));
        try (Session session = Session.open(); Table table = session.table(arguments[0])) {
            System.out.println(time(number -> table.search("v", queries[number], id)));
            System.out.println(time(number -> table.query(id.with("where", "id = " + number))));
            System.out.println(time(number -> table.search("words", id.with("text", "w" + number))));
        }
    }
}
