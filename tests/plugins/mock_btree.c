/* A btree for tests, built from plugin.h alone: one sorted Arrow batch of int64 values and ids. Its
 * option `answers` is exact, at_most or at_least. It uses every scalar method; see mock.h for
 * faults.
 */
#include "mock.h"

typedef struct entry {
    int64_t value;
    uint64_t id;
    bool is_null;
} entry;

typedef struct tree {
    const ldx_abi_host *host;
    char answers[16];
    entry *entries; /* by value and id, nulls last */
    size_t count, null_count;
} tree;

static int by_value(const void *a, const void *b) {
    const entry *left = a, *right = b;
    if (left->is_null != right->is_null)
        return left->is_null - right->is_null;
    if (left->value != right->value)
        return left->value < right->value ? -1 : 1;
    return (left->id > right->id) - (left->id < right->id);
}

static int by_id(const void *a, const void *b) {
    return (*(const uint64_t *)a > *(const uint64_t *)b) -
           (*(const uint64_t *)a < *(const uint64_t *)b);
}

static void add_batch(void *payload, const struct ArrowArray *values, const uint64_t *ids) {
    tree *index = payload;
    const uint8_t *valid = values->buffers[0];
    index->entries =
        must(realloc(index->entries, (index->count + values->length + 1) * sizeof(entry)));
    for (int64_t row = 0; row < values->length; row++) {
        bool is_null = valid && !(valid[row / 8] >> (row % 8) & 1);
        int64_t value = is_null ? 0 : ((const int64_t *)values->buffers[1])[row];
        index->entries[index->count++] = (entry){value, ids[row], is_null};
        index->null_count += is_null;
    }
}

static tree copy_tree(const tree *index) {
    tree copy = *index;
    copy.entries = copy_of(index->entries, index->count * sizeof(entry)).owner;
    return copy;
}

/* ---- Writing ---- */

static void end_schema(struct ArrowSchema *schema) { schema->release = NULL; }
static void end_array(struct ArrowArray *array) { array->release = NULL; }

static ldx_abi_status encode(const tree *index, ldx_abi_bytes *ipc, ldx_abi_error *error) {
    int64_t count = (int64_t)index->count,
            *values = must(calloc(count + 1, 2 * sizeof(int64_t) + 1));
    int64_t *ids = values + count;
    uint8_t *valid = (uint8_t *)(ids + count);
    for (int64_t row = 0; row < count; row++) {
        values[row] = index->entries[row].value;
        ids[row] = (int64_t)index->entries[row].id;
        valid[row / 8] |= (uint8_t)(!index->entries[row].is_null << (row % 8));
    }
    struct ArrowSchema value = {"l", "value", .flags = ARROW_FLAG_NULLABLE, .release = end_schema};
    struct ArrowSchema id = {"L", "id", .release = end_schema};
    struct ArrowSchema schema = {"+s", .n_children = 2,
                                 .children = (struct ArrowSchema *[]){&value, &id},
                                 .release = end_schema};
    struct ArrowArray value_array = {
        count, -1, 0, 2, 0, (const void *[]){valid, values}, .release = end_array};
    struct ArrowArray id_array = {
        count, 0, 0, 2, 0, (const void *[]){NULL, ids}, .release = end_array};
    struct ArrowArray batch = {.length = count,
                               .n_buffers = 1,
                               .n_children = 2,
                               .buffers = (const void *[]){NULL},
                               .children = (struct ArrowArray *[]){&value_array, &id_array},
                               .release = end_array};
    ldx_abi_status status = index->host->ipc_encode(index->host->self, &schema, &batch, ipc, error);
    free(values);
    return status;
}

