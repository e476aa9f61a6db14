package lakedex.spark;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.Serializable;
import lakedex.ConflictException;
import lakedex.Options;
import lakedex.Session;
import lakedex.Table;

/** A table that has the same rows and columns on every executor as on the driver, or fails. */
record Source(String uri, Options sessionOptions, Options tableOptions, long version, String state)
        implements Serializable {
    static Source of(Table table, String uri, Options sessionOptions, Options tableOptions) {
        return new Source(uri, sessionOptions, tableOptions, table.version(), stateOf(table));
    }

    Table open() {
        try (Session session = Session.open(sessionOptions)) {
            // Not by number at first: an Iceberg snapshot lacks the schemas that followed it.
            Table table = session.table(uri, tableOptions);
            if (version > 0 && table.version() != version) {
                table.close();
                table = session.table(uri, tableOptions.with("at", version));
            }
            if (stateOf(table).equals(state)) {
                return table;
            }
            table.close();
            throw new ConflictException(uri + " has changed since the search was planned");
        }
    }

    private static String stateOf(Table table) {
        JsonNode info = table.info();
        return info.get("version") + " " + info.get("_fingerprint") + " " + info.get("columns");
    }
}
