/* Jansson, with errors in the project's form. Jansson's setters accept NULL and fail, so build a
 * value with json_pack and check once. */
#ifndef LDX_BASE_JSON_H
#define LDX_BASE_JSON_H

#include "base/options.h"

#include <jansson.h>

/* `what` names the file or value in an error. A byte-order mark is skipped. */
LDX_MUST_USE ldx_status ldx_json_parse(ldx_context *ctx, ldx_bytes text, const char *what,
                                       json_t **value);
/* The same, but a string that is no key may hold NUL, so it must be used with its length. */
LDX_MUST_USE ldx_status ldx_json_parse_with_nuls(ldx_context *ctx, ldx_bytes text, const char *what,
                                                 json_t **value);
/* For text that need not be JSON: `*value` is then NULL. */
LDX_MUST_USE ldx_status ldx_json_parse_if_valid(ldx_context *ctx, ldx_bytes text, json_t **value);
typedef ldx_status ldx_json_fn(ldx_context *ctx, void *payload, json_t *value);
/* Visits each value of an option that may be repeated. One that is not JSON is given as NULL. */
LDX_MUST_USE ldx_status ldx_json_visit_option(ldx_context *ctx, const ldx_options *options,
                                              const char *key, ldx_json_fn *visit, void *payload);
/* json_unpack, failing with LDX_BAD_DATA. */
LDX_MUST_USE ldx_status ldx_json_unpack(ldx_context *ctx, const json_t *value, const char *what,
                                        const char *format, ...);
/* Appends compact text with keys in their order, and leaves a NUL after it. A NULL `value` is
 * taken as a failed json_pack. */
LDX_MUST_USE ldx_status ldx_json_write(ldx_context *ctx, const json_t *value, ldx_buffer *text);
/* The same, with the digits that give each real number back unchanged. */
LDX_MUST_USE ldx_status ldx_json_write_exactly(ldx_context *ctx, const json_t *value,
                                               ldx_buffer *text);
/* These take over `value`, also on failure. */
LDX_MUST_USE ldx_status ldx_json_set(ldx_context *ctx, json_t *object, const char *key,
                                     json_t *value);
LDX_MUST_USE ldx_status ldx_json_append(ldx_context *ctx, json_t *array, json_t *value);

/* Drops the member if it is null, and returns `object`, which may be NULL. Pack an optional string
 * with "s?" and call this: "s*" also leaves out a string for which there was no memory. */
json_t *ldx_json_omit_null(json_t *object, const char *key);

/* An object of strings, or NULL when out of memory. */
json_t *ldx_json_from_options(const ldx_options *options);
/* Sets an option for each member that is a string, a number or a boolean. */
LDX_MUST_USE ldx_status ldx_json_to_options(ldx_context *ctx, const json_t *object,
                                            ldx_options *options);

/* JSON integers are signed, so hashes travel as 16 hex digits. */
json_t *ldx_json_from_hash(uint64_t hash);
bool ldx_json_to_hash(const json_t *value, uint64_t *hash);

/* Bytes travel as hex digits too. Empty text leaves `bytes` alone. */
json_t *ldx_json_from_bytes(ldx_context *ctx, ldx_bytes bytes);
LDX_MUST_USE ldx_status ldx_json_to_bytes(ldx_context *ctx, const char *text, const char *what,
                                          ldx_arena *arena, ldx_bytes *bytes);

#endif
