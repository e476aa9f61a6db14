/* zstd, zlib and Brotli stream. Snappy and LZ4 have no such call for bare blocks, so their formats
 * are followed here. */
#include "format/piecewise.h"

#include "base/memory.h"

#define ZLIB_CONST
#include <brotli/decode.h>
#include <snappy-c.h>
#include <zlib.h>
#include <zstd.h>

/* The room for one piece. `size` stays 0 if it cannot be decoded. */
typedef struct piece {
    uint8_t *data;
    size_t capacity;
    size_t size;
} piece;

static ldx_status next_zstd(ldx_context *ctx, ldx_piecewise *decoder, ldx_cursor *input,
                            piece *out) {
    if (!decoder->zstd && !(decoder->zstd = ZSTD_createDCtx()))
        return ldx_fail_no_memory(ctx);
    if (decoder->is_first)
        ZSTD_DCtx_reset(decoder->zstd, ZSTD_reset_session_only);
    ZSTD_inBuffer from = {input->at, input->left, 0};
    ZSTD_outBuffer to = {out->data, out->capacity, 0};
    if (!ZSTD_isError(ZSTD_decompressStream(decoder->zstd, &to, &from))) {
        ldx_cursor_take(input, from.pos);
        out->size = to.pos;
    }
    return LDX_OK;
}

static ldx_status next_gzip(ldx_context *ctx, ldx_piecewise *decoder, ldx_cursor *input,
                            piece *out) {
    enum { DETECT_HEADER = 32 };
    if (!decoder->gzip && !(decoder->gzip = LDX_NEW(ctx, z_stream)))
        return LDX_NO_MEMORY;
    z_stream *stream = decoder->gzip;
    if (decoder->is_first) {
        inflateEnd(stream);
        if (inflateInit2(stream, MAX_WBITS + DETECT_HEADER) != Z_OK)
            return ldx_fail_no_memory(ctx);
    }
    stream->next_in = input->at;
    stream->avail_in = (uInt)input->left;
    stream->next_out = out->data;
    stream->avail_out = (uInt)out->capacity;
    int status = inflate(stream, Z_NO_FLUSH);
    if (status == Z_STREAM_END) /* another member may follow */
        status = inflateReset(stream);
    if (status == Z_OK) {
        ldx_cursor_take(input, input->left - stream->avail_in);
        out->size = out->capacity - stream->avail_out;
    }
    return LDX_OK;
}

static ldx_status next_brotli(ldx_context *ctx, ldx_piecewise *decoder, ldx_cursor *input,
                              piece *out) {
    if (decoder->is_first) {
        BrotliDecoderDestroyInstance(decoder->brotli);
        decoder->brotli = BrotliDecoderCreateInstance(NULL, NULL, NULL);
    }
    if (!decoder->brotli)
        return ldx_fail_no_memory(ctx);
    ldx_cursor rest = *input;
    size_t room = out->capacity;
    uint8_t *next = out->data;
    if (BrotliDecoderDecompressStream(decoder->brotli, &rest.left, &rest.at, &room, &next, NULL) !=
        BROTLI_DECODER_RESULT_ERROR) {
        *input = rest;
        out->size = out->capacity - room;
    }
    return LDX_OK;
}

/* ---- Snappy ---- */

/* Passes one literal or copy, and returns how many bytes it stands for. */
static size_t pass_snappy_element(ldx_cursor *input) {
    enum { LITERAL, SHORT_COPY, LONGEST_INLINE_LITERAL = 59 };
    size_t tag = ldx_cursor_le(input, 1), kind = tag & 3, length = tag >> 2;
    if (kind == LITERAL && length > LONGEST_INLINE_LITERAL)
        length = ldx_cursor_le(input, length - LONGEST_INLINE_LITERAL);
    ldx_cursor_take(input, kind == LITERAL ? length + 1 : (size_t)1 << (kind - 1));
    return kind == SHORT_COPY ? (length & 7) + 4 : length + 1;
}

/* Snappy's own encoder starts afresh every 64 KiB, so the elements between two such points make a
 * block of their own once a size is put before them. */
