#include "duck.h"

#include <stdarg.h>
#include <stdio.h>

struct duck_functions duck;

bool refuse(ldx_error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    error->status = LDX_INVALID;
    return false;
}

bool out_of_memory(ldx_error *error) {
    *error = (ldx_error){.status = LDX_NO_MEMORY, .message = "out of memory"};
    return false;
}
