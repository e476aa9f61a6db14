package lakedex;

/** A valid table or file that lakedex cannot handle. */
public final class UnsupportedException extends LakedexException {
    private static final long serialVersionUID = 1;

    /** One with this message. */
    public UnsupportedException(String message) {
        super(message);
    }
}
