/* fuzz_replay TARGET FILE...: runs a target on each file, and prints a line for each that it
 * refuses. */
#include "fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

int main(int count, char **arguments) {
    fuzz_fn *target = fuzz_target(arguments[1]);
    for (int at = 2; at < count; at++) {
        struct stat info;
        FILE *file = fopen(arguments[at], "rb");
        if (!file || fstat(fileno(file), &info) != 0)
            fuzz_finding("cannot open", arguments[at]);
        uint8_t *input = malloc((size_t)info.st_size);
        size_t size = fread(input, 1, (size_t)info.st_size, file);
        fclose(file);
        ldx_context ctx = {0};
        if (target(&ctx, (ldx_bytes){input, size}) != LDX_OK)
            printf("%s: %s\n", arguments[at], ctx.error.message);
        free(input);
    }
    return 0;
}
