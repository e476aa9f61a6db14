/* Messages are written with the command's flags. Other callers know the same options as keys or
 * keywords, and get those. Only the library's own text is respelt, never what is formatted into
 * it, so a user's paths, filters and names stay as they are. */
#ifndef LDX_BASE_SPELLING_H
#define LDX_BASE_SPELLING_H

#include "base/context.h"

/* The session's option with which the command asks for flags. */
#define LDX_FLAGS_OPTION "_flags"

enum { LDX_SPELLING_BYTES = 1024 };

/* Gives `text`, which may be a printf format, or its respelling in `spelt`:
 *
 *     --shard-rows   `shard_rows`        -o bits=4           the index option `bits=4`
 *     --refine 4     `refine=4`          `lakedex gc --x`    unchanged, as it is a command
 *
 * ldx_fail, ldx_failed_in and ldx_warn do this to their formats. */
const char *ldx_spell(const ldx_context *ctx, const char *text, char spelt[LDX_SPELLING_BYTES]);

/* For a literal that is an argument of a message. It lasts to the end of the block. */
#define LDX_SPELL(ctx, literal) ldx_spell(ctx, literal, (char[LDX_SPELLING_BYTES]){0})

#endif
