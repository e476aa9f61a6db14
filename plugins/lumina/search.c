/* A loaded shard. The library reads it through the host's store, so it need not be a local file. */
#include "lumina.h"

#include <stdlib.h>

/* Paimon's default list, max(1.5 k, 16), misses about a third of the neighbours. */
enum { LEAST_DEFAULT_LIST = 100, BEAM_WIDTH = 4, QUERIES_PER_CALL = 256 };
#define NO_ID UINT64_MAX

typedef struct shard {
    const ldx_abi_host *host;
    const ldx_abi_store *store;
    lumina_api api;
    json_t *options;
    bool is_dot;
    void *searcher; /* NULL for a shard without vectors */
    uint64_t count;
    char name[256];
    uint64_t size, position; /* the library makes each seek and its read under one lock */
} shard;

static int stream_read(void *self, char *into, uint64_t size) {
    shard *state = self;
    ldx_abi_range range = {state->position, size};
    state->position += size;
    return -state->store->read_ranges(state->store->self,
                                      (ldx_abi_view){state->name, strlen(state->name)}, &range, 1,
                                      into, &(ldx_abi_error){LDX_ABI_INIT(ldx_abi_error)});
}

static int stream_seek(void *self, uint64_t position) {
    ((shard *)self)->position = position;
    return 0;
}

static uint64_t stream_tell(void *self) { return ((shard *)self)->position; }
static uint64_t stream_length(void *self) { return ((shard *)self)->size; }

/* ---- Searching ---- */

typedef struct request {
    uint64_t *allowed; /* ids; NULL for all */
    uint64_t allowed_count;
    json_t *options;
    ldx_abi_bytes options_text;
} request;

static ldx_abi_status list_allowed(const shard *state, const ldx_abi_vector_query *query,
                                   request *made) {
    uint64_t words = (query->allowed_bits + 63) / 64, count = 0;
    for (uint64_t word = 0; word < words; word++)
        count += (uint64_t)__builtin_popcountll(query->allowed[word]);
    made->allowed = state->host->allocate(state->host->self, count * sizeof(uint64_t));
    for (uint64_t word = 0; made->allowed && word < words; word++)
        for (uint64_t bits = query->allowed[word]; bits; bits &= bits - 1)
            made->allowed[made->allowed_count++] = 64 * word + (uint64_t)__builtin_ctzll(bits);
    return made->allowed ? LDX_ABI_OK : LDX_ABI_NO_MEMORY;
}

/* The library filters the nodes that it visits, so a narrower filter needs a longer list. */
static uint64_t list_size(const shard *state, const ldx_abi_vector_query *query,
                          const request *made) {
    const char *given = lumina_option(made->options, "diskann.search.list_size");
    const char *stored = lumina_option(state->options, "diskann.search.list_size");
    uint64_t size = given || stored ? strtoull(given ? given : stored, NULL, 10) : 2 * query->k;
    if (!given && !stored && size < LEAST_DEFAULT_LIST)
        size = LEAST_DEFAULT_LIST;
    size = query->effort ? query->effort : size;
    size = size < state->count ? size : state->count;
    if (made->allowed && made->allowed_count < state->count)
        size = size * state->count / made->allowed_count;
    size = size < state->count ? size : state->count;
    return size > query->k ? size : query->k;
}

static ldx_abi_status write_options(const shard *state, const ldx_abi_vector_query *query,
                                    request *made) {
    json_t *options = made->options = lumina_options_parse(query->options_json);
    uint64_t list = list_size(state, query, made);
    uint64_t threads = query->count > 1 ? state->host->thread_count(state->host->self) : 1;
    const char *beam_width = lumina_option(state->options, "diskann.search.beam_width");
    json_object_del(options, "diskann.search.list_size");
    if (!lumina_option_default(options, "diskann.search.list_size", list) ||
        !lumina_option_default(options, "diskann.search.beam_width",
                               beam_width ? strtoull(beam_width, NULL, 10) : BEAM_WIDTH) ||
        !lumina_option_default(options, "search.parallel_number", threads) ||
        json_object_set_new(options, "search.thread_safe_filter", json_string("true")))
        return LDX_ABI_NO_MEMORY;
    return lumina_json_dump(state->host, options, &made->options_text);
}

/* Closes the gaps that the library leaves, and puts distances on lakedex's scale. */
static uint32_t tidy(const shard *state, uint64_t k, uint64_t *ids, float *distances) {
    uint32_t kept = 0;
    for (uint64_t at = 0; at < k; at++) {
        if (ids[at] == NO_ID)
            continue;
        ids[kept] = ids[at];
        distances[kept++] = state->is_dot ? 1 - distances[at] : distances[at];
    }
    return kept;
}

