package lakedex;

import java.io.Serializable;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;

/**
 * The options of a call; immutable. Keys are the command's flags with underscores, and go to the
 * library as they are, which refuses those that a call does not know.
 *
 * <pre>{@code
 * Options.of("k", 5).with("select", List.of("title")).with("option", Map.of("nprobe", 32))
 * }</pre>
 */
public final class Options implements Serializable {
    /** No options. */
    public static final Options NONE = new Options(new LinkedHashMap<>());

    private static final long serialVersionUID = 1;
    private static final Set<String> REPEATING = Set.of("select", "text", "partition", "plugin");

    private final LinkedHashMap<String, byte[][]> values;

    private Options(LinkedHashMap<String, byte[][]> values) {
        this.values = values;
    }

    /** The same as {@code NONE.with(key, value)}. */
    public static Options of(String key, Object value) {
        return NONE.with(key, value);
    }

    /**
     * These options, with another value for one key.
     *
     * @param value a string, number, boolean, path or {@link Duration}; a collection of those for
     *     {@code select}, {@code text}, {@code partition}, {@code plugin} and {@code param.NAME};
     *     a map for {@code option}, {@code param}, {@code storage} and {@code catalog}, which sets
     *     the key {@code KEY.NAME} for each entry; a {@code long[]} for {@code param_ids.NAME}; a
     *     {@code byte[]} for {@code substrait}
     */
    public Options with(String key, Object value) {
        if (value instanceof Map<?, ?> entries) {
            Options result = this;
            for (Map.Entry<?, ?> entry : entries.entrySet()) {
                result = result.with(key + "." + entry.getKey(), entry.getValue());
            }
            return result;
        }
        LinkedHashMap<String, byte[][]> changed = new LinkedHashMap<>(values);
        changed.put(key, encodeAll(key, value));
        return new Options(changed);
    }

    /** These options without one key. */
    public Options without(String key) {
        LinkedHashMap<String, byte[][]> changed = new LinkedHashMap<>(values);
        changed.remove(key);
        return new Options(changed);
    }

    /** The text of a key's first value, or null. */
    public String get(String key) {
        return values.containsKey(key) ? Native.text(values.get(key)[0]) : null;
    }

    /** Names only the keys, since values may be secrets. */
    @Override
    public String toString() {
        return "Options" + values.keySet();
    }

    /** Keys and values in turn. */
    byte[][] pairs() {
        List<byte[]> pairs = new ArrayList<>();
        values.forEach((key, items) -> {
            for (byte[] item : items) {
                pairs.add(Native.bytes(key));
                pairs.add(item);
            }
        });
        return pairs.toArray(byte[][]::new);
    }

    private static byte[][] encodeAll(String key, Object value) {
        if (!(value instanceof Collection<?> items)) {
            return new byte[][] {encode(key, value)};
        }
        if (key.startsWith("param.")) {
            List<?> plain = items.stream().map(Options::forJson).toList();
            return new byte[][] {Native.bytes(Native.toJson(plain))};
        }
        // Left out, the key partition would stand for every partition.
        if (items.isEmpty() || !REPEATING.contains(key)) {
            throw new InvalidArgumentException(
                    key + (REPEATING.contains(key) ? " is empty" : " must be a single value"));
        }
        return items.stream().map(item -> encode(key, item)).toArray(byte[][]::new);
    }

    private static Object forJson(Object item) {
        boolean isPlain = item == null || item instanceof Number || item instanceof Boolean;
        return isPlain ? item : Native.text(encode("an item of a parameter", item));
    }

    private static byte[] encode(String key, Object value) {
        if (value instanceof byte[] bytes && key.equals("substrait")) {
            return bytes.clone();
        }
        if (value instanceof long[] ids && key.startsWith("param_ids.")) {
            ByteBuffer buffer = ByteBuffer.allocate(Math.multiplyExact(ids.length, Long.BYTES));
            buffer.order(ByteOrder.nativeOrder()).asLongBuffer().put(ids);
            return buffer.array();
        }
        if (value == null || value.getClass().isArray() || key.startsWith("param_ids.")) {
            throw new InvalidArgumentException(key + " cannot be "
                    + (value == null ? "null" : "a " + value.getClass().getSimpleName()));
        }
        return Native.bytes(value instanceof Duration time
                ? time.plusNanos(999_999).toMillis() + "ms"
                : value.toString());
    }
}
