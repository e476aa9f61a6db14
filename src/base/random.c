/* What is not inline: xxHash's calls and the text of UUIDs. */
#include "base/random.h"

#include <ctype.h>
#include <sys/random.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

static uint64_t common_divisor(uint64_t a, uint64_t b) {
    while (b > 0) {
        uint64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

uint64_t ldx_spreading_step(uint64_t count) {
    const double golden_section = 0.6180339887498949;
    uint64_t step = (uint64_t)((double)count * golden_section);
    while (common_divisor(count, step) != 1)
        step++;
    return step;
}

uint64_t ldx_hash(const void *bytes, size_t size, uint64_t seed) {
    return XXH3_64bits_withSeed(bytes, size, seed);
}

ldx_status ldx_uuid_random(ldx_context *ctx, ldx_uuid *uuid) {
    if (getentropy(uuid->bytes, sizeof uuid->bytes) != 0)
        return ldx_fail_errno(ctx, "cannot get random bytes");
    uuid->bytes[6] = (uint8_t)((uuid->bytes[6] & 0x0F) | 0x40);
    uuid->bytes[8] = (uint8_t)((uuid->bytes[8] & 0x3F) | 0x80);
    return LDX_OK;
}

static bool follows_dash(size_t byte) { return byte == 4 || byte == 6 || byte == 8 || byte == 10; }

void ldx_uuid_format(const ldx_uuid *uuid, char text[LDX_UUID_TEXT_SIZE]) {
    static const char digits[] = "0123456789abcdef";
    for (size_t i = 0; i < sizeof uuid->bytes; i++) {
        if (follows_dash(i))
            *text++ = '-';
        *text++ = digits[uuid->bytes[i] >> 4];
        *text++ = digits[uuid->bytes[i] & 15];
    }
    *text = '\0';
}

bool ldx_uuid_parse(const char *text, ldx_uuid *uuid) {
    for (size_t i = 0; i < sizeof uuid->bytes; i++) {
        if (follows_dash(i) && *text++ != '-')
            return false;
        unsigned byte = 0;
        for (int half = 0; half < 2; half++) {
            int digit = (unsigned char)*text++;
            if (!isxdigit(digit))
                return false;
            byte = byte << 4 | (unsigned)(isdigit(digit) ? digit - '0' : tolower(digit) - 'a' + 10);
        }
        uuid->bytes[i] = (uint8_t)byte;
    }
    return true;
}
