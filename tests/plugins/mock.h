/* What the mock plugins share. The environment steers them, so that one library plays every faulty
 * variant: MOCK_FAULT names a fault, and each call of a method is logged to the file MOCK_LOG. */
#ifndef MOCK_H
#define MOCK_H

#include <lakedex/plugin.h>

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static inline bool fault(const char *name) {
    const char *chosen = getenv("MOCK_FAULT");
    return chosen && strcmp(chosen, name) == 0;
}

/* Starts each method that can fail. A fault of the method's own name makes it fail. */
static inline ldx_abi_status enter(const char *method, ldx_abi_error *error) {
    FILE *log = getenv("MOCK_LOG") ? fopen(getenv("MOCK_LOG"), "a") : NULL;
    if (log) {
        fprintf(log, "%s\n", method);
        fclose(log);
    }
    return fault(method) ? ldx_abi_fail(error, LDX_ABI_IO, "the mock was told to fail")
                         : LDX_ABI_OK;
}

#define ENTER() LDX_ABI_TRY(enter(__func__, error))

static inline void *must(void *block) {
    if (!block)
        abort();
    return block;
}

static inline ldx_abi_bytes copy_of(const void *bytes, size_t size) {
    void *copy = memcpy(must(malloc(size + 1)), bytes, size);
    return (ldx_abi_bytes){copy, size, free, copy};
}

static inline ldx_abi_view view_of_text(const char *text) {
    return (ldx_abi_view){text, strlen(text)};
}

/* The id's new value, or UINT64_MAX if it is gone. */
static inline uint64_t mapped(const ldx_abi_id_mapping *mapping, uint64_t id) {
    for (uint64_t run = 0; run < mapping->count; run++)
        if (id - mapping->old_ids[run].first < mapping->old_ids[run].count)
            return mapping->new_firsts[run] + id - mapping->old_ids[run].first;
    return UINT64_MAX;
}

typedef void batch_fn(void *payload, const struct ArrowArray *values, const uint64_t *ids);

/* Frees `ipc`. */
static inline ldx_abi_status visit_ipc(const ldx_abi_host *host, ldx_abi_bytes ipc, batch_fn *visit,
                                       void *payload, ldx_abi_error *error) {
    struct ArrowSchema schema;
    struct ArrowArray batch;
    ldx_abi_status status =
        host->ipc_decode(host->self, ldx_abi_view_of(ipc), &schema, &batch, error);
    ldx_abi_free(&ipc);
    LDX_ABI_TRY(status);
    visit(payload, batch.children[0], batch.children[1]->buffers[1]);
    batch.release(&batch);
    schema.release(&schema);
    return LDX_ABI_OK;
}

static inline ldx_abi_status visit_training(const ldx_abi_host *host, const ldx_abi_build *build,
                                            batch_fn *visit, void *payload, ldx_abi_error *error) {
    for (;;) {
        ldx_abi_bytes ipc;
        LDX_ABI_TRY(build->data->next_batch_ipc(build->data->self, &ipc, error));
        if (ipc.size == 0)
            return LDX_ABI_OK;
        LDX_ABI_TRY(visit_ipc(host, ipc, visit, payload, error));
    }
}

#endif
