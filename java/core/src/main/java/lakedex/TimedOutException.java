package lakedex;

/** A search or a query has passed its {@code timeout}. */
public final class TimedOutException extends LakedexException {
    private static final long serialVersionUID = 1;

    /** One with this message. */
    public TimedOutException(String message) {
        super(message);
    }
}
