/* A handle shares its document, and keeps its text for as long as it lives. */
#include "engine/write/handles.h"

#include "base/memory.h"

typedef struct handle {
    json_t *json;
    ldx_buffer text;
} handle;

struct ldx_plan {
    handle of;
};

struct ldx_segment {
    handle of;
};

static void free_handle(handle *self) {
    if (!self)
        return;
    json_decref(self->json);
    ldx_buffer_release(&self->text);
    ldx_free(self);
}

/* NULL when out of memory. */
static handle *new_handle(ldx_context *ctx, json_t *document) {
    handle *self = LDX_NEW(ctx, handle);
    if (!self)
        return NULL;
    self->json = json_incref(document);
    if (ldx_json_write(ctx, document, &self->text) == LDX_OK)
        return self;
    free_handle(self);
    return NULL;
}

typedef ldx_status (*check_fn)(ldx_context *ctx, const json_t *document);

/* A whole public call. `*parsed` stays NULL after a failure, and `parsed` may itself be. */
static ldx_status parse_handle(const char *json, size_t size, const char *what, check_fn check,
                               handle **parsed, ldx_error *error) {
    ldx_call call;
    ldx_context *ctx = ldx_call_begin(&call, NULL, NULL);
    if (!parsed)
        return ldx_call_end(&call, ldx_fail(ctx, LDX_INVALID, "the output is NULL"), error);
    if (!json || size == 0)
        return ldx_call_end(&call, ldx_fail(ctx, LDX_INVALID, "%s is empty", what), error);
    json_t *document = NULL;
    ldx_status status =
        ldx_json_parse(ctx, (ldx_bytes){(const uint8_t *)json, size}, what, &document);
    if (status == LDX_OK)
        status = check(ctx, document);
    if (status == LDX_OK) {
        *parsed = new_handle(ctx, document);
        status = *parsed ? LDX_OK : LDX_NO_MEMORY;
    }
    json_decref(document);
    return ldx_call_end(&call, status, error);
}

/* ---- Plans ---- */

ldx_status ldx_plan_wrap(ldx_context *ctx, json_t *document, ldx_plan **plan) {
    *plan = (ldx_plan *)new_handle(ctx, document);
    return *plan ? LDX_OK : LDX_NO_MEMORY;
}

void ldx_plan_free(ldx_plan *plan) { free_handle((handle *)plan); }

ldx_status ldx_plan_hand_over(ldx_status status, ldx_plan *made, ldx_plan **plan) {
    if (plan)
        *plan = status == LDX_OK ? made : NULL;
    if (status != LDX_OK)
        ldx_plan_free(made);
    return status;
}

ldx_status ldx_plan_parse(const char *json, size_t size, ldx_plan **plan, ldx_error *error) {
    handle *parsed = NULL;
    ldx_status status =
        parse_handle(json, size, "the plan", ldx_plan_check, plan ? &parsed : NULL, error);
    return ldx_plan_hand_over(status, (ldx_plan *)parsed, plan);
}

const json_t *ldx_plan_document(const ldx_plan *plan) { return plan->of.json; }

const char *ldx_plan_json(const ldx_plan *plan) {
    return plan ? (const char *)plan->of.text.data : NULL;
}

size_t ldx_plan_task_count(const ldx_plan *plan) {
    return plan ? json_array_size(json_object_get(plan->of.json, "tasks")) : 0;
}

static ldx_status single_out(ldx_context *ctx, const ldx_plan *plan, size_t number,
                             ldx_plan **single) {
    json_t *task;
    LDX_TRY(ldx_plan_find_task(ctx, plan->of.json, number, &task));
    json_t *document = json_object();
    /* Unlike json_copy, this reports a member that it could not add. */
    ldx_status status = json_object_update(document, plan->of.json) == 0
                            ? ldx_json_set(ctx, document, "tasks", json_pack("[O]", task))
                            : ldx_fail_no_memory(ctx);
    json_object_del(document, "explain"); /* it speaks of every task */
    if (status == LDX_OK)
        status = ldx_plan_wrap(ctx, document, single);
    json_decref(document);
    return status;
}

ldx_status ldx_plan_task(const ldx_plan *plan, size_t task, ldx_plan **single, ldx_error *error) {
    ldx_call call;
    ldx_context *ctx = ldx_call_begin(&call, NULL, NULL);
    if (single)
        *single = NULL;
    ldx_status status = plan && single ? single_out(ctx, plan, task, single)
                                       : ldx_fail(ctx, LDX_INVALID, "the plan or output is NULL");
    return ldx_call_end(&call, status, error);
}

/* ---- Descriptors ---- */

ldx_status ldx_segment_wrap(ldx_context *ctx, json_t *descriptor, ldx_segment **segment) {
    *segment = (ldx_segment *)new_handle(ctx, descriptor);
    return *segment ? LDX_OK : LDX_NO_MEMORY;
}

void ldx_segment_free(ldx_segment *segment) { free_handle((handle *)segment); }

ldx_status ldx_segment_parse(const char *json, size_t size, ldx_segment **segment,
                             ldx_error *error) {
    handle *parsed = NULL;
    ldx_status status = parse_handle(json, size, "the segment descriptor", ldx_descriptor_check,
                                     segment ? &parsed : NULL, error);
    if (segment)
        *segment = (ldx_segment *)parsed;
    return status;
}

const char *ldx_segment_json(const ldx_segment *segment) {
    return segment ? (const char *)segment->of.text.data : NULL;
}

ldx_status ldx_segments_unwrap(ldx_context *ctx, const ldx_segment *const *segments, size_t count,
                               json_t **descriptors) {
    if (count == 0 || !segments)
        return ldx_fail(ctx, LDX_INVALID,
                        "the segment list is empty; pass the segments that a plan's tasks return");
    *descriptors = json_array();
    for (size_t at = 0; at < count; at++) {
        if (!segments[at])
            return ldx_fail(ctx, LDX_INVALID, "segment %zu is NULL", at);
        LDX_TRY(ldx_json_append(ctx, *descriptors, json_incref(segments[at]->of.json)));
    }
    return LDX_OK;
}
