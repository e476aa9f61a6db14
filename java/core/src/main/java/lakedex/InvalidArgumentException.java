package lakedex;

/** A wrong call: an option, a column, a query. */
public final class InvalidArgumentException extends LakedexException {
    private static final long serialVersionUID = 1;

    /** One with this message. */
    public InvalidArgumentException(String message) {
        super(message);
    }
}
