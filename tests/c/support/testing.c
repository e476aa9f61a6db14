#include "support/testing.h"

#include "base/memory.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int testing_set_up(void **state) {
    testing_state *test = *state = calloc(1, sizeof *test);
    const char *temporary = getenv("TMPDIR");
    snprintf(test->folder, sizeof test->folder, "%s/lakedex-test-XXXXXX",
             temporary ? temporary : "/tmp");
    ldx_options *options = ldx_options_new();
    ldx_runtime *runtime = NULL;
    bool ready = mkdtemp(test->folder) && ldx_options_add(options, "threads", "2") == LDX_OK &&
                 ldx_options_add(options, "temp_dir", test->folder) == LDX_OK &&
                 ldx_runtime_open(&(ldx_context){0}, options, &runtime) == LDX_OK;
    ldx_options_free(options);
    test->ctx = ldx_call_begin(&test->call, runtime, NULL);
    return ready ? 0 : -1;
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *place) {
    (void)info;
    (void)type;
    (void)place;
    return remove(path);
}

int testing_tear_down(void **state) {
    testing_state *test = *state;
    ldx_runtime *runtime = test->ctx->runtime;
    ldx_call_end(&test->call, LDX_OK, NULL);
    size_t leaked = atomic_load(&runtime->usage->references) - 1;
    if (leaked > 0)
        print_error("%zu blocks were not freed\n", leaked);
    ldx_runtime_close(runtime);
    nftw(test->folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    free(test);
    return leaked > 0 ? -1 : 0;
}

void testing_check_status(const ldx_context *ctx, ldx_status got, ldx_status wanted,
                          const char *text, const char *file, int line) {
    if (got == wanted && strstr(ctx->error.message, text))
        return;
    print_error("wanted status %d with '%s', got %d: %s\n", wanted, text, got,
                got == LDX_OK ? "" : ctx->error.message);
    _fail(file, line);
}

/* No test asks a cloud's metadata service for credentials. */
__attribute__((constructor)) static void forbid_metadata_services(void) {
    setenv("AWS_EC2_METADATA_DISABLED", "true", true);
    setenv("NO_GCE_CHECK", "true", true);
    setenv("AZURE_TOKEN_CREDENTIALS", "EnvironmentCredential", true);
}