static void misuse_store(const ldx_abi_store *store, ldx_abi_error *error) {
    uint64_t file;
    /* Each failure is swallowed, as a careless plugin would. */
    if (getenv("MOCK_FILE_NAME"))
        store->create(store->self, view_of_text(getenv("MOCK_FILE_NAME")), &file, error);
    if (fault("unfinished file"))
        store->create(store->self, LDX_ABI_LITERAL("other"), &file, error);
    if (fault("file created twice"))
        store->create(store->self, LDX_ABI_LITERAL("rows.arrow"), &file, error);
    if (fault("unknown handle"))
        store->append(store->self, 7, LDX_ABI_LITERAL("x"), error);
    if (fault("not IPC"))
        store->write_record_batches(store->self, LDX_ABI_LITERAL("x"), LDX_ABI_LITERAL("x"), error);
}

/* Frees the entries, and writes them if `status` is no failure. */
static ldx_abi_status write_tree(ldx_abi_status status, tree *index, const ldx_abi_build *build,
                                 ldx_abi_built *built, ldx_abi_error *error) {
    ldx_abi_bytes ipc = {0};
    if (status == LDX_ABI_OK)
        status = encode(index, &ipc, error);
    if (status == LDX_ABI_OK)
        status = build->store->write_record_batches(
            build->store->self, LDX_ABI_LITERAL("rows.arrow"), ldx_abi_view_of(ipc), error);
    if (!fault("leak"))
        ldx_abi_free(&ipc);
    free(index->entries);
    misuse_store(build->store, error);
    built->details = fault("null details") ? (ldx_abi_bytes){NULL, 5}
                                           : copy_of(index->answers, strlen(index->answers));
    built->format_version = fault("newer format") ? 3 : 2;
    return status == LDX_ABI_OK ? enter("written", error) : status;
}

static ldx_abi_status text_at(const ldx_abi_host *host, ldx_abi_view json, const char *key,
                              uint64_t item, char *text, size_t room, ldx_abi_error *error) {
    ldx_abi_bytes found;
    LDX_ABI_TRY(host->json_text(host->self, json, view_of_text(key), item, &found, error));
    snprintf(text, room, "%s", found.data ? (const char *)found.data : "");
    ldx_abi_free(&found);
    return LDX_ABI_OK;
}

static ldx_abi_bytes params_of(const char *answers) {
    char json[64];
    return copy_of(json, snprintf(json, sizeof json, "{\"answers\": \"%s\"}", answers));
}

static ldx_abi_status new_training_plan(void *self, const ldx_abi_spec *spec,
                                        ldx_abi_training_plan *plan, ldx_abi_error *error) {
    ENTER();
    char format[16], answers[16];
    LDX_ABI_TRY(text_at(self, spec->field_json, "format", 0, format, sizeof format, error));
    LDX_ABI_TRY(text_at(self, spec->options_json, "answers", 0, answers, sizeof answers, error));
    if (strcmp(format, "l") != 0 && !fault("records predicates"))
        return ldx_abi_fail(error, LDX_ABI_INVALID, "the mock indexes int64 only");
    plan->order = fault("unknown order") ? 9 : LDX_ABI_ORDER_VALUE;
    plan->options_json =
        fault("options are no JSON") ? copy_of("{", 1) : params_of(*answers ? answers : "exact");
    return fault("unknown status") ? 99 : LDX_ABI_OK;
}

static ldx_abi_status train_index(void *self, const ldx_abi_build *build, ldx_abi_built *built,
                                  ldx_abi_error *error) {
    ENTER();
    tree index = {self};
    LDX_ABI_TRY(text_at(self, build->spec->options_json, "answers", 0, index.answers,
                        sizeof index.answers, error));
    const ldx_abi_progress *progress = build->progress;
    progress->stage_start(progress->self, LDX_ABI_LITERAL("mock rows"), build->rows);
    ldx_abi_status status = fault("records predicates")
                                ? LDX_ABI_OK
                                : visit_training(self, build, add_batch, &index, error);
    for (size_t at = 1; at < index.count; at++)
        if (by_value(&index.entries[at - 1], &index.entries[at]) >= 0)
            status = ldx_abi_fail(error, LDX_ABI_INTERNAL, "the host's rows are out of order");
    progress->stage_progress(progress->self, index.count);
    progress->stage_complete(progress->self);
    return write_tree(status, &index, build, built, error);
}

