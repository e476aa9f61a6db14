/* A plugin as it was written for lakedex 0.1, with a type of each contract. Both keep every row as
 * a record, its id and then its value, and scan the records. */
#include <lakedex/plugin.h>

#include <stdlib.h>
#include <string.h>

#define FILE_NAME LDX_ABI_LITERAL("records")
enum { MOST_WIDTH = 256 };

/* Stored up to the last word that is used: a vector's floats, or an integer and whether it is null.
 */
typedef struct record {
    uint64_t id;
    union {
        float vector[MOST_WIDTH];
        int32_t scalar[2];
    };
} record;

typedef struct segment {
    uint64_t record_size, count;
    uint8_t records[];
} segment;

static ldx_abi_view scalar_name(void *self) { return (void)self, LDX_ABI_LITERAL("old-equal"); }
static ldx_abi_view vector_name(void *self) { return (void)self, LDX_ABI_LITERAL("old-flat"); }
static uint32_t one(void *self) { return (void)self, 1; }

static ldx_abi_status text_of(const ldx_abi_host *host, ldx_abi_view json, const char *key,
                              char text[32], ldx_abi_error *error) {
    ldx_abi_bytes found;
    LDX_ABI_TRY(
        host->json_text(host->self, json, (ldx_abi_view){key, strlen(key)}, 0, &found, error));
    memset(text, 0, 32);
    if (found.data && found.size < 32)
        memcpy(text, found.data, found.size);
    ldx_abi_free(&found);
    return LDX_ABI_OK;
}

static ldx_abi_status hand_over(const ldx_abi_host *host, uint64_t size, ldx_abi_bytes *bytes) {
    void *block = host->allocate(host->self, size);
    *bytes = (ldx_abi_bytes){block, size, host->deallocate, block};
    return block ? LDX_ABI_OK : LDX_ABI_NO_MEMORY;
}

/* ---- Building and loading ---- */

static ldx_abi_status plan_training(void *self, const ldx_abi_spec *spec,
                                    ldx_abi_training_plan *plan, ldx_abi_error *error) {
    char format[32];
    LDX_ABI_TRY(text_of(self, spec->field_json, "format", format, error));
    plan->order = LDX_ABI_ORDER_ID;
    if (*format == '+' ? spec->dimension <= MOST_WIDTH : !strcmp(format, "i"))
        return LDX_ABI_OK;
    return ldx_abi_fail(error, LDX_ABI_INVALID, "it indexes int32 and short vectors");
}

static uint64_t record_size(uint64_t dimension) { return 8 + 4 * (dimension ? dimension : 2); }

static ldx_abi_status write_batch(const ldx_abi_build *build, uint64_t file,
                                  const struct ArrowArray *batch, ldx_abi_error *error) {
    const struct ArrowArray *values = batch->children[0];
    const uint8_t *valid = values->buffers[0];
    uint64_t dimension = build->spec->dimension;
    for (int64_t at = 0; at < batch->length; at++) {
        record row = {((const uint64_t *)batch->children[1]->buffers[1])[at]};
        if (dimension) {
            const float *floats = values->children[0]->buffers[1];
            memcpy(row.vector, floats + at * dimension, 4 * dimension);
        } else {
            row.scalar[0] = ((const int32_t *)values->buffers[1])[at];
            row.scalar[1] = valid && !(valid[at / 8] >> (at % 8) & 1);
        }
        ldx_abi_view bytes = {&row, record_size(dimension)};
        LDX_ABI_TRY(build->store->append(build->store->self, file, bytes, error));
    }
    build->progress->stage_progress(build->progress->self, (uint64_t)batch->length);
    return build->progress->cancelled(build->progress->self) ? LDX_ABI_CANCELLED : LDX_ABI_OK;
}

