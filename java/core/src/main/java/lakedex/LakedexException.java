package lakedex;

/**
 * A call has failed. The message names the cause and, where there is one, the remedy. This class
 * itself stands for a failure of I/O or a want of memory, after which the call may be made again.
 */
public class LakedexException extends RuntimeException {
    private static final long serialVersionUID = 1;

    /** One with this message. */
    public LakedexException(String message) {
        super(message);
    }

    /** The exception for an {@code ldx_status}. */
    static LakedexException of(int status, String message) {
        return switch (status) {
            case 1 -> new InvalidArgumentException(message);
            case 2 -> new NotFoundException(message);
            case 3 -> new UnsupportedException(message);
            case 4 -> new BadDataException(message);
            case 5 -> new ConflictException(message);
            case 8 -> new CancelledException(message);
            case 10 -> new TimedOutException(message);
            default -> new LakedexException(message);
        };
    }
}
