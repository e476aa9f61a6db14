package lakedex;

import java.io.Serializable;

/**
 * A part of an index that has been built, for {@link Table#commit} or {@link Table#planSegments}.
 *
 * @param json the document that {@code lakedex segment build} prints
 */
public record Segment(String json) implements Serializable {}
