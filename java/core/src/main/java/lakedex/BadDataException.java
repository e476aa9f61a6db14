package lakedex;

/** A damaged file, or a value that cannot be indexed. */
public final class BadDataException extends LakedexException {
    private static final long serialVersionUID = 1;

    /** One with this message. */
    public BadDataException(String message) {
        super(message);
    }
}
