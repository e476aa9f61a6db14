package lakedex;

/** The thread was interrupted, and still is; or the session was cancelled. */
public final class CancelledException extends LakedexException {
    private static final long serialVersionUID = 1;

    /** One with this message. */
    public CancelledException(String message) {
        super(message);
    }
}
