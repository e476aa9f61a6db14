package lakedex;

import java.io.Serializable;
import java.util.Arrays;
import java.util.List;

/**
 * A build or a merge, split into tasks that may run anywhere.
 *
 * @param json the document that {@code lakedex plan} prints; it holds no credentials
 */
public record Plan(String json) implements Serializable {
    /** The tasks; none when every row is covered already. */
    public List<Task> tasks() {
        return Arrays.stream(Native.tasks(Native.bytes(json)))
                .map(task -> new Task(Native.text(task)))
                .toList();
    }
}
