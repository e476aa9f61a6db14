/* The entry point. Nothing here touches the vendor's library, so it costs nothing until used. */
#include "lumina.h"

static ldx_abi_view name(void *self) {
    (void)self;
    return LDX_ABI_LITERAL("lumina");
}

/* The library versions its own files, and Paimon records no version beside them. */
static uint32_t version(void *self) {
    (void)self;
    return 0;
}

static ldx_abi_view details_type(void *self) {
    (void)self;
    return LDX_ABI_LITERAL("org.apache.paimon.lumina");
}

static ldx_abi_status make(const ldx_abi_host *host, void *plugin, ldx_abi_error *error) {
    (void)error;
    const ldx_abi_vector_plugin lumina = {LDX_ABI_INIT(ldx_abi_vector_plugin),
                                          .capabilities = LDX_ABI_CAN_L2 | LDX_ABI_CAN_COSINE |
                                                          LDX_ABI_CAN_DOT | LDX_ABI_CAN_FILTER |
                                                          LDX_ABI_EXACT_DISTANCES,
                                          .self = (void *)host,
                                          .name = name,
                                          .version = version,
                                          .details_type = details_type,
                                          .new_training_plan = lumina_new_training_plan,
                                          .train_index = lumina_train_index,
                                          .load_index = lumina_load_index};
    ldx_abi_fill(plugin, &lumina);
    return LDX_ABI_OK;
}

#define SEARCH_OPTIONS                                                                             \
    "lumina. diskann.search.list_size diskann.search.beam_width diskann.search.io_limit "          \
    "search.parallel_number"

const ldx_abi_manifest *ldx_plugin_manifest(const ldx_abi_host *host) {
    static const ldx_abi_export export = {
        LDX_ABI_INIT(ldx_abi_export),
        .contract = LDX_ABI_TEXT(LDX_ABI_VECTOR_PLUGIN_ID),
        .contract_version = 1,
        .make = make,
        .summary = LDX_ABI_TEXT("DiskANN by the Lumina library, as Paimon builds it"),
        .build_options = LDX_ABI_TEXT(
            "index.type encoding.type encoding.pq.m encoding.pq.max_epoch encoding.pq.use_opq "
            "encoding.pq.make_zero_mean encoding.pq.thread_count pretrain.sample_ratio "
            "diskann.build.ef_construction diskann.build.neighbor_count diskann.build.thread_count "
            "diskann.build.slack_pruning_factor diskann.build.reorder_layout "
            "diskann.disk_encoding. diskann.search.num_nodes_to_cache "
            "diskann.search.use_reorder_data search.thread_safe_filter " SEARCH_OPTIONS),
        .effort_option = LDX_ABI_TEXT("l_search"),
        .search_options = LDX_ABI_TEXT(SEARCH_OPTIONS)};
    static const ldx_abi_export *const exports[] = {&export};
    static const ldx_abi_manifest manifest = {LDX_ABI_INIT(ldx_abi_manifest), exports, 1};
    return host->abi_version == LDX_ABI_VERSION ? &manifest : NULL;
}