static ldx_status next_snappy(ldx_context *ctx, ldx_piecewise *decoder, ldx_cursor *input,
                              piece *out) {
    enum { FRAGMENT = 64 << 10 };
    ldx_cursor start = *input;
    if (decoder->is_first)
        ldx_cursor_varint(&start);
    ldx_cursor ahead = start, end = start;
    size_t size = 0;
    for (size_t passed = 0; passed < out->capacity && !ahead.failed;) {
        passed += pass_snappy_element(&ahead);
        if (!ahead.failed && (passed % FRAGMENT == 0 || passed == out->capacity)) {
            end = ahead;
            size = passed;
        }
    }
    ldx_buffer *block = &decoder->scratch;
    block->size = 0;
    ldx_buffer_put_varint(ctx, block, size);
    ldx_buffer_put(ctx, block, start.at, start.left - end.left);
    LDX_TRY(ldx_buffer_status(ctx, block));
    size_t written = out->capacity;
    if (size > 0 && snappy_uncompress((const char *)block->data, block->size, (char *)out->data,
                                      &written) == SNAPPY_OK) {
        *input = end;
        out->size = written;
    }
    return LDX_OK;
}

/* ---- LZ4: sequences of some literals and a match, which copies from up to 64 KiB back ---- */

enum { LZ4_REACH = 64 << 10, LZ4_LONG_LENGTH = 15, LZ4_LEAST_MATCH = 4 };

static inline size_t complete_length(ldx_cursor *input, size_t length) {
    for (size_t more = length == LZ4_LONG_LENGTH ? UINT8_MAX : 0; more == UINT8_MAX; length += more)
        more = ldx_cursor_le(input, 1);
    return length;
}

/* Reads the lengths that come next. False, with nothing taken, if the input ends among them. */
static inline bool read_lengths(ldx_cursor *input, ldx_lz4_sequence *sequence) {
    ldx_cursor ahead = *input;
    ldx_lz4_sequence next = {.awaits_match = !sequence->awaits_match};
    if (next.awaits_match) {
        size_t token = ldx_cursor_le(&ahead, 1);
        next.literals = complete_length(&ahead, token >> 4);
        next.match = token & LZ4_LONG_LENGTH;
    } else {
        next.distance = ldx_cursor_le(&ahead, 2);
        next.match = complete_length(&ahead, sequence->match) + LZ4_LEAST_MATCH;
    }
    if (ahead.failed)
        return false;
    *input = ahead;
    *sequence = next;
    return true;
}

static inline void copy_match(uint8_t *to, size_t distance, size_t size) {
    /* A match that overlaps itself repeats its start, so each copy can be twice the last. */
    for (size_t done = 0, step; done < size; done += step) {
        step = LDX_MIN(size - done, distance + done);
        memcpy(to + done, to - distance, step);
    }
}

/* Most sequences have few literals. Away from the ends of the input and the output, those take
 * copies of a constant size, which write more than is needed. */
static uint8_t *run_short_sequences(ldx_cursor *input, const uint8_t *start, uint8_t *at,
                                    const uint8_t *end) {
    enum { MARGIN = 512, WIDE = 16, NARROW = 4 };
    const uint8_t *in = input->at, *in_end = in + input->left;
    while (in_end - in >= MARGIN && end - at >= MARGIN) {
        size_t literals = *in >> 4, match = *in & LZ4_LONG_LENGTH;
        size_t distance = in[literals + 1] | (size_t)in[literals + 2] << 8;
        bool is_long = match == LZ4_LONG_LENGTH;
        size_t more = is_long ? in[literals + 3] : 0;
        if (literals == LZ4_LONG_LENGTH || more == UINT8_MAX ||
            distance - 1 >= (size_t)(at - start))
            break;
        memcpy(at, in + 1, WIDE);
        at += literals;
        in += literals + 3 + is_long;
        match += more + LZ4_LEAST_MATCH;
        if (distance >= WIDE)
            for (size_t done = 0; done < match; done += WIDE)
                memcpy(at + done, at + done - distance, WIDE);
        else if (distance >= NARROW)
            for (size_t done = 0; done < match; done += NARROW)
                memcpy(at + done, at + done - distance, NARROW);
        else
            copy_match(at, distance, match);
        at += match;
    }
    ldx_cursor_take(input, (size_t)(in - input->at));
    return at;
}

