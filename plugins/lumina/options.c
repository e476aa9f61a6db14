/* Lumina's options, with Paimon's defaults, and the checks that the library makes too late. */
#include "lumina.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { SHARD_ROWS = 100000, DEFAULT_PQ_M = 64, DEFAULT_NEIGHBOURS = 64, DEFAULT_EF = 1024 };

json_t *lumina_options_parse(ldx_abi_view json) {
    static const char prefix[] = "lumina.";
    json_t *given = json.data ? json_loadb(json.data, json.size, 0, NULL) : NULL, *value;
    json_t *options = json_is_object(given) ? json_object() : NULL;
    const char *key;
    json_object_foreach(given, key, value) {
        const char *name = key + (strncmp(key, prefix, strlen(prefix)) == 0 ? strlen(prefix) : 0);
        /* All of the library's names have a dot; the host keeps notes under one that has none. */
        if (strchr(name, '.') && json_is_string(value) && json_object_set(options, name, value)) {
            json_decref(options);
            options = NULL;
        }
    }
    json_decref(given);
    return options;
}

const char *lumina_option(const json_t *options, const char *key) {
    return json_string_value(json_object_get(options, key));
}

static bool default_text(json_t *options, const char *key, const char *value) {
    return json_object_get(options, key) ||
           json_object_set_new(options, key, json_string(value)) == 0;
}

bool lumina_option_default(json_t *options, const char *key, uint64_t value) {
    char text[24];
    snprintf(text, sizeof text, "%" PRIu64, value);
    return default_text(options, key, text);
}

ldx_abi_status lumina_json_dump(const ldx_abi_host *host, const json_t *value,
                                ldx_abi_bytes *text) {
    const size_t flags = JSON_COMPACT | JSON_SORT_KEYS, size = json_dumpb(value, NULL, 0, flags);
    char *dumped = size ? host->allocate(host->self, size + 1) : NULL;
    if (!dumped)
        return LDX_ABI_NO_MEMORY;
    dumped[size] = '\0';
    *text = (ldx_abi_bytes){dumped, size, host->deallocate, dumped};
    return json_dumpb(value, dumped, size, flags) == size ? LDX_ABI_OK : LDX_ABI_NO_MEMORY;
}

static ldx_abi_status check_count(const json_t *options, const char *key, uint64_t most,
                                  ldx_abi_error *error) {
    const char *text = lumina_option(options, key);
    if (!text || (!text[strspn(text, "0123456789")] && strtoull(text, NULL, 10) - 1 < most))
        return LDX_ABI_OK;
    snprintf(error->message, sizeof error->message,
             "%s is '%s'; give a whole number from 1 to %" PRIu64, key, text, most);
    return LDX_ABI_INVALID;
}

static ldx_abi_status complete(json_t *options, const ldx_abi_spec *spec, ldx_abi_error *error) {
    bool is_cosine = spec->metric == LDX_ABI_COSINE;
    if (!default_text(options, "index.type", "diskann") ||
        !default_text(options, "encoding.type", is_cosine ? "sq8" : "pq") ||
        !default_text(options, "pretrain.sample_ratio", "0.2") ||
        !lumina_option_default(options, "diskann.build.ef_construction", DEFAULT_EF) ||
        !lumina_option_default(options, "diskann.build.neighbor_count", DEFAULT_NEIGHBOURS))
        return LDX_ABI_NO_MEMORY;
    LDX_ABI_TRY(check_count(options, "diskann.build.ef_construction", INT32_MAX, error));
    LDX_ABI_TRY(check_count(options, "diskann.build.neighbor_count", INT32_MAX, error));
    LDX_ABI_TRY(check_count(options, "diskann.build.thread_count", INT32_MAX, error));
    const char *encoding = lumina_option(options, "encoding.type");
    if (strcmp(encoding, "sq8") == 0 || strcmp(encoding, "rawf32") == 0)
        return LDX_ABI_OK;
    if (strcmp(encoding, "pq") != 0)
        return ldx_abi_fail(error, LDX_ABI_INVALID, "encoding.type must be pq, sq8 or rawf32");
    if (is_cosine)
        return ldx_abi_fail(error, LDX_ABI_INVALID,
                            "Lumina cannot open an index with encoding.type=pq and the metric "
                            "cosine; use encoding.type=sq8 or rawf32, or another metric");
    uint64_t most = spec->dimension ? spec->dimension : DEFAULT_PQ_M;
    if (!lumina_option_default(options, "encoding.pq.m", most < DEFAULT_PQ_M ? most : DEFAULT_PQ_M))
        return LDX_ABI_NO_MEMORY;
    return check_count(options, "encoding.pq.m", most, error);
}

ldx_abi_status lumina_new_training_plan(void *self, const ldx_abi_spec *spec,
                                        ldx_abi_training_plan *plan, ldx_abi_error *error) {
    json_t *options = lumina_options_parse(spec->options_json);
    ldx_abi_status status = options ? complete(options, spec, error) : LDX_ABI_NO_MEMORY;
    if (status == LDX_ABI_OK)
        status = lumina_json_dump(self, options, &plan->options_json);
    json_decref(options);
    plan->shard_rows = SHARD_ROWS;
    plan->bytes_per_row = 5 * (uint64_t)spec->dimension + sizeof(uint32_t) * DEFAULT_NEIGHBOURS;
    return status == LDX_ABI_OK ? lumina_api_load(&(lumina_api){0}, error) : status;
}
