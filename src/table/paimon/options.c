/* What a table's options say of an index, in lakedex's names. */
#include "base/text.h"
#include "table/paimon/catalog.h"

#include <string.h>

#define SHARD_OPTION "global-index.row-count-per-shard"

/* Paimon's names, after their prefix, for the options that lakedex has too. */
static const struct {
    const char *type; /* the start of the index types that take it; "" for every vector type */
    const char *stock_name;
    const char *name;
} shared_options[] = {
    {"", "metric", "metric"},
    {"", "distance.metric", "metric"},
    {"", "dimension", "dimension"},
    {"", "index.dimension", "dimension"},
    {"ivf-", "nlist", "nlist"},
    {"ivf-pq", "pq.m", "m"},
    {"ivf-rq", "rq.bits", "bits"},
    {"diskann", "build-preset", "preset"},
    {"diskann", "max-degree", "degree"},
    {"diskann", "alpha", "alpha"},
    {"diskann", "seed", "seed"},
    {"diskann", "storage-layout", "layout"},
    {"diskann", "raw-vector-encoding", "encoding"},
    {"diskann", "pq.m", "m"},
    {"diskann", "pq.bits", "bits"},
    {"diskann", "pq.code-ratio", "code_ratio"},
    {"btree", "block-size", "block_size"},
    {"btree", "compression", "compression"},
    {"bitmap", "dictionary-block-size", "block_size"},
    {"bitmap", "compression", "compression"},
};

/* Groups of Lumina's options, which keep their names. */
static const char *const lumina_groups[] = {"index.", "encoding.", "pretrain.", "diskann.",
                                            "search."};

typedef struct option_scope {
    const ldx_paimon_index_type *type; /* or NULL */
    const char *column;
} option_scope;

/* Later levels win. */
enum { LEVEL_TYPE, LEVEL_COLUMN, LEVEL_COUNT };

static const char *after(const char *text, const char *prefix) {
    return ldx_starts_with(text, prefix) ? text + strlen(prefix) : NULL;
}

/* What follows "<type>." or "fields.<column>." in a key, or NULL. */
static const char *unprefixed(const option_scope *scope, int level, const char *key) {
    if (level == LEVEL_TYPE)
        return scope->type ? after(key, scope->type->option_prefix) : NULL;
    return ldx_paimon_column_option_name(key, scope->column);
}

/* NULL for an option that lakedex does not have. */
static const char *own_name(const option_scope *scope, const char *stock_name) {
    const char *type = scope->type ? scope->type->name : "";
    if (!stock_name)
        return NULL;
    bool is_scalar = scope->type && !scope->type->is_vector;
    for (size_t i = 0; i < LDX_COUNT_OF(shared_options); i++) {
        if (ldx_starts_with(type, shared_options[i].type) &&
            (*shared_options[i].type || !is_scalar) &&
            strcmp(stock_name, shared_options[i].stock_name) == 0)
            return shared_options[i].name;
    }
    for (size_t i = 0; strcmp(type, "lumina") == 0 && i < LDX_COUNT_OF(lumina_groups); i++) {
        if (ldx_starts_with(stock_name, lumina_groups[i]))
            return stock_name;
    }
    return NULL;
}

/* Options that are meant for the stock builders alone are passed over, and so are those that
 * lakedex set for another index. */
static ldx_status read_table_options(ldx_context *ctx, const ldx_paimon_schema *schema,
                                     const option_scope *scope, ldx_options *options) {
    const char *shard_rows = ldx_paimon_option(schema, SHARD_OPTION);
    if (shard_rows && scope->type && scope->type->is_vector)
        LDX_TRY(ldx_options_set(ctx, options, "shard_rows", "%s", shard_rows));
    json_t *table_options = json_object_get(schema->json, "options"), *value;
    for (int level = 0; level < LEVEL_COUNT; level++) {
        const char *key;
        json_object_foreach(table_options, key, value) {
            const char *name = own_name(scope, unprefixed(scope, level, key));
            const char *chosen = ldx_paimon_owner_option(schema, key);
            if (name && chosen)
                LDX_TRY(ldx_options_set(ctx, options, name, "%s", chosen));
        }
    }
    return LDX_OK;
}

/* An unknown name comes through, so that the index type refuses it. */
static const char *name_of_given(const option_scope *scope, const char *key) {
    if (strcmp(key, SHARD_OPTION) == 0)
        return "shard_rows";
    if (strcmp(key, "ivf.nprobe") == 0)
        return "nprobe";
    if (strcmp(key, "diskann.l_search") == 0)
        return "l_search";
    for (int level = 0; level < LEVEL_COUNT; level++) {
        const char *rest = unprefixed(scope, level, key);
        key = rest ? rest : key;
    }
    const char *name = own_name(scope, key);
    return name ? name : key;
}

ldx_status ldx_paimon_read_options(ldx_context *ctx, ldx_catalog *catalog, size_t column,
                                   const char *type, const ldx_options *given,
                                   ldx_options *options) {
    option_scope scope = {type ? ldx_paimon_index_type_named(type) : NULL,
                          catalog->snapshot->columns[column].name};
    LDX_TRY(
        read_table_options(ctx, ldx_paimon_catalog_of(catalog)->table->schema, &scope, options));
    for (size_t i = 0; i < ldx_options_count(given); i++) {
        const ldx_option *option = ldx_options_at(given, i);
        LDX_TRY(
            ldx_options_set(ctx, options, name_of_given(&scope, option->key), "%s", option->value));
    }
    return LDX_OK;
}