static ldx_abi_status run_queries(const shard *state, const ldx_abi_vector_query *query,
                                  request *made, const ldx_abi_hits *found, ldx_abi_error *error) {
    LDX_ABI_TRY(query->allowed ? list_allowed(state, query, made) : LDX_ABI_OK);
    if (!state->searcher || (made->allowed && made->allowed_count == 0))
        return LDX_ABI_OK;
    LDX_ABI_TRY(write_options(state, query, made));
    const char *options = made->options_text.data;
    uint64_t k = query->k;
    for (uint64_t first = 0; first < query->count; first += QUERIES_PER_CALL) {
        if (query->progress->cancelled(query->progress->self))
            return LDX_ABI_CANCELLED;
        uint64_t left = query->count - first, *ids = found->ids + first * k;
        int count = left < QUERIES_PER_CALL ? (int)left : QUERIES_PER_CALL;
        const float *queries = query->queries + first * query->dimension;
        float *distances = found->distances + first * k;
        memset(ids, 0xFF, (uint64_t)count * k * sizeof *ids);
        if (made->allowed ? state->api.searcher_search_with_filter(
                                state->searcher, queries, count, (int)k, distances, ids,
                                made->allowed, made->allowed_count, options, LUMINA_INTO(error))
                          : state->api.searcher_search(state->searcher, queries, count, (int)k,
                                                       distances, ids, options, LUMINA_INTO(error)))
            return lumina_failed(error, LDX_ABI_INTERNAL, "Lumina failed in search");
        for (uint64_t at = 0; at < (uint64_t)count; at++)
            found->counts[first + at] = tidy(state, k, ids + at * k, distances + at * k);
    }
    return LDX_ABI_OK;
}

static ldx_abi_status search(void *self, const ldx_abi_vector_query *query,
                             const ldx_abi_hits *found, ldx_abi_error *error) {
    const shard *state = self;
    request made = {0};
    ldx_abi_status status = run_queries(state, query, &made, found, error);
    state->host->deallocate(made.allowed);
    json_decref(made.options);
    ldx_abi_free(&made.options_text);
    return status;
}

/* ---- Describing and loading ---- */

static ldx_abi_status statistics(void *self, ldx_abi_bytes *json, ldx_abi_error *error) {
    (void)error;
    const shard *state = self;
    json_t *value = json_pack("{sI}", "vectors", (json_int_t)state->count);
    ldx_abi_status status = lumina_json_dump(state->host, value, json);
    json_decref(value);
    return status;
}

static ldx_abi_status derive_params_json(void *self, ldx_abi_bytes *json, ldx_abi_error *error) {
    (void)error;
    const shard *state = self;
    json_t *params =
        json_pack("{ss ss}", "metric", lumina_option(state->options, "distance.metric"),
                  "dimension", lumina_option(state->options, "index.dimension"));
    bool failed = json_object_update(params, state->options) != 0;
    json_object_del(params, "distance.metric");
    json_object_del(params, "index.dimension");
    ldx_abi_status status = lumina_json_dump(state->host, failed ? NULL : params, json);
    json_decref(params);
    return status;
}

static void release(void *self) {
    shard *state = self;
    if (state->searcher)
        state->api.searcher_destroy(state->searcher);
    json_decref(state->options);
    state->host->deallocate(state);
}

static ldx_abi_status open_shard(shard *state, const ldx_abi_load *load, ldx_abi_error *error) {
    state->options = lumina_options_parse(load->details);
    const char *metric = lumina_option(state->options, "distance.metric");
    if (!metric || !lumina_option(state->options, "index.dimension") || load->file_count > 1)
        return ldx_abi_fail(error, LDX_ABI_BAD_DATA,
                            "a shard must have one file, index.dimension and distance.metric");
    state->is_dot = strcmp(metric, "inner_product") == 0;
    LDX_ABI_TRY(lumina_api_load(&state->api, error));
    if (load->file_count == 0)
        return LDX_ABI_OK;
    ldx_abi_view name = load->file_names[0];
    LDX_ABI_TRY(state->store->file_size(state->store->self, name, &state->size, error));
    memcpy(state->name, name.data, name.size); /* the store has accepted it, so it is short */

    ldx_abi_bytes options = {0};
    ldx_abi_status status = lumina_json_dump(state->host, state->options, &options);
    if (status == LDX_ABI_OK)
        state->searcher = state->api.searcher_create(options.data, LUMINA_INTO(error));
    ldx_abi_free(&options);
    LDX_ABI_TRY(status);
    if (!state->searcher)
        return lumina_failed(error, LDX_ABI_UNSUPPORTED, "Lumina refused the shard's options");
    if (state->api.searcher_open_stream(state->searcher, state, stream_read, stream_seek,
                                        stream_tell, stream_length, LUMINA_INTO(error)))
        return lumina_failed(error, LDX_ABI_BAD_DATA, "Lumina cannot open the file");
    state->count = state->api.searcher_get_count(state->searcher);
    return LDX_ABI_OK;
}

ldx_abi_status lumina_load_index(void *self, const ldx_abi_load *load, ldx_abi_vector_index *index,
                                 ldx_abi_error *error) {
    const ldx_abi_host *host = self;
    shard *state = host->allocate(host->self, sizeof *state);
    if (!state)
        return LDX_ABI_NO_MEMORY;
    *state = (shard){host, load->store};
    ldx_abi_status status = open_shard(state, load, error);
    if (status != LDX_ABI_OK) {
        release(state);
        return status;
    }
    ldx_abi_fill(index, &(ldx_abi_vector_index){LDX_ABI_INIT(ldx_abi_vector_index), .self = state,
                                                .release = release, .search = search,
                                                .statistics = statistics,
                                                .derive_params_json = derive_params_json});
    return LDX_ABI_OK;
}
