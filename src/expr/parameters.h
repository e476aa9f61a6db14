/* The values of a filter's $names, as a call's options give them. A value is never read as SQL. */
#ifndef LDX_EXPR_PARAMETERS_H
#define LDX_EXPR_PARAMETERS_H

#include "base/json.h"
#include "expr/term.h"

#define LDX_PARAMETERS_KEY "params"           /* a JSON object */
#define LDX_TEXT_PARAMETER_PREFIX "param."    /* text, read as whatever its place needs */
#define LDX_IDS_PARAMETER_PREFIX "param_ids." /* an array of uint64_t */

enum { LDX_MOST_PARAMETERS = 65536, LDX_MOST_PARAMETER_JSON_BYTES = 64 << 20 };

/* Starts zeroed but for `options`, which it borrows. */
struct ldx_parameters {
    const ldx_options *options;
    json_t *typed;  /* the object under LDX_PARAMETERS_KEY */
    json_t *places; /* for each other name, the number of its option */
    json_t *lists;  /* what was parsed from texts, which literals point into */
};

LDX_MUST_USE ldx_status ldx_parameters_init(ldx_context *ctx, ldx_parameters *parameters);
void ldx_parameters_release(ldx_parameters *parameters);
bool ldx_is_parameter_key(const char *key);

/* From the scope's parameters. */
LDX_MUST_USE ldx_status ldx_term_of_parameter(ldx_context *ctx, const ldx_expr_scope *scope,
                                              const char *name, const ldx_term **term);

#endif
