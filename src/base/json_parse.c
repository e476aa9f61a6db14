/* JSON text into Jansson's values. Jansson's own parser is not used: when an allocation fails it
 * drops a character from a string and goes on, or calls the text invalid. A misread file name would
 * let gc delete a file that is in use. */
#include "base/json.h"

#include "base/json_scan.h"
#include "base/text.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_DEPTH = 2048 };

typedef struct parser {
    ldx_context *ctx;
    const char *what;
    const uint8_t *start, *at, *end;
    bool allows_nul;
    ldx_buffer texts; /* a stack: the keys of the open objects, then the token being read */
} parser;

static ldx_status refuse(const parser *in, const char *problem) {
    size_t line = 1;
    for (const uint8_t *at = in->start; at < in->at; at++)
        line += *at == '\n';
    return ldx_fail(in->ctx, LDX_BAD_DATA, "%s is not valid JSON: line %zu: %s", in->what, line,
                    in->at == in->end ? "it ends too early" : problem);
}

static bool take(parser *in, const char *word) {
    size_t size = strlen(word);
    bool matches = (size_t)(in->end - in->at) >= size && memcmp(in->at, word, size) == 0;
    in->at += matches ? size : 0;
    return matches;
}

static void skip_space(parser *in) {
    while (take(in, " ") || take(in, "\n") || take(in, "\t") || take(in, "\r"))
        continue;
}

static bool take_mark(parser *in, const char *mark) {
    skip_space(in);
    return take(in, mark);
}

/* ---- Strings ---- */

static ldx_status read_escape(parser *in, bool allows_nul) {
    uint8_t bytes[4];
    size_t size = ldx_json_unescape(&in->at, in->end, bytes);
    if (size == 0 || (bytes[0] == 0 && !allows_nul))
        return refuse(in, "invalid escape");
    return ldx_buffer_append(in->ctx, &in->texts, bytes, size);
}

/* Pushes the string whose opening quote has been taken, and a NUL. */
static ldx_status push_string(parser *in, bool allows_nul) {
    for (;;) {
        const uint8_t *plain = in->at;
        while (in->at < in->end && *in->at >= ' ' && *in->at != '"' && *in->at != '\\')
            in->at++;
        size_t size = (size_t)(in->at - plain);
        if (!ldx_is_utf8(plain, size))
            return refuse(in, "a string is not UTF-8");
        LDX_TRY(ldx_buffer_append(in->ctx, &in->texts, plain, size));
        if (take(in, "\""))
            return ldx_buffer_append(in->ctx, &in->texts, "", 1);
        LDX_TRY(take(in, "\\") ? read_escape(in, allows_nul)
                               : refuse(in, "control character in a string"));
    }
}

/* ---- Numbers ---- */

static bool take_digits(parser *in) {
    const uint8_t *first = in->at;
    while (in->at < in->end && *in->at >= '0' && *in->at <= '9')
        in->at++;
    return in->at > first;
}

static bool take_number(parser *in, bool *is_real) {
    take(in, "-");
    if (!take(in, "0") && !take_digits(in))
        return false;
    *is_real = take(in, ".");
    if (*is_real && !take_digits(in))
        return false;
    if (!take(in, "e") && !take(in, "E"))
        return true;
    *is_real = true;
    if (!take(in, "+"))
        take(in, "-");
    return take_digits(in);
}

static ldx_status read_number(parser *in, json_t **value) {
    const uint8_t *first = in->at;
    bool is_real;
    if (!take_number(in, &is_real))
        return refuse(in, "a value was expected");
    size_t top = in->texts.size;
    LDX_TRY(ldx_buffer_append(in->ctx, &in->texts, first, (size_t)(in->at - first)));
    LDX_TRY(ldx_buffer_append(in->ctx, &in->texts, "", 1));
    const char *digits = (const char *)in->texts.data + top;
    if (!is_real) {
        errno = 0;
        json_int_t integer = strtoll(digits, NULL, 10);
        if (errno == ERANGE)
            return refuse(in, "an integer does not fit 64 bits");
        *value = json_integer(integer);
        return LDX_OK;
    }
    double real;
    ldx_parse_double(digits, &real);
    *value = json_real(real);
    return isinf(real) ? refuse(in, "a number is too large") : LDX_OK;
}

