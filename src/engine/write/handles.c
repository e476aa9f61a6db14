/* A handle is always read from JSON, so it is the same here as on a machine that it is sent to. It
 * keeps its text for as long as it lives. */
#include "engine/write/handles.h"

#include "base/memory.h"
#include "engine/write/document_json.h"

struct ldx_plan {
    ldx_job_plan plan;
    ldx_buffer text;
};

struct ldx_segment {
    ldx_descriptor *descriptor;
    ldx_buffer text;
};

static ldx_status parse(ldx_context *ctx, const char *json, size_t size, const char *what,
                        const void *output, json_t **document) {
    if (!output)
        return ldx_fail(ctx, LDX_INVALID, "the output is NULL");
    if (!json || size == 0)
        return ldx_fail(ctx, LDX_INVALID, "%s is empty", what);
    return ldx_json_parse(ctx, (ldx_bytes){.data = (const uint8_t *)json, .size = size}, what,
                          document);
}

/* ---- Plans ---- */

void ldx_plan_free(ldx_plan *plan) {
    if (!plan)
        return;
    ldx_job_plan_release(&plan->plan);
    ldx_buffer_release(&plan->text);
    ldx_free(plan);
}

ldx_status ldx_plan_hand_over(ldx_status status, ldx_plan *made, ldx_plan **plan) {
    if (plan)
        *plan = status == LDX_OK ? made : NULL;
    if (status != LDX_OK || !plan)
        ldx_plan_free(made);
    return status;
}

ldx_status ldx_plan_wrap(ldx_context *ctx, const json_t *document, ldx_plan **plan) {
    ldx_plan *made = LDX_NEW(ctx, ldx_plan);
    ldx_status status = made ? ldx_job_plan_from_json(ctx, document, &made->plan) : LDX_NO_MEMORY;
    if (status == LDX_OK)
        status = ldx_json_write(ctx, document, &made->text);
    return ldx_plan_hand_over(status, made, plan);
}

ldx_status ldx_plan_parse(const char *json, size_t size, ldx_plan **plan, ldx_error *error) {
    ldx_call call;
    ldx_context *ctx = ldx_call_begin(&call, NULL, NULL);
    json_t *document = NULL;
    ldx_plan *made = NULL;
    ldx_status status = parse(ctx, json, size, "the plan", plan, &document);
    if (status == LDX_OK)
        status = ldx_plan_wrap(ctx, document, &made);
    json_decref(document);
    return ldx_plan_hand_over(ldx_call_end(&call, status, error), made, plan);
}

const ldx_job_plan *ldx_plan_unwrap(const ldx_plan *plan) { return &plan->plan; }

const char *ldx_plan_json(const ldx_plan *plan) {
    return plan ? (const char *)plan->text.data : NULL;
}

size_t ldx_plan_task_count(const ldx_plan *plan) {
    return plan ? ldx_job_plan_count(&plan->plan) : 0;
}

ldx_status ldx_plan_task(const ldx_plan *plan, size_t task, ldx_plan **single, ldx_error *error) {
    ldx_call call;
    ldx_context *ctx = ldx_call_begin(&call, NULL, NULL);
    json_t *document = NULL;
    ldx_plan *made = NULL;
    ldx_status status = plan && single ? ldx_job_plan_check_number(ctx, &plan->plan, task)
                                       : ldx_fail(ctx, LDX_INVALID, "the plan or output is NULL");
    if (status == LDX_OK)
        status = ldx_job_plan_to_json(ctx, &plan->plan, (ldx_range){.first = task, .count = 1},
                                      LDX_PORTABLE, &document);
    if (status == LDX_OK)
        status = ldx_plan_wrap(ctx, document, &made);
    json_decref(document);
    return ldx_plan_hand_over(ldx_call_end(&call, status, error), made, single);
}

/* ---- Descriptors ---- */

void ldx_segment_free(ldx_segment *segment) {
    if (!segment)
        return;
    ldx_descriptor_release(segment->descriptor);
    ldx_buffer_release(&segment->text);
    ldx_free(segment);
}

static ldx_status new_segment(ldx_context *ctx, const json_t *document, ldx_segment **segment) {
    ldx_segment *made = LDX_NEW(ctx, ldx_segment);
    ldx_status status =
        made ? ldx_descriptor_from_json(ctx, document, &made->descriptor) : LDX_NO_MEMORY;
    if (status == LDX_OK)
        status = ldx_json_write(ctx, document, &made->text);
    if (status == LDX_OK)
        *segment = made;
    else
        ldx_segment_free(made);
    return status;
}

ldx_status ldx_segment_wrap(ldx_context *ctx, const ldx_descriptor *descriptor,
                            ldx_segment **segment) {
    json_t *document = NULL;
    ldx_status status = ldx_descriptor_to_json(ctx, descriptor, LDX_PORTABLE, &document);
    if (status == LDX_OK)
        status = new_segment(ctx, document, segment);
    json_decref(document);
    return status;
}

ldx_status ldx_segment_parse(const char *json, size_t size, ldx_segment **segment,
                             ldx_error *error) {
    ldx_call call;
    ldx_context *ctx = ldx_call_begin(&call, NULL, NULL);
    json_t *document = NULL;
    if (segment)
        *segment = NULL;
    ldx_status status = parse(ctx, json, size, "the segment descriptor", segment, &document);
    if (status == LDX_OK)
        status = new_segment(ctx, document, segment);
    json_decref(document);
    return ldx_call_end(&call, status, error);
}

const char *ldx_segment_json(const ldx_segment *segment) {
    return segment ? (const char *)segment->text.data : NULL;
}

ldx_status ldx_segments_unwrap(ldx_context *ctx, const ldx_segment *const *segments, size_t count,
                               ldx_descriptors *descriptors) {
    if (count == 0 || !segments)
        return ldx_fail(ctx, LDX_INVALID,
                        "the segment list is empty; pass the segments that a plan's tasks return");
    for (size_t at = 0; at < count; at++) {
        if (!segments[at])
            return ldx_fail(ctx, LDX_INVALID, "segment %zu is NULL", at);
        LDX_TRY(ldx_descriptors_add(ctx, descriptors, segments[at]->descriptor));
    }
    return LDX_OK;
}
