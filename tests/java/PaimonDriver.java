// Runs Paimon's Java library for the Python tests: one JSON command on each line of standard input,
// one JSON reply on each line of standard output. See tests/python/support/java.py.

import static org.apache.paimon.types.DataTypeJsonParser.parseDataType;

import java.io.*;
import java.math.BigDecimal;
import java.nio.charset.StandardCharsets;
import java.time.*;
import java.util.*;
import org.apache.paimon.Snapshot;
import org.apache.paimon.append.AppendCompactCoordinator;
import org.apache.paimon.append.AppendCompactTask;
import org.apache.paimon.append.dataevolution.*;
import org.apache.paimon.catalog.*;
import org.apache.paimon.data.*;
import org.apache.paimon.deletionvectors.*;
import org.apache.paimon.deletionvectors.append.BaseAppendDeleteFileMaintainer;
import org.apache.paimon.disk.IOManager;
import org.apache.paimon.fs.Path;
import org.apache.paimon.fs.local.LocalFileIO;
import org.apache.paimon.globalindex.*;
import org.apache.paimon.globalindex.sorted.*;
import org.apache.paimon.index.IndexFileMeta;
import org.apache.paimon.io.*;
import org.apache.paimon.manifest.*;
import org.apache.paimon.operation.*;
import org.apache.paimon.options.*;
import org.apache.paimon.predicate.*;
import org.apache.paimon.schema.*;
import org.apache.paimon.shade.jackson2.com.fasterxml.jackson.core.json.JsonReadFeature;
import org.apache.paimon.shade.jackson2.com.fasterxml.jackson.databind.*;
import org.apache.paimon.table.*;
import org.apache.paimon.table.sink.*;
import org.apache.paimon.table.source.*;
import org.apache.paimon.types.*;
import org.apache.paimon.utils.InternalRowUtils;

public class PaimonDriver {
    static final ObjectMapper JSON =
            new ObjectMapper().enable(JsonReadFeature.ALLOW_NON_NUMERIC_NUMBERS.mappedFeature());

