/* The entry point, and the methods that plan builds and queries. */
#include "ngram.h"

#ifndef NGRAM_NAME
#define NGRAM_NAME "ngram"
#endif

static ldx_abi_view name(void *self) {
    (void)self;
    return LDX_ABI_LITERAL(NGRAM_NAME);
}

static uint32_t version(void *self) {
    (void)self;
    return NGRAM_FORMAT_VERSION;
}

static ldx_abi_view details_type(void *self) {
    (void)self;
    return LDX_ABI_LITERAL("lakedex." NGRAM_NAME);
}

static uint32_t provides_exact_answer(void *self) {
    (void)self;
    return true;
}

static ldx_abi_status member_is(const ldx_abi_host *host, ldx_abi_view json, ldx_abi_view key,
                                const char *wanted, bool *equal, ldx_abi_error *error) {
    ldx_abi_bytes text;
    LDX_ABI_TRY(host->json_text(host->self, json, key, 0, &text, error));
    *equal = text.data && strcmp(text.data, wanted) == 0;
    ldx_abi_free(&text);
    return LDX_ABI_OK;
}

static ldx_abi_status new_training_plan(void *self, const ldx_abi_spec *spec,
                                        ldx_abi_training_plan *plan, ldx_abi_error *error) {
    bool is_string;
    LDX_ABI_TRY(
        member_is(self, spec->field_json, LDX_ABI_LITERAL("format"), "u", &is_string, error));
    if (!is_string)
        return ldx_abi_fail(error, LDX_ABI_INVALID, "it indexes columns of strings only");
    plan->order = LDX_ABI_ORDER_ID;
    plan->shard_rows = 4000000; /* bounds what a search holds of one segment */
    plan->bytes_per_row = 128;
    return LDX_ABI_OK;
}

/* `_` is taken as `%`, which admits too many rows; the host then rechecks them. */
static ldx_abi_status split_pattern(const char *pattern, uint64_t size, ngram_buffer *query,
                                    ldx_abi_query_plan *plan) {
    LDX_ABI_TRY(ngram_reserve(query, (size + 1) * sizeof(uint32_t)));
    uint32_t run = 0;
    for (uint64_t at = 0; at <= size; at++) {
        if (at < size && pattern[at] != '%' && pattern[at] != '_') {
            at += pattern[at] == '\\' && at + 1 < size;
            query->data[query->size + sizeof run + run++] = (uint8_t)pattern[at];
            continue;
        }
        plan->needs_recheck |= at < size && pattern[at] == '_';
        plan->accepted |= run >= 3;
        memcpy(query->data + query->size, &run, sizeof run);
        query->size += sizeof run + run;
        run = 0;
    }
    plan->query = ngram_hand_over(query);
    return LDX_ABI_OK;
}

/* Declines all but a LIKE that has a trigram. */
static ldx_abi_status plan_query(void *self, const ldx_abi_predicate *predicate,
                                 ldx_abi_query_plan *plan, ldx_abi_error *error) {
    const ldx_abi_host *host = self;
    ldx_abi_view context = predicate->context_json;
    bool is_like;
    LDX_ABI_TRY(member_is(host, context, LDX_ABI_LITERAL("op"), "like", &is_like, error));
    if (!is_like)
        return LDX_ABI_OK;
    ldx_abi_bytes pattern;
    LDX_ABI_TRY(
        host->json_text(host->self, context, LDX_ABI_LITERAL("values"), 0, &pattern, error));
    ldx_abi_status status = split_pattern(pattern.data, pattern.size, &(ngram_buffer){host}, plan);
    ldx_abi_free(&pattern);
    return status;
}

static ldx_abi_status make(const ldx_abi_host *host, void *plugin, ldx_abi_error *error) {
    (void)error;
    ldx_abi_fill(plugin,
                 &(ldx_abi_scalar_plugin){
                     LDX_ABI_INIT(ldx_abi_scalar_plugin), .self = (void *)host, .name = name,
                     .version = version, .details_type = details_type,
                     .new_training_plan = new_training_plan, .train_index = ngram_train_index,
                     .load_index = ngram_load_index, .provides_exact_answer = provides_exact_answer,
                     .plan_query = plan_query});
    return LDX_ABI_OK;
}

const ldx_abi_manifest *ldx_plugin_manifest(const ldx_abi_host *host) {
    static const ldx_abi_export export = {LDX_ABI_INIT(ldx_abi_export),
                                          .contract = LDX_ABI_TEXT(LDX_ABI_SCALAR_PLUGIN_ID),
                                          .contract_version = 1,
                                          .make = make,
                                          .summary =
                                              LDX_ABI_TEXT("trigram index for LIKE '%text%'"),
                                          .build_options = LDX_ABI_TEXT("")};
    static const ldx_abi_export *const exports[] = {&export};
    static const ldx_abi_manifest manifest = {LDX_ABI_INIT(ldx_abi_manifest), exports, 1};
    return host->abi_version == LDX_ABI_VERSION ? &manifest : NULL;
}
