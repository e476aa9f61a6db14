package lakedex;

import java.lang.ref.Cleaner;
import java.util.function.LongConsumer;
import java.util.function.LongFunction;

/** A native handle. It is freed once it is closed or unreachable, and no call is using it. */
final class Handle {
    private static final Cleaner CLEANER = Cleaner.create();

    private final String name;
    private final long address;
    private final Cleaner.Cleanable cleanable;
    private int users;
    private boolean isClosed;

    Handle(String name, long address, LongConsumer free) {
        this.name = name;
        this.address = address;
        cleanable = CLEANER.register(this, () -> free.accept(address));
    }

    /** Runs a call that may take long, which an interrupted thread does not begin. */
    <T> T call(LongFunction<T> call) {
        if (Thread.currentThread().isInterrupted()) {
            throw new CancelledException("cancelled");
        }
        return use(call);
    }

    <T> T use(LongFunction<T> call) {
        synchronized (this) {
            checkOpen();
            users++;
        }
        try {
            return call.apply(address);
        } finally {
            leave(1, false);
        }
    }

    synchronized void checkOpen() {
        if (isClosed) {
            throw new IllegalStateException("this " + name + " is closed");
        }
    }

    void close() {
        leave(0, true);
    }

    private void leave(int leaving, boolean closes) {
        boolean isDone;
        synchronized (this) {
            users -= leaving;
            isClosed |= closes;
            isDone = isClosed && users == 0;
        }
        if (isDone) {
            cleanable.clean();
        }
    }
}
