/* A vector index for tests, which does what Lumina does not: it trains a model, merges,
 * cannot filter, and gives distances on no common scale. It supports L2 only. */
#include "mock.h"

enum { DIMENSION = 16 };

typedef struct row {
    uint64_t id;
    float vector[DIMENSION];
} row;

typedef struct flat {
    const ldx_abi_host *host;
    row *rows;
    size_t count;
} flat;

static void add_row(flat *index, uint64_t id, const float *vector) {
    index->rows = must(realloc(index->rows, (index->count + 1) * sizeof(row)));
    index->rows[index->count].id = id;
    memcpy(index->rows[index->count++].vector, vector, sizeof index->rows->vector);
}

static void add_batch(void *payload, const struct ArrowArray *values, const uint64_t *ids) {
    for (int64_t at = 0; at < values->length; at++)
        add_row(payload, ids[at], (const float *)values->children[0]->buffers[1] + at * DIMENSION);
}

static ldx_abi_status new_training_plan(void *self, const ldx_abi_spec *spec,
                                        ldx_abi_training_plan *plan, ldx_abi_error *error) {
    (void)self;
    plan->sample_rows = 100;
    return spec->dimension == DIMENSION ? LDX_ABI_OK
                                        : ldx_abi_fail(error, LDX_ABI_INVALID, "wrong dimension");
}

static ldx_abi_status train_model(void *self, const ldx_abi_build *build, ldx_abi_bytes *model,
                                  ldx_abi_error *error) {
    (void)self, (void)build;
    ENTER();
    *model = copy_of("model", 5);
    return LDX_ABI_OK;
}

static ldx_abi_status write_rows(const flat *index, const ldx_abi_store *store,
                                 ldx_abi_error *error) {
    uint64_t file;
    ldx_abi_view bytes = {index->rows, index->count * sizeof(row)};
    LDX_ABI_TRY(store->create(store->self, LDX_ABI_LITERAL("rows"), &file, error));
    LDX_ABI_TRY(store->append(store->self, file, bytes, error));
    return store->finish(store->self, file, error);
}

static ldx_abi_status train_index(void *self, const ldx_abi_build *build, ldx_abi_built *built,
                                  ldx_abi_error *error) {
    (void)built;
    ENTER();
    if (build->rows > 0 && build->model.size != 5)
        return ldx_abi_fail(error, LDX_ABI_INTERNAL, "the host lost the model");
    flat index = {0};
    ldx_abi_status status = visit_training(self, build, add_batch, &index, error);
    if (status == LDX_ABI_OK)
        status = write_rows(&index, build->store, error);
    free(index.rows);
    return status;
}

static ldx_abi_status merge(void *self, void *const *indexes,
                            const ldx_abi_id_mapping *const *mappings, uint64_t count,
                            const ldx_abi_build *build, ldx_abi_built *built,
                            ldx_abi_error *error) {
    (void)self, (void)built;
    ENTER();
    flat merged = {0};
    for (uint64_t at = 0; at < count; at++) {
        const flat *input = indexes[at];
        for (const row *old = input->rows; old < input->rows + input->count; old++)
            if (mapped(mappings[at], old->id) != UINT64_MAX)
                add_row(&merged, mapped(mappings[at], old->id), old->vector);
    }
    ldx_abi_status status = write_rows(&merged, build->store, error);
    free(merged.rows);
    return status;
}

typedef struct batch {
    const flat *index;
    const ldx_abi_vector_query *query;
    const ldx_abi_hits *found;
} batch;