static ldx_abi_status remap(void *self, const ldx_abi_id_mapping *mapping,
                            const ldx_abi_build *build, ldx_abi_built *built,
                            ldx_abi_error *error) {
    ENTER();
    tree next = copy_tree(self);
    size_t kept = 0;
    for (entry *row = next.entries; row < next.entries + next.count; row++) {
        uint64_t id = mapped(mapping, row->id);
        if (id != UINT64_MAX)
            next.entries[kept++] =
                (entry){row->value, fault("remap keeps ids") ? row->id : id, row->is_null};
    }
    next.count = kept;
    return write_tree(LDX_ABI_OK, &next, build, built, error);
}

static uint64_t update_criteria(void *self) {
    (void)self;
    return fault("needs old rows") ? LDX_ABI_UPDATE_NEEDS_OLD_ROWS : 0;
}

static ldx_abi_status update(void *self, const ldx_abi_build *build, ldx_abi_built *built,
                             ldx_abi_error *error) {
    ENTER();
    tree next = copy_tree(self);
    next.count = update_criteria(self) ? 0 : next.count;
    ldx_abi_status status = visit_training(next.host, build, add_batch, &next, error);
    qsort(next.entries, next.count, sizeof(entry), by_value);
    return write_tree(status, &next, build, built, error);
}

/* ---- Searching ---- */

typedef struct bounds {
    int64_t least, most;
    bool of_nulls;
} bounds;

static void record(const char *suffix, ldx_abi_view bytes) {
    char path[4096];
    snprintf(path, sizeof path, "%s.%s", getenv("MOCK_LOG"), suffix);
    FILE *file = must(fopen(path, "wb"));
    fwrite(bytes.data, 1, bytes.size, file);
    fclose(file);
}

/* Declines IN, so that tests see a decline. */
static ldx_abi_status plan_query(void *self, const ldx_abi_predicate *predicate,
                                 ldx_abi_query_plan *plan, ldx_abi_error *error) {
    ENTER();
    if (fault("records predicates")) {
        record("substrait", predicate->substrait);
        record("arrow", predicate->schema_ipc);
        record("json", predicate->context_json);
        return LDX_ABI_OK;
    }
    char op[16], first[32], second[32] = "";
    LDX_ABI_TRY(text_at(self, predicate->context_json, "op", 0, op, sizeof op, error));
    LDX_ABI_TRY(text_at(self, predicate->context_json, "values", 0, first, sizeof first, error));
    const char *upper = strchr(op, '_') ? strchr(op, '_') + 1 : op;
    bool is_between = strcmp(op, "between") == 0, is_equal = strcmp(op, "equal") == 0;
    if (is_between || upper != op)
        LDX_ABI_TRY(
            text_at(self, predicate->context_json, "values", 1, second, sizeof second, error));
    bounds wanted = {INT64_MIN, INT64_MAX, strcmp(op, "is_null") == 0};
    if (is_between || is_equal || op[0] == 'g')
        wanted.least = strtoll(first, NULL, 10) + (op[0] == 'g' && op[2] != 'e');
    if (is_between || is_equal || upper[0] == 'l')
        wanted.most = strtoll(*second ? second : first, NULL, 10) - (strcmp(upper, "lt") == 0);
    plan->accepted = strcmp(op, "in") != 0;
    plan->query = fault("null query") ? (ldx_abi_bytes){NULL, 8} : copy_of(&wanted, sizeof wanted);
    return LDX_ABI_OK;
}