static ldx_abi_status train(void *self, const ldx_abi_build *build, ldx_abi_built *built,
                            ldx_abi_error *error) {
    const ldx_abi_host *host = self;
    uint64_t file;
    build->progress->stage_start(build->progress->self, LDX_ABI_LITERAL("copying"), build->rows);
    LDX_ABI_TRY(build->store->create(build->store->self, FILE_NAME, &file, error));
    for (;;) {
        ldx_abi_bytes ipc;
        LDX_ABI_TRY(build->data->next_batch_ipc(build->data->self, &ipc, error));
        if (ipc.size == 0)
            break;
        struct ArrowSchema schema;
        struct ArrowArray batch;
        ldx_abi_status status =
            host->ipc_decode(host->self, ldx_abi_view_of(ipc), &schema, &batch, error);
        ldx_abi_free(&ipc);
        LDX_ABI_TRY(status);
        status = write_batch(build, file, &batch, error);
        batch.release(&batch);
        schema.release(&schema);
        LDX_ABI_TRY(status);
    }
    build->progress->stage_complete(build->progress->self);
    built->format_version = 1;
    LDX_ABI_TRY(hand_over(host, sizeof(uint64_t), &built->details));
    *(uint64_t *)built->details.owner = record_size(build->spec->dimension);
    return build->store->finish(build->store->self, file, error);
}

static ldx_abi_status load_segment(const ldx_abi_host *host, const ldx_abi_load *load,
                                   segment **loaded, ldx_abi_error *error) {
    const ldx_abi_store *store = load->store;
    ldx_abi_range whole = {0};
    LDX_ABI_TRY(store->file_size(store->self, FILE_NAME, &whole.count, error));
    segment *rows = *loaded = host->allocate(host->self, sizeof(segment) + whole.count);
    if (!rows)
        return LDX_ABI_NO_MEMORY;
    memcpy(&rows->record_size, load->details.data, sizeof rows->record_size);
    rows->count = whole.count / rows->record_size;
    ldx_abi_status status =
        store->read_ranges(store->self, FILE_NAME, &whole, 1, rows->records, error);
    if (status != LDX_ABI_OK)
        host->deallocate(rows);
    return status;
}

static record record_at(const segment *rows, uint64_t at) {
    record row;
    memcpy(&row, rows->records + at * rows->record_size, rows->record_size);
    return row;
}

/* ---- Equality on int32 ---- */

static ldx_abi_status plan_query(void *self, const ldx_abi_predicate *predicate,
                                 ldx_abi_query_plan *plan, ldx_abi_error *error) {
    char op[32], value[32];
    LDX_ABI_TRY(text_of(self, predicate->context_json, "op", op, error));
    LDX_ABI_TRY(text_of(self, predicate->context_json, "values", value, error));
    plan->accepted = !strcmp(op, "equal");
    LDX_ABI_TRY(hand_over(self, sizeof(long), &plan->query));
    *(long *)plan->query.owner = strtol(value, NULL, 10);
    return LDX_ABI_OK;
}

static ldx_abi_status search_scalars(void *self, const ldx_abi_scalar_query *query,
                                     ldx_abi_matches *matches, ldx_abi_error *error) {
    const segment *rows = self;
    uint64_t *ids = calloc(2 * rows->count + 1, 8), *nulls = ids + rows->count, found[2] = {0};
    if (!ids)
        return ldx_abi_fail(error, LDX_ABI_NO_MEMORY, "no room for the ids");
    for (uint64_t at = 0; at < rows->count; at++) {
        record row = record_at(rows, at);
        if (row.scalar[1])
            nulls[found[1]++] = row.id;
        else if (row.scalar[0] == *(const long *)query->query.data)
            ids[found[0]++] = row.id;
    }
    matches->exactness = LDX_ABI_EXACT;
    matches->ids = (ldx_abi_bytes){ids, 8 * found[0], free, ids};
    matches->null_ids = (ldx_abi_bytes){nulls, 8 * found[1]};
    return LDX_ABI_OK;
}

static ldx_abi_status load_scalars(void *self, const ldx_abi_load *load,
                                   ldx_abi_scalar_index *index, ldx_abi_error *error) {
    const ldx_abi_host *host = self;
    segment *rows;
    LDX_ABI_TRY(load_segment(host, load, &rows, error));
    ldx_abi_fill(index,
                 &(ldx_abi_scalar_index){LDX_ABI_INIT(ldx_abi_scalar_index), .self = rows,
                                         .release = host->deallocate, .search = search_scalars});
    return LDX_ABI_OK;
}

