/* LZO1X: each instruction copies earlier output and then up to three literals, or a longer run of
 * literals. What an instruction below 16 means depends on how many literals came before it. */
#include "format/lzo.h"

#include "base/cursor.h"

enum { MANY_LITERALS = 4, END_DISTANCE = 16384 };

typedef struct instruction {
    size_t length, distance;
    size_t literals;
    bool is_end;
} instruction;

/* A length of 0 in the bits of `mask` goes on in the following bytes. */
static size_t read_length(ldx_cursor *input, size_t code, size_t mask) {
    if (code & mask)
        return code & mask;
    size_t length = mask;
    size_t byte;
    while ((byte = ldx_cursor_le(input, 1)) == 0 && !input->failed)
        length += 255;
    return length + byte;
}

static instruction read_instruction(ldx_cursor *input, size_t literals_before) {
    size_t code = ldx_cursor_le(input, 1);
    if (code >= 64)
        return (instruction){(code >> 5) + 1, 8 * ldx_cursor_le(input, 1) + (code >> 2 & 7) + 1,
                             code & 3};
    if (code >= 16) {
        size_t length = 2 + read_length(input, code, code >= 32 ? 31 : 7);
        size_t word = ldx_cursor_le(input, 2);
        size_t distance = (word >> 2) + (code >= 32 ? 1 : END_DISTANCE + ((code & 8) << 11));
        return (instruction){length, distance, word & 3, code < 32 && distance == END_DISTANCE};
    }
    if (literals_before == 0)
        return (instruction){.literals = 3 + read_length(input, code, 15)};
    size_t distance = 4 * ldx_cursor_le(input, 1) + (code >> 2) + 1;
    return literals_before < MANY_LITERALS ? (instruction){2, distance, code & 3}
                                           : (instruction){3, distance + 2048, code & 3};
}

ldx_status ldx_lzo_decompress(ldx_context *ctx, ldx_bytes input, uint8_t *into, size_t size) {
    ldx_cursor cursor = ldx_cursor_over(input.data, input.size);
    size_t done = 0;
    instruction step = input.size > 0 && input.data[0] > 17
                           ? (instruction){.literals = ldx_cursor_le(&cursor, 1) - 17}
                           : read_instruction(&cursor, 0);
    for (; !step.is_end; step = read_instruction(&cursor, step.literals)) {
        const uint8_t *literals = ldx_cursor_take(&cursor, step.literals);
        if (!literals || step.distance > done || step.length + step.literals > size - done)
            break;
        for (size_t end = done + step.length; done < end; done++)
            into[done] = into[done - step.distance];
        memcpy(into + done, literals, step.literals);
        done += step.literals;
    }
    if (!step.is_end || cursor.failed || done != size)
        return ldx_fail(ctx, LDX_BAD_DATA, "an LZO block is damaged");
    return LDX_OK;
}