    public static void main(String[] arguments) throws IOException {
        PrintStream replies = new PrintStream(System.out, true, StandardCharsets.UTF_8);
        System.setOut(System.err);
        BufferedReader input =
                new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = input.readLine()) != null; ) {
            Map<String, Object> reply = new HashMap<>();
            try {
                reply.put("result", run(JSON.readTree(line)));
            } catch (Throwable failure) {
                StringWriter trace = new StringWriter();
                failure.printStackTrace(new PrintWriter(trace));
                reply.put("error", trace.toString());
            }
            replies.println(JSON.writeValueAsString(reply));
        }
        System.exit(0);
    }

    static Object run(JsonNode command) throws Exception {
        Path path = new Path(command.get("path").asText());
        String name = command.get("command").asText();
        if (name.equals("create")) {
            create(path, command);
            return null;
        }
        FileStoreTable table =
                FileStoreTableFactory.create(LocalFileIO.create(), path).copy(options(command));
        switch (name) {
            case "write" -> write(table, command);
            case "delete" -> delete(table, command.get("row_ids"));
            case "compact" -> compact(table);
            case "materialize_deletions" -> materializeDeletions(table);
            case "reassign_row_ids" -> new DataEvolutionRowIdReassigner(table).reassign();
            case "alter" -> table.schemaManager().commitChanges(schemaChange(command));
            case "expire" -> expire(table, command.get("keep").asInt());
            case "restore" -> {
                try (var commit = table.newCommit("restore")) {
                    commit.rollbackToAsLatest(table.tagManager().getOrThrow(command.get("tag").asText()));
                }
            }
            case "remove_orphans" ->
                    new LocalOrphanFilesClean(table, System.currentTimeMillis()).clean();
            case "build_index" -> buildIndex(table, command);
            case "query" -> {
                return query(table, command);
            }
            case "read" -> {
                return read(table);
            }
            case "options" -> {
                return table.schemaManager().latest().get().options();
            }
            case "search" -> {
                return search(table, command);
            }
            default -> throw new IllegalArgumentException("no command " + name);
        }
        return null;
    }

    static Map<String, String> options(JsonNode command) {
        Map<String, String> options = new HashMap<>();
        JsonNode given = command.path("options");
        given.fieldNames().forEachRemaining(key -> options.put(key, given.get(key).asText()));
        return options;
    }

    static List<String> texts(JsonNode array) {
        List<String> texts = new ArrayList<>();
        array.forEach(item -> texts.add(item.asText()));
        return texts;
    }

    static void create(Path path, JsonNode command) throws Exception {
        List<DataField> fields = new ArrayList<>();
        for (JsonNode field : command.get("fields"))
            fields.add(DataTypeJsonParser.parseDataField(field));
        Schema schema =
                new Schema(
                        fields,
                        texts(command.get("partition_keys")),
                        texts(command.get("primary_keys")),
                        options(command),
                        null);
        try (Catalog catalog =
                CatalogFactory.createCatalog(CatalogContext.create(path.getParent().getParent()))) {
            String database = path.getParent().getName().replace(".db", "");
            catalog.createDatabase(database, true);
            catalog.createTable(Identifier.create(database, path.getName()), schema, false);
        }
    }

    // Paimon's internal form of a JSON value.
    static Object value(JsonNode json, DataType type) {
        if (json == null || json.isNull()) return null;
        String text = json.asText();
        return switch (type.getTypeRoot()) {
            case BOOLEAN -> json.asBoolean();
            case TINYINT -> (byte) json.asInt();
            case SMALLINT -> (short) json.asInt();
            case INTEGER -> json.asInt();
            case BIGINT -> json.asLong();
            case FLOAT -> (float) json.asDouble();
            case DOUBLE -> json.asDouble();
            case CHAR, VARCHAR -> BinaryString.fromString(text);
            case BINARY, VARBINARY -> HexFormat.of().parseHex(text);
            case DECIMAL -> {
                DecimalType decimal = (DecimalType) type;
                yield Decimal.fromBigDecimal(
                        new BigDecimal(text), decimal.getPrecision(), decimal.getScale());
            }
            case DATE -> (int) LocalDate.parse(text).toEpochDay();
            case TIME_WITHOUT_TIME_ZONE -> (int) (LocalTime.parse(text).toNanoOfDay() / 1_000_000);
            case TIMESTAMP_WITHOUT_TIME_ZONE ->
                    Timestamp.fromLocalDateTime(LocalDateTime.parse(text));
            case TIMESTAMP_WITH_LOCAL_TIME_ZONE ->
                    Timestamp.fromInstant(OffsetDateTime.parse(text).toInstant());
            case ARRAY -> array(json, ((ArrayType) type).getElementType());
            case VECTOR -> {
                DataType element = ((VectorType) type).getElementType();
                yield BinaryVector.fromInternalArray(array(json, element), element);
            }
            case MAP -> map(json, (MapType) type);
            case ROW -> row(json, (RowType) type);
            default -> throw new IllegalArgumentException("no JSON form for " + type);
        };
    }

    static GenericRow row(JsonNode json, RowType type) {
        return GenericRow.of(
                type.getFields().stream().map(f -> value(json.get(f.name()), f.type())).toArray());
    }

    static GenericArray array(JsonNode items, DataType type) {
        List<Object> values = new ArrayList<>();
        items.forEach(item -> values.add(value(item, type)));
        return new GenericArray(values.toArray());
    }

    static GenericMap map(JsonNode pairs, MapType type) {
        Map<Object, Object> map = new LinkedHashMap<>();
        for (JsonNode pair : pairs)
            map.put(value(pair.get(0), type.getKeyType()), value(pair.get(1), type.getValueType()));
        return new GenericMap(map);
    }

    static void commit(BatchWriteBuilder builder, List<CommitMessage> messages) throws Exception {
        try (BatchTableCommit commit = builder.newCommit()) {
            commit.commit(messages);
        }
    }

    static void write(FileStoreTable table, JsonNode command) throws Exception {
        BatchWriteBuilder builder = table.newBatchWriteBuilder();
        if (command.path("overwrite").asBoolean()) builder = builder.withOverwrite();
        try (IOManager spill = IOManager.create(System.getProperty("java.io.tmpdir"));
                BatchTableWrite write = builder.newWrite()) {
            write.withIOManager(spill);
            for (JsonNode json : command.get("rows")) {
                GenericRow row = row(json, table.rowType());
                if (json.path("_deleted").asBoolean()) row.setRowKind(RowKind.DELETE);
                write.write(row);
            }
            if (command.path("compact_fully").asBoolean())
                for (BucketEntry bucket : table.newSnapshotReader().bucketEntries())
                    write.compact(bucket.partition(), bucket.bucket(), true);
            commit(builder, write.prepareCommit());
        }
    }

    // A deletion belongs to the oldest file that has the row.
    static void delete(FileStoreTable table, JsonNode rowIds) throws Exception {
        List<ManifestEntry> files = new ArrayList<>(table.store().newScan().plan().files());
        files.sort(Comparator.comparingLong(entry -> entry.file().maxSequenceNumber()));
        boolean wide = table.coreOptions().deletionVectorBitmap64();
        Map<ManifestEntry, DeletionVector> vectors = new HashMap<>();
        for (JsonNode rowId : rowIds) {
            long id = rowId.asLong();
            ManifestEntry anchor =
                    files.stream().filter(e -> holds(e.file(), id)).findFirst().get();
            vectors.putIfAbsent(
                    anchor, wide ? new Bitmap64DeletionVector() : new BitmapDeletionVector());
            vectors.get(anchor).delete(id - anchor.file().firstRowId());
        }
        Map<BinaryRow, BaseAppendDeleteFileMaintainer> maintainers = new HashMap<>();
        for (ManifestEntry anchor : vectors.keySet()) {
            maintainers
                    .computeIfAbsent(anchor.partition(), partition -> maintainer(table, partition))
                    .notifyNewDeletionVector(anchor.file().fileName(), vectors.get(anchor));
        }
        List<CommitMessage> messages = new ArrayList<>();
        for (BaseAppendDeleteFileMaintainer maintainer : maintainers.values()) {
            List<IndexFileMeta> added = new ArrayList<>(), removed = new ArrayList<>();
            for (IndexManifestEntry entry : maintainer.persist())
                (entry.kind() == FileKind.ADD ? added : removed).add(entry.indexFile());
            DataIncrement change =
                    new DataIncrement(List.of(), List.of(), List.of(), added, removed);
            messages.add(
                    new CommitMessageImpl(
                            maintainer.getPartition(),
                            0,
                            null,
                            change,
                            CompactIncrement.emptyIncrement()));
        }
        commit(table.newBatchWriteBuilder(), messages);
    }

    static boolean holds(DataFileMeta file, long rowId) {
        return rowId >= file.firstRowId() && rowId < file.firstRowId() + file.rowCount();
    }

    static BaseAppendDeleteFileMaintainer maintainer(FileStoreTable table, BinaryRow partition) {
        return BaseAppendDeleteFileMaintainer.forUnawareAppend(
                table.store().newIndexFileHandler(), table.latestSnapshot().get(), partition);
    }

    static void compact(FileStoreTable table) throws Exception {
        if (table.coreOptions().dataEvolutionEnabled()) {
            Snapshot snapshot = table.latestSnapshot().get();
            rewrite(table,
                    new DataEvolutionCompactCoordinator(table, false, false, snapshot).plan());
            return;
        }
        BaseAppendFileStoreWrite write = (BaseAppendFileStoreWrite) table.store().newWrite("tests");
        List<CommitMessage> messages = new ArrayList<>();
        for (AppendCompactTask task : new AppendCompactCoordinator(table, false).run())
            messages.add(task.doCompact(table, write));
        write.close();
        commit(table.newBatchWriteBuilder(), messages);
    }

    static void materializeDeletions(FileStoreTable table) throws Exception {
        Snapshot snapshot = table.latestSnapshot().get();
        rewrite(table,
                new DataEvolutionDeletionVectorMaterializeCoordinator(table, null, snapshot)
                        .plan());
    }

    static void rewrite(FileStoreTable table, List<DataEvolutionCompactTask> tasks)
            throws Exception {
        List<CommitMessage> messages = new ArrayList<>();
        for (DataEvolutionCompactTask task : tasks) messages.add(task.doCompact(table, "tests"));
        messages.addAll(
                new DataEvolutionCompactionCommitPreparation(table, table.latestSnapshot().get())
                        .prepare(messages));
        commit(table.newBatchWriteBuilder(), messages);
    }

    static SchemaChange schemaChange(JsonNode command) {
        String[] names = command.get("name").asText().split("\\.");
        JsonNode to = command.path("to");
        return switch (command.get("change").asText()) {
            case "add" ->
                    SchemaChange.addColumn(names, parseDataType(to), null, null);
            case "rename" -> SchemaChange.renameColumn(names, to.asText());
            case "retype" ->
                    SchemaChange.updateColumnType(names, parseDataType(to), true);
            case "drop" -> SchemaChange.dropColumn(names);
            default -> throw new IllegalArgumentException("no change " + command.get("change"));
        };
    }

    static void expire(FileStoreTable table, int keep) {
        ExpireConfig config = ExpireConfig.builder().snapshotRetainMin(1).snapshotRetainMax(keep)
                .snapshotMaxDeletes(Integer.MAX_VALUE).build();
        table.newExpireSnapshots().config(config).expire();
    }

    // Flink and Spark do the sorting for Paimon; here it is done in memory.
    static void buildIndex(FileStoreTable table, JsonNode command) throws Exception {
        String type = command.get("type").asText();
        List<String> columns = List.of(command.get("column").asText());
        RowType rowType =
                SpecialFields.rowTypeWithRowId(table.rowType()).project(columns.get(0), "_ROW_ID");
        KeySerializer serializer = KeySerializer.create(rowType.getTypeAt(0));
        Comparator<Object> keyOrder = Comparator.nullsFirst(serializer.createComparator());
        ScanResult<DataSplit> scan =
                new SortedGlobalIndexScanner(table, type)
                        .withIndexFields(columns)
                        .incrementalScan()
                        .get();
        SortedGlobalIndexWriter writer =
                new SortedGlobalIndexWriter(table, type).withIndexFields(columns);
        List<CommitMessage> messages = new ArrayList<>();
        for (DataSplit split : GlobalIndexBuilderUtils.splitByContiguousRowRange(scan.entries())) {
            List<InternalRow> rows = new ArrayList<>();
            table.newReadBuilder()
                    .withReadType(rowType)
                    .newRead()
                    .createReader(split)
                    .forEachRemaining(
                            row -> rows.add(InternalRowUtils.copyInternalRow(row, rowType)));
            InternalRow.FieldGetter key = InternalRow.createFieldGetter(rowType.getTypeAt(0), 0);
            rows.sort(Comparator.comparing(key::getFieldOrNull, keyOrder));
            messages.addAll(
                    writer.buildForSinglePartition(
                            GlobalIndexBuilderUtils.calcRowRange(split),
                            split.partition(),
                            rows.iterator(),
                            scan.scanSnapshotId()));
                }
        commit(table.newBatchWriteBuilder(), messages);
    }

    static Predicate predicate(RowType rowType, JsonNode command) {
        PredicateBuilder where = new PredicateBuilder(rowType);
        int at = rowType.getFieldIndex(command.get("column").asText());
        List<Object> values = new ArrayList<>();
        command.get("values").forEach(json -> values.add(value(json, rowType.getTypeAt(at))));
        return switch (command.get("test").asText()) {
            case "=" -> where.equal(at, values.get(0));
            case "!=" -> where.notEqual(at, values.get(0));
            case "<" -> where.lessThan(at, values.get(0));
            case "<=" -> where.lessOrEqual(at, values.get(0));
            case ">" -> where.greaterThan(at, values.get(0));
            case ">=" -> where.greaterOrEqual(at, values.get(0));
            case "between" -> where.between(at, values.get(0), values.get(1));
            case "in" -> where.in(at, values);
            case "starts with" -> where.startsWith(at, values.get(0));
            case "is null" -> where.isNull(at);
            case "is not null" -> where.isNotNull(at);
            default -> throw new IllegalArgumentException("no test " + command.get("test"));
        };
    }

    // The row ids of the nearest vectors. The jars hold no vector index, so the column must have none.
    static List<Long> search(FileStoreTable table, JsonNode command) throws IOException {
        float[] vector = JSON.treeToValue(command.get("vector"), float[].class);
        List<Long> rowIds = new ArrayList<>();
        table.newVectorSearchBuilder()
                .withVectorColumn(command.get("column").asText())
                .withVector(vector)
                .withLimit(command.get("k").asInt())
                .executeLocal()
                .results()
                .forEach(rowIds::add);
        return rowIds;
    }

    // The columns `id` and `price` of every row.
    static List<List<Number>> read(FileStoreTable table) throws IOException {
        ReadBuilder builder = table.newReadBuilder().withReadType(table.rowType().project("id", "price"));
        List<List<Number>> rows = new ArrayList<>();
        builder.newRead().createReader(builder.newScan().plan())
                .forEachRemaining(row -> rows.add(List.of(row.getLong(0), row.getInt(1))));
        return rows;
    }

    // The column `id` of the matching rows, and whether the plan came from an index.
    static Map<String, Object> query(FileStoreTable table, JsonNode command) throws IOException {
        RowType rowType = table.rowType();
        Predicate filter = command.hasNonNull("column") ? predicate(rowType, command) : null;
        ReadBuilder builder = table.newReadBuilder();
        if (filter != null) builder = builder.withFilter(filter);
        List<Split> splits = builder.newScan().plan().splits();
        int idAt = rowType.getFieldIndex("id");
        List<Long> ids = new ArrayList<>();
        builder.newRead().createReader(splits).forEachRemaining(row -> {
            if (filter == null || filter.test(row)) ids.add(row.getLong(idAt));
        });
        Collections.sort(ids);
        boolean indexed = splits.stream().allMatch(split -> split instanceof IndexedSplit);
        return Map.of("ids", ids, "used_index", indexed);
    }
}
