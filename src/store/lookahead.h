/* Lets code that reads metadata step by step wait for a remote store less often. Within a scope it
 * names what it expects to ask. The next request that the scope has no answer for takes all of
 * those along, and the code then finds their answers, or their errors, when it gets to them.
 *
 * So a question is put at some time between its being expected and its being asked. An answer
 * serves once, and only the context that began the scope. A wrong guess costs a request. Outside a
 * scope, and on a local store, nothing here has any effect. */
#ifndef LDX_STORE_LOOKAHEAD_H
#define LDX_STORE_LOOKAHEAD_H

#include "store/store.h"

typedef enum ldx_question {
    LDX_ASK_STAT,
    LDX_ASK_FOLDER, /* a stat of what is likely a folder; this answer lasts as long as the scope */
    LDX_ASK_LIST,
    LDX_ASK_LIST_ALL,
    LDX_ASK_FILE,
    LDX_ASK_NEXT_FILE, /* one that may appear at any time, so its absence is no answer */
} ldx_question;

typedef struct ldx_lookahead {
    struct ldx_lookahead *outer;
    const ldx_context *owner;
    struct ldx_expectation *expected;
} ldx_lookahead;

/* A scope hides those round it. */
void ldx_lookahead_begin(const ldx_context *ctx, ldx_lookahead *scope);
void ldx_lookahead_end(ldx_lookahead *scope);

/* The format gives a whole path. */
LDX_PRINTF(4)
void ldx_store_expect(ldx_context *ctx, ldx_store *store, ldx_question question, const char *format,
                      ...);
/* Drops the answers about paths that start with `root` and `tail`, for code that needs later ones.
 */
void ldx_store_forget(const ldx_context *ctx, const char *root, const char *tail);

/* For the store's own calls. Each is false if the store must be asked. */
bool ldx_lookahead_stat(ldx_context *ctx, ldx_store *store, const char *path, ldx_entry *entry,
                        ldx_status *status);
bool ldx_lookahead_list(ldx_context *ctx, ldx_store *store, ldx_question question,
                        const char *folder, ldx_entry_fn visit, void *payload, ldx_status *status);
bool ldx_lookahead_open(ldx_context *ctx, ldx_store *store, const char *path, ldx_reader **reader,
                        ldx_status *status);

#endif
