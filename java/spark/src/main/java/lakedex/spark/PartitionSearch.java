package lakedex.spark;

import java.util.ArrayList;
import java.util.Iterator;
import java.util.List;
import java.util.NoSuchElementException;
import lakedex.InvalidArgumentException;
import lakedex.Options;
import lakedex.Rows;
import lakedex.Table;
import org.apache.arrow.vector.FieldVector;
import org.apache.arrow.vector.IntVector;
import org.apache.arrow.vector.UInt8Vector;
import org.apache.arrow.vector.types.pojo.Field;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.function.MapPartitionsFunction;
import org.apache.spark.sql.Column;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Encoders;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.RowFactory;
import org.apache.spark.sql.functions;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.util.TaskCompletionListener;

/** Searches for one partition's queries, a batch at a time. */
record PartitionSearch(
        Source source, String column, boolean hasVectors, boolean hasTexts, Options options,
        SparkValues values)
        implements MapPartitionsFunction<Row, Row> {
    private static final int BATCH_QUERIES = 4096;
    // The columns of its input. Its output starts with QUERY and ROW_ID, as a search's rows do.
    private static final int QUERY = 0;
    private static final int VECTOR = 1;
    private static final int TEXT = 2;
    private static final int ROW_ID = 1;

    static Dataset<Row> plan(
            Table table, Source source, String column, Dataset<Row> queries, String vectors,
            String texts, Options options) {
        if (vectors == null && texts == null || options.get("text") != null) {
            throw new InvalidArgumentException(
                    "name the column of the queries that has their vectors, their texts, or both");
        }
        String dates = queries.sparkSession().conf().get("spark.sql.datetime.java8API.enabled");
        PartitionSearch search = new PartitionSearch(source, column, vectors != null, texts != null,
                options, new SparkValues(Boolean.parseBoolean(dates)));
        Dataset<Row> input = queries.select(
                functions.struct(functions.col("*")).as("query"),
                columnOrNull(queries, vectors).cast("array<float>").as("vector"),
                columnOrNull(queries, texts).cast("string").as("text"));
        StructType schema = new StructType()
                .add("_query", input.schema().fields()[QUERY].dataType())
                .add("_row_id", DataTypes.LongType);
        // A search for nothing checks the call here, and has the columns.
        try (Rows none = search.search(table, List.of())) {
            List<Field> fields = none.getVectorSchemaRoot().getSchema().getFields();
            for (Field field : fields.subList(ROW_ID + 1, fields.size())) {
                schema = schema.add(field.getName(), SparkValues.typeOf(field));
            }
        }
        return input.mapPartitions(search, Encoders.row(schema));
    }

    private static Column columnOrNull(Dataset<Row> queries, String name) {
        return name == null ? functions.lit(null) : queries.col(name);
    }

    @Override
    public Iterator<Row> call(Iterator<Row> queries) {
        Hits hits = new Hits(queries);
        TaskContext.get().addTaskCompletionListener(hits);
        return hits;
    }

    private Rows search(Table table, List<Row> queries) {
        Options all = hasTexts ? options.with("_has_text", true) : options;
        if (hasTexts && !queries.isEmpty()) {
            all = all.with("text", queries.stream().map(row -> row.getString(TEXT)).toList());
        }
        if (!hasVectors) {
            return table.search(column, all);
        }
        float[][] vectors = queries.stream().map(PartitionSearch::vectorOf).toArray(float[][]::new);
        return table.search(column, vectors, all);
    }

    private static float[] vectorOf(Row query) {
        List<Float> items = query.getList(VECTOR);
        float[] vector = new float[items.size()];
        int at = 0;
        for (Float item : items) {
            if (item == null) {
                throw new InvalidArgumentException("a query vector holds a null");
            }
            vector[at++] = item;
        }
        return vector;
    }

    private final class Hits implements Iterator<Row>, TaskCompletionListener {
        private final Iterator<Row> queries;
        private final List<Row> batch = new ArrayList<>();
        private Table table;
        private Rows rows;
        private List<FieldVector> columns;
        private int next;
        private int count;

        Hits(Iterator<Row> queries) {
            this.queries = queries;
        }

        @Override
        public boolean hasNext() {
            while (next == count) {
                if (rows != null && rows.loadNextBatch()) {
                    columns = rows.getVectorSchemaRoot().getFieldVectors();
                    count = rows.getVectorSchemaRoot().getRowCount();
                    next = 0;
                } else if (!searchNextBatch()) {
                    return false;
                }
            }
            return true;
        }

        @Override
        public Row next() {
            if (!hasNext()) {
                throw new NoSuchElementException();
            }
            Object[] cells = new Object[columns.size()];
            cells[QUERY] = batch.get(((IntVector) columns.get(QUERY)).get(next)).get(QUERY);
            cells[ROW_ID] = ((UInt8Vector) columns.get(ROW_ID)).get(next);
            for (int at = ROW_ID + 1; at < cells.length; at++) {
                cells[at] = values.valueAt(columns.get(at), next);
            }
            next++;
            return RowFactory.create(cells);
        }

        @Override
        public void onTaskCompletion(TaskContext context) {
            closeRows();
            if (table != null) {
                table.close();
            }
        }

        private boolean searchNextBatch() {
            closeRows();
            batch.clear();
            while (batch.size() < BATCH_QUERIES && queries.hasNext()) {
                Row query = queries.next();
                if (!(hasVectors && query.isNullAt(VECTOR) || hasTexts && query.isNullAt(TEXT))) {
                    batch.add(query);
                }
            }
            if (batch.isEmpty()) {
                return false;
            }
            table = table == null ? source.open() : table;
            rows = search(table, batch);
            return true;
        }

        private void closeRows() {
            if (rows != null) {
                rows.close();
            }
            rows = null;
        }
    }
}