/* Writes from `at` towards `end`, after the earlier output that begins at `start`. Returns how far
 * it came, or NULL for a match that reaches before the start. */
static uint8_t *run_sequences(ldx_cursor *input, ldx_lz4_sequence *sequence, const uint8_t *start,
                              uint8_t *at, const uint8_t *end) {
    do {
        size_t *left = sequence->awaits_match ? &sequence->literals : &sequence->match;
        size_t size = LDX_MIN(*left, (size_t)(end - at));
        if (sequence->awaits_match) {
            size = LDX_MIN(size, input->left);
            memcpy(at, ldx_cursor_take(input, size), size);
        } else if (size == 0 || sequence->distance - 1 < (size_t)(at - start)) {
            copy_match(at, sequence->distance, size);
        } else {
            return NULL;
        }
        at += size;
        *left -= size;
        if (*left > 0)
            break;
        if (!sequence->awaits_match)
            at = run_short_sequences(input, start, at, end);
    } while (read_lengths(input, sequence));
    return at;
}

static ldx_status next_lz4(ldx_context *ctx, ldx_piecewise *decoder, ldx_cursor *input,
                           piece *out) {
    ldx_buffer *recent = &decoder->scratch;
    size_t kept = LDX_MIN(recent->size, LZ4_REACH);
    if (kept > 0)
        memmove(recent->data, recent->data + recent->size - kept, kept);
    recent->size = kept;
    LDX_TRY(ldx_buffer_reserve(ctx, recent, out->capacity));
    ldx_cursor rest = input->left > 0 ? *input : ldx_cursor_over("", 0);
    ldx_lz4_sequence sequence = decoder->lz4;
    uint8_t *first = recent->data + kept;
    uint8_t *end = run_sequences(&rest, &sequence, recent->data, first, first + out->capacity);
    if (!end)
        return LDX_OK;
    *input = rest;
    decoder->lz4 = sequence;
    out->size = (size_t)(end - first);
    recent->size += out->size;
    memcpy(out->data, first, out->size);
    return LDX_OK;
}

static ldx_status decode(ldx_context *ctx, ldx_piecewise *decoder, ldx_cursor *input, piece *out) {
    switch (decoder->method) {
    case LDX_COMPRESSION_ZSTD:
        return next_zstd(ctx, decoder, input, out);
    case LDX_COMPRESSION_GZIP:
        return next_gzip(ctx, decoder, input, out);
    case LDX_COMPRESSION_BROTLI:
        return next_brotli(ctx, decoder, input, out);
    case LDX_COMPRESSION_SNAPPY:
        return next_snappy(ctx, decoder, input, out);
    case LDX_COMPRESSION_LZ4:
        return next_lz4(ctx, decoder, input, out);
    default:
        return LDX_OK;
    }
}

void ldx_piecewise_start(ldx_piecewise *decoder, ldx_compression method) {
    decoder->method = method;
    decoder->is_first = true;
    decoder->lz4 = (ldx_lz4_sequence){0};
    decoder->scratch.size = 0;
}

ldx_status ldx_piecewise_next(ldx_context *ctx, ldx_piecewise *decoder, ldx_cursor *input,
                              size_t room, ldx_buffer *output) {
    if (decoder->method == LDX_COMPRESSION_NONE) {
        size_t size = LDX_MIN(room, input->left);
        return ldx_buffer_append(ctx, output, ldx_cursor_take(input, size), size);
    }
    LDX_TRY(ldx_buffer_reserve(ctx, output, room));
    piece out = {output->data + output->size, room, 0};
    LDX_TRY(decode(ctx, decoder, input, &out));
    decoder->is_first = false;
    output->size += out.size;
    return LDX_OK;
}

void ldx_piecewise_release(ldx_piecewise *decoder) {
    ZSTD_freeDCtx(decoder->zstd);
    inflateEnd(decoder->gzip);
    ldx_free(decoder->gzip);
    BrotliDecoderDestroyInstance(decoder->brotli);
    ldx_buffer_release(&decoder->scratch);
    *decoder = (ldx_piecewise){0};
}
