/* A request before it is signed, and what replies of all the services have in common. */
#ifndef LDX_STORE_HTTP_MESSAGE_H
#define LDX_STORE_HTTP_MESSAGE_H

#include "base/arena.h"
#include "store/http/http.h"

/* A query parameter, or a header with its name in lower case. One with no value is left out. */
typedef struct ldx_http_field {
    const char *name;
    const char *value;
} ldx_http_field;

/* A list of fields ends at the first without a name, so it holds one less. */
enum { LDX_HTTP_FIELDS = 16 };
typedef ldx_http_field ldx_http_fields[LDX_HTTP_FIELDS];

typedef struct ldx_http_message {
    const char *method;
    const char *scheme; /* with its "://" */
    const char *host;
    const char *path;      /* encoded */
    const char *raw_query; /* encoded, and never signed; may be NULL */
    ldx_http_fields query, headers;
    ldx_bytes body;
} ldx_http_message;

void ldx_http_fields_add(ldx_http_fields fields, const char *name, const char *value);
/* Empty if there is no such field. */
const char *ldx_http_fields_get(const ldx_http_fields fields, const char *name);
/* By name. Drops those without a value. */
void ldx_http_fields_sort(ldx_http_fields fields);
/* Appends them as a query or a form has them. */
void ldx_http_put_fields(ldx_context *ctx, ldx_buffer *out, const ldx_http_fields fields);
/* Appends text as a path or a query has it. */
void ldx_http_put_encoded(ldx_context *ctx, ldx_buffer *out, const char *text, bool keeps_slashes);
/* The same as a new text. NULL if `text` is, or when out of memory. */
const char *ldx_http_encode(ldx_context *ctx, ldx_arena *arena, const char *text,
                            bool keeps_slashes);

/* Reads a time such as 2013-05-24T00:00:00.000Z or 2013-05-24T02:00:00+02:00, to the second. */
bool ldx_http_parse_time(const char *text, time_t *time);

/* What a reply in XML or JSON says went wrong. Each is one line, and may be empty. */
typedef struct ldx_http_failure {
    char code[64], text[256];
} ldx_http_failure;

void ldx_http_read_failure(ldx_context *ctx, const ldx_http_reply *reply,
                           ldx_http_failure *failure);
/* Empties whichever of the two repeats the secret, which may be NULL. */
void ldx_http_failure_hide(ldx_http_failure *failure, const char *secret);
ldx_status ldx_http_fail(ldx_context *ctx, ldx_status status, const ldx_http_reply *reply,
                         const ldx_http_failure *failure, const char *remedy);

#endif
