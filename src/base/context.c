#include "base/context.h"

#include "base/spelling.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* A message that was cut short must still be UTF-8. */
static void drop_partial_character(ldx_error *error) {
    size_t length = strlen(error->message);
    if (length + 1 < sizeof error->message)
        return;
    while (length > 0 && ((unsigned char)error->message[length - 1] & 0xC0) == 0x80)
        length--;
    if (length > 0 && (unsigned char)error->message[length - 1] >= 0xC0)
        length--;
    error->message[length] = '\0';
}

/* The arguments may point into the message that is being replaced. */
static ldx_status record(ldx_context *ctx, ldx_status status, const char *format, va_list arguments,
                         const char *cause) {
    ldx_error error = {.status = status};
    char spelt[LDX_SPELLING_BYTES];
    vsnprintf(error.message, sizeof error.message, ldx_spell(ctx, format, spelt), arguments);
    if (cause) {
        size_t length = strlen(error.message);
        snprintf(error.message + length, sizeof error.message - length, ": %s", cause);
    }
    drop_partial_character(&error);
    ctx->error = error;
    return status;
}

ldx_status ldx_fail(ldx_context *ctx, ldx_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    record(ctx, status, format, arguments, NULL);
    va_end(arguments);
    return status;
}

static ldx_status status_of_errno(int code) {
    switch (code) {
    case ENOENT:
    case ENOTDIR:
        return LDX_NOT_FOUND;
    case EEXIST:
        return LDX_CONFLICT;
    case ENOMEM:
        return LDX_NO_MEMORY;
    default:
        return LDX_IO;
    }
}

ldx_status ldx_fail_errno(ldx_context *ctx, const char *format, ...) {
    int code = errno;
    char text[128];
    va_list arguments;
    va_start(arguments, format);
    ldx_status status =
        record(ctx, status_of_errno(code), format, arguments, strerror_r(code, text, sizeof text));
    va_end(arguments);
    return status;
}

ldx_status ldx_fail_no_memory(ldx_context *ctx) {
    return ldx_fail(ctx, LDX_NO_MEMORY, "out of memory; free some, or lower --memory");
}

ldx_status ldx_failed_in(ldx_context *ctx, ldx_status status, const char *format, ...) {
    if (status == LDX_OK || status == LDX_CANCELLED)
        return status;
    va_list arguments;
    va_start(arguments, format);
    record(ctx, status, format, arguments, ctx->error.message);
    va_end(arguments);
    return status;
}
