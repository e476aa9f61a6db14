package lakedex;

import java.io.Serializable;

/**
 * All that a worker needs to build one segment.
 *
 * @param json a plan that holds this task alone
 */
public record Task(String json) implements Serializable {
    /** Writes the segment's files. A task that has finished before returns its segment. */
    public Segment run(Session session) {
        return session.build(this);
    }
}
