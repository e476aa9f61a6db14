/* Ordered key-value text: a call's options, a table's, an index's. Starts zeroed. Readers accept
 * NULL as empty, and leave their output alone when the key is absent. */
#ifndef LDX_BASE_OPTIONS_H
#define LDX_BASE_OPTIONS_H

#include "base/arena.h"
#include "base/buffer.h"

typedef struct ldx_callbacks {
    ldx_progress_fn progress;
    void *progress_payload;
    ldx_warning_fn warning;
    void *warning_payload;
    ldx_tasks_fn tasks;
    void *tasks_payload;
} ldx_callbacks;

typedef struct ldx_option {
    const char *key;
    const char *value; /* ends in a NUL outside `size` */
    size_t size;
} ldx_option;

struct ldx_options {
    ldx_buffer entries; /* of ldx_option */
    ldx_arena text;
    ldx_callbacks callbacks;
};

/* The prefix of keys that came from `-o`. */
#define LDX_OPTION_PREFIX "option."

/* Replaces the key's last value, or adds it. */
LDX_MUST_USE LDX_PRINTF(4) ldx_status ldx_options_set(ldx_context *ctx, ldx_options *options,
                                                      const char *key, const char *format, ...);
/* Sets in `to` each key of `from` that starts with `prefix`, without the prefix. */
LDX_MUST_USE ldx_status ldx_options_copy(ldx_context *ctx, ldx_options *to, const ldx_options *from,
                                         const char *prefix);
void ldx_options_release(ldx_options *options);

size_t ldx_options_count(const ldx_options *options);
const ldx_option *ldx_options_at(const ldx_options *options, size_t at);
/* The key's last value, or NULL. */
const char *ldx_options_get(const ldx_options *options, const char *key);
LDX_MUST_USE ldx_status ldx_options_flag(ldx_context *ctx, const ldx_options *options,
                                         const char *key, bool *value);
LDX_MUST_USE ldx_status ldx_options_integer(ldx_context *ctx, const ldx_options *options,
                                            const char *key, uint64_t least, uint64_t most,
                                            uint64_t *value);
LDX_MUST_USE ldx_status ldx_options_number(ldx_context *ctx, const ldx_options *options,
                                           const char *key, double least, double most,
                                           double *value);
/* The value's place in `names`, which ends in NULL. */
LDX_MUST_USE ldx_status ldx_options_choice(ldx_context *ctx, const ldx_options *options,
                                           const char *key, const char *const *names,
                                           size_t *choice);
/* Bytes, written as 4096, 256M, 1.5G, 2 GiB or 64 kb; units are powers of 1024. */
LDX_MUST_USE ldx_status ldx_options_size(ldx_context *ctx, const ldx_options *options,
                                         const char *key, uint64_t *bytes);
/* A time, written as 30, 10 ms, 30s, 5m, 2h or 1d. */
LDX_MUST_USE ldx_status ldx_options_duration(ldx_context *ctx, const ldx_options *options,
                                             const char *key, double *seconds);
/* The same, above 0. */
LDX_MUST_USE ldx_status ldx_options_interval(ldx_context *ctx, const ldx_options *options,
                                             const char *key, double *seconds);
/* Refuses a key that is not in `known`, which ends in NULL, and suggests the nearest. A known name
 * that ends in a dot admits every key that starts with it. */
LDX_MUST_USE ldx_status ldx_options_check(ldx_context *ctx, const ldx_options *options,
                                          const char *const *known);

#endif
