package lakedex;

/** There is no such table, version or file. */
public final class NotFoundException extends LakedexException {
    private static final long serialVersionUID = 1;

    /** One with this message. */
    public NotFoundException(String message) {
        super(message);
    }
}
