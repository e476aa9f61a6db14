/* cmocka, with a session's runtime and a scratch folder for each test. */
#ifndef LDX_TESTS_TESTING_H
#define LDX_TESTS_TESTING_H

#include "base/call.h"
#include "base/runtime.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

typedef struct testing_state {
    ldx_call call;
    ldx_context *ctx; /* two threads, and the scratch folder for temporary files */
    char folder[256];
} testing_state;

int testing_set_up(void **state);
/* Fails the test if it left memory allocated. */
int testing_tear_down(void **state);

#define TESTING_CASE(test) cmocka_unit_test_setup_teardown(test, testing_set_up, testing_tear_down)

static inline ldx_context *testing_context(void **state) { return ((testing_state *)*state)->ctx; }
static inline const char *testing_folder(void **state) { return ((testing_state *)*state)->folder; }

/* These expect a variable `ctx`. */
#define assert_ok(call) testing_check_status(ctx, call, LDX_OK, "", __FILE__, __LINE__)
#define assert_fails(call, status, text)                                                           \
    testing_check_status(ctx, call, status, text, __FILE__, __LINE__)

void testing_check_status(const ldx_context *ctx, ldx_status got, ldx_status wanted,
                          const char *text, const char *file, int line);

#endif
