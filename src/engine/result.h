/* The inside of the public result handle, and the frame of every public call on a table. */
#ifndef LDX_ENGINE_RESULT_H
#define LDX_ENGINE_RESULT_H

#include "engine/view.h"
#include "format/arrow/c_data.h"

typedef struct ldx_result_ops {
    /* Adds to the report. It runs only if someone asks, since a search may take microseconds. */
    ldx_status (*describe)(ldx_context *ctx, const ldx_result *result, json_t *report);
    /* The stream retains the result. */
    ldx_status (*open_rows)(ldx_context *ctx, ldx_result *result, ldx_batch_stream **stream);
    void (*release)(ldx_result *result);
} ldx_result_ops;

/* A result with rows starts with this struct. */
struct ldx_result {
    atomic_size_t references;
    const ldx_result_ops *ops; /* NULL if it is only a report */
    ldx_view *view;            /* of a result with rows */

    json_t *report;
    ldx_buffer report_text;
    ldx_buffer warnings; /* as in ldx_call */
    double seconds;
    bool reads_table;                     /* its rows have columns of the table */
    double timeout;                       /* for each batch of its rows; 0 for none */
    ldx_batch_stream *_Atomic begun_rows; /* see ldx_rows_begin */

    /* Of a search. */
    size_t queries, k;
    uint64_t *row_ids;
    float *distances; /* or scores */
    bool has_scores;
    uint32_t *counts;
};

/* A zeroed block of `size` bytes, to be freed by ldx_result_free; or NULL. `ops` and `view` may be
 * NULL. */
void *ldx_result_new(ldx_context *ctx, size_t size, const ldx_result_ops *ops, ldx_view *view);
void ldx_result_retain(ldx_result *result);

/* Ends a call that began at `start`, with `report`, which it takes over, as its result. */
ldx_status ldx_call_end_with_report(ldx_call *call, ldx_status status, double start, json_t *report,
                                    ldx_result **result, ldx_error *error);

/* Makes the result, which the frame frees if the work then fails. */
typedef ldx_status (*ldx_result_work_fn)(ldx_context *ctx, ldx_view *view,
                                         const ldx_options *options, void *payload,
                                         ldx_result **result);

/* As ldx_table_call, for a search or a query, which makes its own result. The work is run again if
 * it meets a damaged index, or outdated files of a table that refreshes itself. It reads the key
 * "timeout". */
ldx_status ldx_result_call(ldx_table *table, const ldx_options *options, const char *const *known,
                           ldx_result_work_fn work, void *payload, ldx_result **result,
                           ldx_error *error);

/* Texts that each end in NUL, as a JSON array; NULL when out of memory. */
json_t *ldx_json_from_texts(const ldx_buffer *texts);

#endif