static size_t count_below(const tree *index, int64_t value, bool or_equal) {
    size_t low = 0, high = index->count - index->null_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        int64_t found = index->entries[middle].value;
        if (found < value || (or_equal && found == value))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static ldx_abi_bytes ids_of(const tree *index, size_t first, size_t end) {
    size_t count = end > first ? end - first : 0;
    uint64_t *ids = must(calloc(count + 1, sizeof *ids));
    for (size_t at = 0; at < count; at++)
        ids[at] = index->entries[first + at].id;
    qsort(ids, count, sizeof *ids, by_id);
    return (ldx_abi_bytes){ids, count * sizeof *ids, free, ids};
}

static void spoil(ldx_abi_matches *matches) {
    uint64_t *ids = matches->ids.owner;
    if (fault("ids out of order"))
        ids[1] = ids[0];
    if (fault("id out of range"))
        ids[matches->ids.size / sizeof *ids - 1] = 1000000;
    if (fault("null ids"))
        matches->ids.data = NULL;
    if (fault("half an id"))
        matches->ids.size -= 4;
    if (fault("no exactness"))
        matches->exactness = 0;
    if (fault("claims exact"))
        matches->exactness = LDX_ABI_EXACT;
    if (fault("forgets nulls"))
        matches->null_ids.size = 0;
}

static ldx_abi_status search(void *self, const ldx_abi_scalar_query *query,
                             ldx_abi_matches *matches, ldx_abi_error *error) {
    ENTER();
    const tree *index = self;
    const bounds *wanted = query->query.data;
    size_t nulls = index->count - index->null_count;
    size_t first = wanted->of_nulls ? nulls : count_below(index, wanted->least, false);
    size_t end = wanted->of_nulls ? index->count : count_below(index, wanted->most, true);
    matches->exactness = LDX_ABI_EXACT;
    if (strcmp(index->answers, "at_most") == 0) {
        matches->exactness = LDX_ABI_AT_MOST;
        first = first > 10 ? first - 10 : 0;
    } else if (strcmp(index->answers, "at_least") == 0) {
        matches->exactness = LDX_ABI_AT_LEAST;
        end = (first + end) / 2;
    }
    matches->ids = ids_of(index, first, end);
    if (query->wants_nulls && !wanted->of_nulls)
        matches->null_ids = ids_of(index, nulls, index->count);
    spoil(matches);
    return LDX_ABI_OK;
}

/* ---- The rest of a loaded index ---- */

static ldx_abi_status prewarm(void *self, ldx_abi_error *error) {
    (void)self;
    return enter(__func__, error);
}

static ldx_abi_status statistics(void *self, ldx_abi_bytes *json, ldx_abi_error *error) {
    ENTER();
    const tree *index = self;
    char text[64];
    *json = copy_of(text, snprintf(text, sizeof text, "{\"entries\": %zu, \"nulls\": %zu}",
                                   index->count, index->null_count));
    return LDX_ABI_OK;
}

static ldx_abi_status included_ranges(void *self, ldx_abi_bytes *ranges, ldx_abi_error *error) {
    ENTER();
    const tree *index = self;
    ldx_abi_range *singles = must(calloc(index->count + 1, sizeof *singles));
    for (size_t at = 0; at < index->count; at++)
        singles[at] = (ldx_abi_range){index->entries[at].id, at > 0 || !fault("loses a row")};
    *ranges = (ldx_abi_bytes){singles, index->count * sizeof *singles, free, singles};
    return LDX_ABI_OK;
}

static uint32_t can_remap(void *self) {
    (void)self;
    return !fault("cannot remap");
}

static ldx_abi_status derive_params_json(void *self, ldx_abi_bytes *json, ldx_abi_error *error) {
    ENTER();
    *json = params_of(((const tree *)self)->answers);
    return LDX_ABI_OK;
}

static void release_tree(void *self) {
    free(((tree *)self)->entries);
    free(self);
}

static ldx_abi_status load_index(void *self, const ldx_abi_load *load, ldx_abi_scalar_index *index,
                                 ldx_abi_error *error) {
    ENTER();
    tree loaded = {self};
    memcpy(loaded.answers, load->details.data, load->details.size);
    ldx_abi_bytes ipc;
    if (load->store->read_record_batches(load->store->self, load->file_names[0], &ipc, error))
        return ldx_abi_fail(error, LDX_ABI_INTERNAL, "the mock hides the cause");
    LDX_ABI_TRY(visit_ipc(self, ipc, add_batch, &loaded, error));
    ldx_abi_scalar_index object = {LDX_ABI_INIT(ldx_abi_scalar_index),
                                   .self = copy_of(&loaded, sizeof loaded).owner,
                                   .release = release_tree,
                                   .search = fault("no search") ? NULL : search,
                                   .prewarm = prewarm,
                                   .statistics = statistics,
                                   .included_ranges = included_ranges,
                                   .can_remap = can_remap,
                                   .remap = remap,
                                   .update = update,
                                   .update_criteria = update_criteria,
                                   .derive_params_json = derive_params_json};
    ldx_abi_fill(index, &object);
    if (fault("shortest structs") || fault("short index"))
        index->size = LDX_ABI_SCALAR_INDEX_MIN_SIZE - (fault("short index") ? 8 : 0);
    return LDX_ABI_OK;
}

/* ---- The plugin ---- */

static ldx_abi_view name(void *self) {
    (void)self;
    return view_of_text(getenv("MOCK_NAME") ? getenv("MOCK_NAME") : "mock-btree");
}

static uint32_t version(void *self) {
    (void)self;
    return fault("older plugin") ? 1 : 2;
}

static ldx_abi_view details_type(void *self) {
    (void)self;
    return view_of_text(getenv("MOCK_DETAILS_TYPE") ? getenv("MOCK_DETAILS_TYPE") : "test.btree");
}

static uint32_t provides_exact_answer(void *self) {
    (void)self;
    return !fault("never exact");
}

static ldx_abi_status details_as_json(void *self, const ldx_abi_load *load, ldx_abi_bytes *json,
                                      ldx_abi_error *error) {
    (void)self;
    ENTER();
    char answers[16] = "";
    *json = params_of(memcpy(answers, load->details.data, load->details.size));
    return LDX_ABI_OK;
}

static ldx_abi_status make(const ldx_abi_host *host, void *plugin, ldx_abi_error *error) {
    ENTER();
    struct {
        ldx_abi_scalar_plugin known;
        char from_a_later_release[64];
    } object = {{LDX_ABI_INIT(ldx_abi_scalar_plugin), .self = (void *)host, .name = name,
                 .version = version, .details_type = details_type,
                 .new_training_plan = new_training_plan, .train_index = train_index,
                 .load_index = load_index, .provides_exact_answer = provides_exact_answer,
                 .plan_query = plan_query, .details_as_json = details_as_json},
                "must not be copied"};
    if (fault("longer structs"))
        object.known.size = sizeof object;
    if (getenv("MOCK_NULL_SLOT"))
        memset((char *)&object + 32 + 8 * atoi(getenv("MOCK_NULL_SLOT")), 0, 8);
    object.known.abi_version += fault("plugin version");
    ldx_abi_fill(plugin, &object);
    if (fault("shortest structs") || fault("short plugin"))
        *(uint32_t *)plugin = LDX_ABI_SCALAR_PLUGIN_MIN_SIZE - (fault("short plugin") ? 8 : 0);
    return LDX_ABI_OK;
}

const ldx_abi_manifest *ldx_plugin_manifest(const ldx_abi_host *host) {
    static struct {
        ldx_abi_export known;
        char from_a_later_release[64];
    } export;
    static const ldx_abi_export *exports[2];
    static ldx_abi_manifest manifest;
    export.known = (ldx_abi_export){
        LDX_ABI_INIT(ldx_abi_export),
        .contract = view_of_text(fault("unknown contract") ? "other" : LDX_ABI_SCALAR_PLUGIN_ID),
        .contract_version = 1 + fault("contract version"),
        .make = fault("no make") ? NULL : make,
        .summary = LDX_ABI_TEXT("a btree for tests"),
        .build_options = LDX_ABI_TEXT("answers")};
    if (fault("shortest structs") || fault("longer structs"))
        export.known.size =
            fault("longer structs") ? sizeof export : offsetof(ldx_abi_export, summary);
    exports[0] = &export.known;
    manifest = (ldx_abi_manifest){fault("short manifest") ? 8 : sizeof manifest,
                                  host->abi_version + fault("manifest version"), exports,
                                  fault("no exports") ? 0 : 1 + fault("null second export")};
    return fault("no manifest") ? NULL : &manifest;
}
