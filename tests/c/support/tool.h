/* For a program in tools/ that stops at its first error. */
#ifndef LDX_TESTS_TOOL_H
#define LDX_TESTS_TOOL_H

#include "base/context.h"

#include <stdio.h>
#include <stdlib.h>

static ldx_context context;
static ldx_context *const ctx = &context;

static inline void check(ldx_status status) {
    if (status != LDX_OK) {
        fprintf(stderr, "%s\n", context.error.message);
        _Exit(1);
    }
}

#endif
