package lakedex;

/** Another writer has changed the table. */
public final class ConflictException extends LakedexException {
    private static final long serialVersionUID = 1;

    /** One with this message. */
    public ConflictException(String message) {
        super(message);
    }
}
