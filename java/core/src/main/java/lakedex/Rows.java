package lakedex;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.io.UncheckedIOException;
import org.apache.arrow.c.ArrowArray;
import org.apache.arrow.c.ArrowSchema;
import org.apache.arrow.c.Data;
import org.apache.arrow.memory.BufferAllocator;
import org.apache.arrow.vector.VectorSchemaRoot;
import org.apache.arrow.vector.ipc.ArrowReader;
import org.apache.arrow.vector.types.pojo.Schema;

/**
 * The rows of a search, join or query, as an Arrow reader. The table's columns are read as the
 * batches are. It outlives its table, and must be closed. Its vectors belong to one thread.
 */
public final class Rows extends ArrowReader {
    private final Handle result;
    private final Handle stream;
    private long bytesRead;

    Rows(BufferAllocator allocator, long address) {
        super(allocator);
        result = new Handle("reader", address, Native::resultFree);
        stream = new Handle("reader", result.use(Native::streamOpen), Native::streamClose);
    }

    /** What the call did. That of a query is complete once its rows have been read. */
    public synchronized JsonNode report() {
        return result.use(Native::report);
    }

    @Override
    public synchronized VectorSchemaRoot getVectorSchemaRoot() {
        stream.checkOpen();
        try {
            return super.getVectorSchemaRoot();
        } catch (IOException cause) {
            throw new UncheckedIOException(cause);
        }
    }

    @Override
    public synchronized boolean loadNextBatch() {
        VectorSchemaRoot root = getVectorSchemaRoot();
        root.clear();
        try (ArrowArray batch = ArrowArray.allocateNew(allocator)) {
            if (!stream.call(own -> Native.streamNext(own, batch.memoryAddress()))) {
                return false;
            }
            Data.importIntoVectorSchemaRoot(allocator, batch, root, this);
        }
        root.getFieldVectors().forEach(vector -> bytesRead += vector.getBufferSize());
        return true;
    }

    @Override
    public synchronized long bytesRead() {
        return bytesRead;
    }

    @Override
    public synchronized void close() {
        try {
            super.close();
        } catch (IOException cause) {
            throw new UncheckedIOException(cause);
        }
    }

    @Override
    protected void closeReadSource() {
        stream.close();
        result.close();
    }

    @Override
    protected Schema readSchema() {
        try (ArrowSchema schema = ArrowSchema.allocateNew(allocator)) {
            return stream.use(own -> {
                Native.streamSchema(own, schema.memoryAddress());
                return Data.importSchema(allocator, schema, null);
            });
        }
    }
}