/* ---- Values ---- */

static ldx_status read_value(parser *in, size_t depth, json_t **value);

static ldx_status read_items(parser *in, size_t depth, json_t *array) {
    if (take_mark(in, "]"))
        return LDX_OK;
    do {
        json_t *item;
        LDX_TRY(read_value(in, depth + 1, &item));
        LDX_TRY(ldx_json_append(in->ctx, array, item));
    } while (take_mark(in, ","));
    return take(in, "]") ? LDX_OK : refuse(in, "',' or ']' was expected");
}

static ldx_status read_members(parser *in, size_t depth, json_t *object) {
    if (take_mark(in, "}"))
        return LDX_OK;
    size_t key_at = in->texts.size;
    do {
        LDX_TRY(take_mark(in, "\"") ? push_string(in, false) : refuse(in, "a key was expected"));
        json_t *member;
        if (!take_mark(in, ":"))
            return refuse(in, "':' was expected");
        LDX_TRY(read_value(in, depth + 1, &member));
        LDX_TRY(ldx_json_set(in->ctx, object, (const char *)in->texts.data + key_at, member));
        in->texts.size = key_at;
    } while (take_mark(in, ","));
    return take(in, "}") ? LDX_OK : refuse(in, "',' or '}' was expected");
}

/* Leaves `*value` NULL if it could not be allocated. */
static ldx_status make_value(parser *in, size_t depth, json_t **value) {
    if (take_mark(in, "{"))
        return read_members(in, depth, *value = json_object());
    if (take(in, "["))
        return read_items(in, depth, *value = json_array());
    size_t top = in->texts.size;
    if (take(in, "\"")) {
        LDX_TRY(push_string(in, in->allows_nul));
        *value = json_stringn_nocheck((const char *)in->texts.data + top, in->texts.size - top - 1);
    } else if (take(in, "true")) {
        *value = json_true();
    } else if (take(in, "false")) {
        *value = json_false();
    } else if (take(in, "null")) {
        *value = json_null();
    } else {
        return read_number(in, value);
    }
    return LDX_OK;
}

static ldx_status read_value(parser *in, size_t depth, json_t **value) {
    *value = NULL;
    size_t top = in->texts.size;
    ldx_status status =
        depth < MOST_DEPTH ? make_value(in, depth, value) : refuse(in, "it is nested too deeply");
    in->texts.size = top;
    if (status == LDX_OK)
        return *value ? LDX_OK : ldx_fail_no_memory(in->ctx);
    json_decref(*value);
    *value = NULL;
    return status;
}

static ldx_status parse(ldx_context *ctx, ldx_bytes text, const char *what, bool allows_nul,
                        json_t **value) {
    const uint8_t *start = text.size ? text.data : (const uint8_t *)"";
    parser in = {ctx, what, start, start, start + text.size, allows_nul};
    take(&in, "\xEF\xBB\xBF");
    ldx_status status = read_value(&in, 0, value);
    ldx_buffer_release(&in.texts);
    LDX_TRY(status);
    skip_space(&in);
    if (in.at == in.end && (json_is_object(*value) || json_is_array(*value)))
        return LDX_OK;
    json_decref(*value);
    *value = NULL;
    return ldx_fail(ctx, LDX_BAD_DATA, "%s is not valid JSON: it is not one object or array", what);
}

ldx_status ldx_json_parse(ldx_context *ctx, ldx_bytes text, const char *what, json_t **value) {
    return parse(ctx, text, what, false, value);
}

ldx_status ldx_json_parse_with_nuls(ldx_context *ctx, ldx_bytes text, const char *what,
                                    json_t **value) {
    return parse(ctx, text, what, true, value);
}

ldx_status ldx_json_parse_if_valid(ldx_context *ctx, ldx_bytes text, json_t **value) {
    ldx_status status = ldx_json_parse(ctx, text, "it", value);
    return status == LDX_BAD_DATA ? LDX_OK : status;
}
