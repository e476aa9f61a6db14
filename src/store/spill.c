#include "store/spill.h"

#include "base/memory.h"
#include "base/runtime.h"
#include "store/posix.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

struct ldx_spill {
    int descriptor;
    atomic_uint_fast64_t size;
};

static ldx_status fail(ldx_context *ctx, const char *action) {
    ldx_fail_errno(ctx, "cannot %s a temporary file in %s", action, ctx->runtime->temp_dir);
    return ldx_fail(ctx, LDX_IO, "%s; choose another --temp-dir, or raise --memory",
                    ctx->error.message);
}

/* A file that kept its name would hold its space for good, so none is written to. */
static ldx_status open_nameless(ldx_context *ctx, char *pattern, int *descriptor) {
    *descriptor = mkostemp(pattern, O_CLOEXEC);
    if (*descriptor < 0)
        return fail(ctx, "create");
    if (unlink(pattern) == 0 || errno == ENOENT) /* gc may have been faster */
        return LDX_OK;
    ldx_status status = fail(ctx, "delete");
    close(*descriptor);
    return status;
}

ldx_status ldx_spill_open(ldx_context *ctx, ldx_spill **spill) {
    *spill = LDX_NEW(ctx, ldx_spill);
    char *path =
        *spill ? ldx_format(ctx, "%s/" LDX_SPILL_PREFIX "XXXXXX", ctx->runtime->temp_dir) : NULL;
    ldx_status status = path ? open_nameless(ctx, path, &(*spill)->descriptor) : LDX_NO_MEMORY;
    if (status != LDX_OK) {
        ldx_free(*spill);
        *spill = NULL;
    }
    ldx_free(path);
    return status;
}

void ldx_spill_close(ldx_spill *spill) {
    if (spill)
        close(spill->descriptor);
    ldx_free(spill);
}

uint64_t ldx_spill_extend(ldx_spill *spill, uint64_t size) {
    return atomic_fetch_add(&spill->size, size);
}

ldx_status ldx_spill_write(ldx_context *ctx, ldx_spill *spill, uint64_t offset, const void *bytes,
                           size_t size) {
    return ldx_write_fully(spill->descriptor, offset, bytes, size) ? LDX_OK : fail(ctx, "write");
}

ldx_status ldx_spill_read(ldx_context *ctx, ldx_spill *spill, uint64_t offset, size_t size,
                          void *into) {
    return ldx_read_fully(spill->descriptor, offset, size, into) ? LDX_OK : fail(ctx, "read");
}