/* An insertion sort into the query's k places. */
static ldx_abi_status search_one(void *payload, uint64_t item, uint32_t worker,
                                 ldx_abi_error *error) {
    (void)worker;
    ENTER();
    const batch *work = payload;
    uint64_t k = work->query->k, count = 0, *ids = work->found->ids + item * k;
    float *distances = work->found->distances + item * k;
    for (const row *next = work->index->rows; next < work->index->rows + work->index->count;
         next++) {
        float distance = 0;
        for (size_t at = 0; at < DIMENSION; at++) {
            float difference = next->vector[at] - work->query->queries[item * DIMENSION + at];
            distance += 1000 * difference * difference;
        }
        if (count == k && distance >= distances[k - 1])
            continue;
        uint64_t place = count < k ? count++ : k - 1;
        for (; place > 0 && distances[place - 1] > distance; place--) {
            ids[place] = ids[place - 1];
            distances[place] = distances[place - 1];
        }
        ids[place] = next->id;
        distances[place] = distance;
    }
    work->found->counts[item] = (uint32_t)count + fault("too many rows");
    if (fault("id twice") || fault("id out of range"))
        ids[0] = fault("id twice") ? ids[1] : 1000000;
    return LDX_ABI_OK;
}

static ldx_abi_status search(void *self, const ldx_abi_vector_query *query,
                             const ldx_abi_hits *found, ldx_abi_error *error) {
    const flat *index = self;
    return index->host->parallel_for(index->host->self, query->progress, query->count, search_one,
                                     &(batch){index, query, found}, error);
}

static void release(void *self) {
    free(((flat *)self)->rows);
    free(self);
}

static ldx_abi_status load_index(void *self, const ldx_abi_load *load, ldx_abi_vector_index *index,
                                 ldx_abi_error *error) {
    const ldx_abi_store *store = load->store;
    ldx_abi_range whole = {0};
    LDX_ABI_TRY(store->file_size(store->self, load->file_names[0], &whole.count, error));
    flat loaded = {self, must(malloc(whole.count + 1)), whole.count / sizeof(row)};
    ldx_abi_status status =
        store->read_ranges(store->self, load->file_names[0], &whole, 1, loaded.rows, error);
    if (status != LDX_ABI_OK) {
        free(loaded.rows);
        return status;
    }
    ldx_abi_fill(index, &(ldx_abi_vector_index){LDX_ABI_INIT(ldx_abi_vector_index),
                                                .self = copy_of(&loaded, sizeof loaded).owner,
                                                .release = release, .search = search});
    return LDX_ABI_OK;
}

static ldx_abi_view name(void *self) {
    (void)self;
    return LDX_ABI_LITERAL("mock-flat");
}

static uint32_t version(void *self) {
    (void)self;
    return 0;
}

static ldx_abi_status load_statistics(void *self, const ldx_abi_load *load, ldx_abi_bytes *json,
                                      ldx_abi_error *error) {
    (void)self;
    ENTER();
    char text[32];
    *json = copy_of(text, snprintf(text, sizeof text, "{\"files\": %d}", (int)load->file_count));
    return LDX_ABI_OK;
}

static ldx_abi_status make(const ldx_abi_host *host, void *plugin, ldx_abi_error *error) {
    (void)error;
    const ldx_abi_vector_plugin object = {
        LDX_ABI_INIT(ldx_abi_vector_plugin),
        .capabilities = LDX_ABI_CAN_L2 | (fault("claims exact") ? LDX_ABI_EXACT_DISTANCES : 0),
        .self = (void *)host,
        .name = name,
        .version = version,
        .details_type = name,
        .new_training_plan = new_training_plan,
        .train_index = train_index,
        .load_index = load_index,
        .load_statistics = load_statistics,
        .train_model = train_model,
        .merge = merge};
    ldx_abi_fill(plugin, &object);
    return LDX_ABI_OK;
}

const ldx_abi_manifest *ldx_plugin_manifest(const ldx_abi_host *host) {
    (void)host;
    static const ldx_abi_export export = {LDX_ABI_INIT(ldx_abi_export),
                                          LDX_ABI_TEXT(LDX_ABI_VECTOR_PLUGIN_ID), 1, make};
    static const ldx_abi_export *const exports[] = {&export};
    static const ldx_abi_manifest manifest = {LDX_ABI_INIT(ldx_abi_manifest), exports, 1};
    return &manifest;
}
