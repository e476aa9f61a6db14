/* A result is counted, since the streams of its rows may outlive the handle. */
#include "engine/result.h"

#include "base/clock.h"
#include "base/memory.h"
#include "format/arrow/ipc.h"

#include <string.h>

void *ldx_result_new(ldx_context *ctx, size_t size, const ldx_result_ops *ops, ldx_view *view) {
    ldx_result *result = ldx_alloc_zeroed(ctx, 1, size);
    if (!result)
        return NULL;
    atomic_init(&result->references, 1);
    result->ops = ops;
    result->view = view ? ldx_view_retain(view) : NULL;
    return result;
}

void ldx_result_retain(ldx_result *result) { atomic_fetch_add(&result->references, 1); }

void ldx_result_free(ldx_result *result) {
    if (!result || atomic_fetch_sub(&result->references, 1) > 1)
        return;
    ldx_batch_stream *begun = result->begun_rows;
    if (begun)
        begun->close(begun);
    if (result->ops)
        result->ops->release(result);
    ldx_view_release(result->view);
    json_decref(result->report);
    ldx_buffer_release(&result->report_text);
    ldx_buffer_release(&result->warnings);
    ldx_free(result);
}

ldx_status ldx_call_end_with_report(ldx_call *call, ldx_status status, double start, json_t *report,
                                    ldx_result **result, ldx_error *error) {
    if (result) {
        *result =
            status == LDX_OK ? ldx_result_new(&call->context, sizeof **result, NULL, NULL) : NULL;
        if (*result) {
            (*result)->report = json_incref(report);
            (*result)->seconds = ldx_clock_seconds() - start;
        } else if (status == LDX_OK) {
            status = LDX_NO_MEMORY;
        }
    }
    json_decref(report);
    return ldx_call_end(call, status, error);
}

/* A message that was cut short, or that quotes a file's name, may not be UTF-8. */
static json_t *json_from_text(const char *text) {
    json_t *value = json_string(text);
    if (value)
        return value;
    char ascii[sizeof(ldx_error)];
    size_t size = 0;
    for (; text[size] && size < sizeof ascii; size++)
        ascii[size] = (text[size] & 0x80) ? '?' : text[size];
    return json_stringn(ascii, size);
}

json_t *ldx_json_from_texts(const ldx_buffer *texts) {
    json_t *array = json_array();
    for (size_t at = 0; at < texts->size;) {
        const char *text = (const char *)texts->data + at;
        if (json_array_append_new(array, json_from_text(text)) != 0) {
            json_decref(array);
            return NULL;
        }
        at += strlen(text) + 1;
    }
    return array;
}

static ldx_status write_report(ldx_context *ctx, ldx_result *result) {
    if (!result->report && !(result->report = json_object()))
        return ldx_fail_no_memory(ctx);
    if (result->ops)
        LDX_TRY(result->ops->describe(ctx, result, result->report));
    LDX_TRY(ldx_json_set(ctx, result->report, "seconds", json_real(result->seconds)));
    LDX_TRY(ldx_json_set(ctx, result->report, "warnings", ldx_json_from_texts(&result->warnings)));
    return ldx_json_write(ctx, result->report, &result->report_text);
}

const char *ldx_result_report(ldx_result *result) {
    if (!result)
        return NULL;
    ldx_context ctx = {0};
    if (result->report_text.size == 0 && write_report(&ctx, result) != LDX_OK)
        ldx_buffer_release(&result->report_text);
    return (const char *)result->report_text.data;
}

size_t ldx_result_query_count(const ldx_result *result) { return result ? result->queries : 0; }

size_t ldx_result_k(const ldx_result *result) { return result ? result->k : 0; }

const uint64_t *ldx_result_row_ids(const ldx_result *result) {
    return result ? result->row_ids : NULL;
}

const float *ldx_result_distances(const ldx_result *result) {
    return result && !result->has_scores ? result->distances : NULL;
}

const float *ldx_result_scores(const ldx_result *result) {
    return result && result->has_scores ? result->distances : NULL;
}

const uint32_t *ldx_result_counts(const ldx_result *result) {
    return result ? result->counts : NULL;
}

static ldx_context *begin_reading(ldx_call *call, const ldx_result *result) {
    return ldx_call_begin(call, result && result->view ? result->view->session->runtime : NULL,
                          NULL);
}

static ldx_status open_rows(ldx_context *ctx, ldx_result *result, bool has_output,
                            ldx_batch_stream **rows) {
    if (!result || !has_output)
        return ldx_fail(ctx, LDX_INVALID, "the result, or the place for its rows, is NULL");
    if (!result->ops)
        return ldx_fail(ctx, LDX_INVALID,
                        "only the result of a search, a join or a query has rows");
    return result->ops->open_rows(ctx, result, rows);
}

ldx_status ldx_result_stream(ldx_result *result, struct ArrowArrayStream *stream,
                             ldx_error *error) {
    ldx_call call;
    ldx_context *ctx = begin_reading(&call, result);
    if (stream)
        *stream = (struct ArrowArrayStream){0};
    ldx_batch_stream *rows = NULL;
    ldx_status status = open_rows(ctx, result, stream != NULL, &rows);
    if (status == LDX_OK)
        status = ldx_arrow_export_stream(ctx, rows, stream);
    return ldx_call_end(&call, status, error);
}

ldx_status ldx_result_write_ipc(ldx_result *result, ldx_write_fn write, void *payload,
                                ldx_error *error) {
    ldx_call call;
    ldx_context *ctx = begin_reading(&call, result);
    ldx_batch_stream *rows = NULL;
    ldx_status status = open_rows(ctx, result, write != NULL, &rows);
    if (status == LDX_OK) {
        status = ldx_ipc_write_stream(ctx, rows, write, payload);
        rows->close(rows);
    }
    return ldx_call_end(&call, status, error);
}