static ldx_abi_status make_scalar(const ldx_abi_host *host, void *plugin, ldx_abi_error *error) {
    (void)error;
    ldx_abi_fill(plugin, &(ldx_abi_scalar_plugin){
                             LDX_ABI_INIT(ldx_abi_scalar_plugin), .self = (void *)host,
                             .name = scalar_name, .version = one, .details_type = scalar_name,
                             .new_training_plan = plan_training, .train_index = train,
                             .load_index = load_scalars, .provides_exact_answer = one,
                             .plan_query = plan_query});
    return LDX_ABI_OK;
}

/* ---- Nearest by L2 ---- */

/* Keeps the k places in order, and returns how many are now filled. */
static uint32_t offer(uint64_t *ids, float *distances, uint32_t count, uint64_t k, uint64_t id,
                      float distance) {
    uint32_t at = count;
    for (; at > 0 && distances[at - 1] > distance; at--)
        if (at < k)
            ids[at] = ids[at - 1], distances[at] = distances[at - 1];
    if (at < k)
        ids[at] = id, distances[at] = distance;
    return count + (count < k);
}

static ldx_abi_status search_vectors(void *self, const ldx_abi_vector_query *query,
                                     const ldx_abi_hits *hits, ldx_abi_error *error) {
    (void)error;
    const segment *rows = self;
    for (uint64_t at = 0; at < rows->count; at++) {
        record row = record_at(rows, at);
        if (query->allowed &&
            !(row.id < query->allowed_bits && query->allowed[row.id / 64] >> (row.id % 64) & 1))
            continue;
        for (uint64_t q = 0; q < query->count; q++) {
            float distance = 0;
            for (uint64_t i = 0; i < query->dimension; i++) {
                float difference = row.vector[i] - query->queries[q * query->dimension + i];
                distance += difference * difference;
            }
            hits->counts[q] = offer(hits->ids + q * query->k, hits->distances + q * query->k,
                                    hits->counts[q], query->k, row.id, distance);
        }
    }
    return LDX_ABI_OK;
}

static ldx_abi_status load_vectors(void *self, const ldx_abi_load *load,
                                   ldx_abi_vector_index *index, ldx_abi_error *error) {
    const ldx_abi_host *host = self;
    segment *rows;
    LDX_ABI_TRY(load_segment(host, load, &rows, error));
    ldx_abi_fill(index,
                 &(ldx_abi_vector_index){LDX_ABI_INIT(ldx_abi_vector_index), .self = rows,
                                         .release = host->deallocate, .search = search_vectors});
    return LDX_ABI_OK;
}

static ldx_abi_status make_vector(const ldx_abi_host *host, void *plugin, ldx_abi_error *error) {
    (void)error;
    ldx_abi_fill(plugin,
                 &(ldx_abi_vector_plugin){
                     LDX_ABI_INIT(ldx_abi_vector_plugin),
                     .capabilities = LDX_ABI_CAN_L2 | LDX_ABI_CAN_FILTER | LDX_ABI_EXACT_DISTANCES,
                     .self = (void *)host, .name = vector_name, .version = one,
                     .details_type = vector_name, .new_training_plan = plan_training,
                     .train_index = train, .load_index = load_vectors});
    return LDX_ABI_OK;
}

const ldx_abi_manifest *ldx_plugin_manifest(const ldx_abi_host *host) {
    static const ldx_abi_export scalar = {LDX_ABI_INIT(ldx_abi_export),
                                          LDX_ABI_TEXT(LDX_ABI_SCALAR_PLUGIN_ID), 1, make_scalar};
    static const ldx_abi_export vector = {LDX_ABI_INIT(ldx_abi_export),
                                          LDX_ABI_TEXT(LDX_ABI_VECTOR_PLUGIN_ID), 1, make_vector};
    static const ldx_abi_export *const exports[] = {&scalar, &vector};
    static const ldx_abi_manifest manifest = {LDX_ABI_INIT(ldx_abi_manifest), exports, 2};
    return host->abi_version == LDX_ABI_VERSION ? &manifest : NULL;
}
