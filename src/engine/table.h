/* The inside of the public table handle: its current view. */
#ifndef LDX_ENGINE_TABLE_H
#define LDX_ENGINE_TABLE_H

#include "engine/follower.h"
#include "engine/view.h"

struct ldx_table {
    ldx_session *session;   /* retained by the view */
    ldx_follower *follower; /* NULL without refresh_every */
    pthread_mutex_t lock;   /* of `view` */
    ldx_view *view;
};

/* The table's view, retained, so a call keeps its version while another thread moves the table on.
 */
ldx_view *ldx_table_view(ldx_table *table);
/* Moves the table to `view`, which it retains, unless another thread has moved it to a later one.
 * So a slow refresh never hides a commit. */
void ldx_table_move_to(ldx_table *table, ldx_view *view);
/* Moves the table to its newest version, if that is another. */
LDX_MUST_USE ldx_status ldx_table_catch_up(ldx_context *ctx, ldx_table *table);

/* The work of a public call on a table. It adds its findings to `report`, an object. */
typedef ldx_status (*ldx_table_work_fn)(ldx_context *ctx, ldx_table *table, ldx_view *view,
                                        const ldx_options *options, void *payload, json_t *report);

/* Runs a public call whose result is a report: refuses null handles and keys outside `known`,
 * begins and ends the call, and adds "seconds" and "warnings". `result` may be NULL. */
ldx_status ldx_table_call(ldx_table *table, const ldx_options *options, const char *const *known,
                          ldx_table_work_fn work, void *payload, ldx_result **result,
                          ldx_error *error);
/* The same for a call that changes the indexes. It first moves the sidecar out of a Parquet folder.
 * Only if it `creates` may the index location be a new folder. */
ldx_status ldx_table_write_call(ldx_table *table, const ldx_options *options,
                                const char *const *known, bool creates, ldx_table_work_fn work,
                                void *payload, ldx_result **result, ldx_error *error);

#endif
