package lakedex;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.function.Consumer;

/** The functions of lakedex.h. An address must come from a {@link Handle} that is in use. */
final class Native {
    /** In the order of the functions in calls.c. */
    enum TableCall { INFO, QUERY, OPTIMIZE, VERIFY, GC }

    /** In the order of the functions in calls.c. */
    enum ColumnCall { BUILD_INDEX, DROP_INDEX, WARM }

    private static final ObjectMapper JSON = new ObjectMapper();

    static {
        try {
            load();
        } catch (IOException cause) {
            throw new UncheckedIOException("lakedex cannot unpack its native library", cause);
        }
        initialize();
    }

    private Native() {}

    /** The files go to a private folder, and are not needed once they are loaded. */
    private static void load() throws IOException {
        String system = System.getProperty("os.name").equals("Linux") ? "linux" : "other";
        String platform = system + "-" + System.getProperty("os.arch");
        List<String> names = List.of("liblakedex.so.0", "liblakedex_jni.so");
        Path folder = Files.createTempDirectory("lakedex").toAbsolutePath();
        try {
            for (String name : names) {
                String resource = platform + "/" + name;
                try (InputStream library = Native.class.getResourceAsStream(resource)) {
                    if (library == null) {
                        throw new UnsatisfiedLinkError("this jar has no library for " + platform
                                + "; run `make java` on such a machine");
                    }
                    Files.copy(library, folder.resolve(name));
                }
            }
            System.load(folder.resolve(names.get(1)).toString());
        } finally {
            for (String name : names) {
                Files.deleteIfExists(folder.resolve(name));
            }
            Files.delete(folder);
        }
    }

    static String text(byte[] bytes) {
        return new String(bytes, StandardCharsets.UTF_8);
    }

    /** Refuses what C would read as another text. */
    static byte[] bytes(String text) {
        if (text.codePoints().anyMatch(c -> c == 0 || c >= 0xD800 && c <= 0xDFFF)) {
            throw new InvalidArgumentException("a text holds a NUL or half of a surrogate pair");
        }
        return text.getBytes(StandardCharsets.UTF_8);
    }

    static String toJson(Object value) {
        return JSON.valueToTree(value).toString();
    }

    static JsonNode report(long result) {
        try {
            return JSON.readTree(resultReport(result));
        } catch (IOException cause) {
            throw new UncheckedIOException(cause);
        }
    }

    /** The report of a result, which is freed. */
    static JsonNode finish(long result) {
        try {
            return report(result);
        } finally {
            resultFree(result);
        }
    }

    // The library calls these four.

    private static void fail(int status, byte[] message) {
        throw LakedexException.of(status, text(message));
    }

    private static boolean isInterrupted() {
        return Thread.currentThread().isInterrupted();
    }

    private static void warn(byte[] message) {
        System.getLogger("lakedex").log(System.Logger.Level.WARNING, text(message));
    }

    private static void runTasks(Consumer<Plan> runner, byte[] plan) {
        runner.accept(new Plan(text(plan)));
    }

    private static native void initialize();

    static native byte[] version();

    static native long sessionOpen(byte[][] options);

    static native void sessionCancel(long session);

    static native long sessionStats(long session);

    static native void sessionClose(long session);

    static native long tableOpen(long session, byte[] uri, byte[][] options);

    static native long tableVersion(long table);

    static native void tableRefresh(long table);

    static native void tableClose(long table);

    static native long onTable(int call, long table, byte[][] options, Consumer<Plan> runner);

    static native long onColumn(int call, long table, byte[] column, byte[][] options);

    static native long search(
            long table, byte[] column, float[] queries, int count, int dimension, byte[][] options);

    static native long join(
            long table, byte[] column, long other, byte[] otherColumn, byte[][] options);

    static native byte[] plan(long table, byte[] column, byte[][] segments, byte[][] options);

    static native byte[][] tasks(byte[] plan);

    static native byte[] buildSegment(long session, byte[] task);

    static native long commit(long table, byte[][] segments, byte[][] options);

    private static native byte[] resultReport(long result);

    static native void resultFree(long result);

    static native long streamOpen(long result);

    static native void streamSchema(long stream, long schema);

    static native boolean streamNext(long stream, long array);

    static native void streamClose(long stream);
}
