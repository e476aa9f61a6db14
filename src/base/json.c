/* Writing JSON, and the forms in which options, hashes and bytes travel in it. */
#include "base/json.h"

#include "base/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

ldx_status ldx_json_unpack(ldx_context *ctx, const json_t *value, const char *what,
                           const char *format, ...) {
    json_error_t error;
    va_list arguments;
    va_start(arguments, format);
    int failed = json_vunpack_ex((json_t *)value, &error, 0, format, arguments);
    va_end(arguments);
    if (failed && json_error_code(&error) == json_error_out_of_memory)
        return ldx_fail_no_memory(ctx);
    return failed ? ldx_fail(ctx, LDX_BAD_DATA, "%s is malformed: %s", what, error.text) : LDX_OK;
}

typedef struct sink {
    ldx_context *ctx;
    ldx_buffer *text;
} sink;

static int append_text(const char *bytes, size_t size, void *payload) {
    sink *to = payload;
    return ldx_buffer_append(to->ctx, to->text, bytes, size) == LDX_OK ? 0 : -1;
}

static ldx_status write_with(ldx_context *ctx, const json_t *value, size_t digits,
                             ldx_buffer *text) {
    sink to = {ctx, text};
    size_t flags = JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(digits);
    /* Jansson ignores a failure to write a key, which the buffer remembers. */
    if (!value || json_dump_callback(value, append_text, &to, flags) != 0 || text->failed)
        return ldx_fail_no_memory(ctx);
    LDX_TRY(ldx_buffer_append(ctx, text, "", 1));
    text->size--;
    return LDX_OK;
}

ldx_status ldx_json_write(ldx_context *ctx, const json_t *value, ldx_buffer *text) {
    return write_with(ctx, value, 15, text);
}

ldx_status ldx_json_write_exactly(ldx_context *ctx, const json_t *value, ldx_buffer *text) {
    return write_with(ctx, value, 17, text);
}

ldx_status ldx_json_set(ldx_context *ctx, json_t *object, const char *key, json_t *value) {
    return json_object_set_new(object, key, value) == 0 ? LDX_OK : ldx_fail_no_memory(ctx);
}

ldx_status ldx_json_append(ldx_context *ctx, json_t *array, json_t *value) {
    return json_array_append_new(array, value) == 0 ? LDX_OK : ldx_fail_no_memory(ctx);
}

json_t *ldx_json_omit_null(json_t *object, const char *key) {
    if (json_is_null(json_object_get(object, key)))
        json_object_del(object, key);
    return object;
}

json_t *ldx_json_from_options(const ldx_options *options) {
    json_t *object = json_object();
    for (size_t at = 0; object && at < ldx_options_count(options); at++) {
        const ldx_option *entry = ldx_options_at(options, at);
        if (json_object_set_new(object, entry->key, json_string(entry->value)) != 0) {
            json_decref(object);
            return NULL;
        }
    }
    return object;
}

ldx_status ldx_json_to_options(ldx_context *ctx, const json_t *object, ldx_options *options) {
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)object, key, value) {
        char text[40] = "";
        if (json_is_number(value) || json_is_boolean(value))
            json_dumpb(value, text, sizeof text - 1, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
        else if (!json_is_string(value))
            continue;
        LDX_TRY(ldx_options_set(ctx, options, key, "%s", *text ? text : json_string_value(value)));
    }
    return LDX_OK;
}

json_t *ldx_json_from_hash(uint64_t hash) {
    char text[17];
    snprintf(text, sizeof text, "%016" PRIx64, hash);
    return json_string(text);
}

bool ldx_json_to_hash(const json_t *value, uint64_t *hash) {
    const char *text = json_string_value(value);
    if (!text || strlen(text) != 16 || strspn(text, "0123456789abcdef") != 16)
        return false;
    *hash = strtoull(text, NULL, 16);
    return true;
}

static const char HEX_DIGITS[] = "0123456789abcdef";

json_t *ldx_json_from_bytes(ldx_context *ctx, ldx_bytes bytes) {
    char *text = ldx_alloc(ctx, bytes.size + 1, 2);
    if (!text)
        return NULL;
    for (size_t i = 0; i < bytes.size; i++) {
        text[2 * i] = HEX_DIGITS[bytes.data[i] >> 4];
        text[2 * i + 1] = HEX_DIGITS[bytes.data[i] & 15];
    }
    json_t *json = json_stringn_nocheck(text, 2 * bytes.size);
    ldx_free(text);
    return json;
}

ldx_status ldx_json_to_bytes(ldx_context *ctx, const char *text, const char *what, ldx_arena *arena,
                             ldx_bytes *bytes) {
    size_t digits = strlen(text);
    if (digits % 2 != 0 || strspn(text, HEX_DIGITS) != digits)
        return ldx_fail(ctx, LDX_BAD_DATA, "%s is malformed: bytes are not hexadecimal", what);
    if (digits == 0)
        return LDX_OK;
    uint8_t *data = ldx_arena_alloc(ctx, arena, digits / 2 + 1, 1);
    if (!data)
        return LDX_NO_MEMORY;
    for (size_t i = 0; i < digits; i++)
        data[i / 2] = (uint8_t)(data[i / 2] << 4 | (strchr(HEX_DIGITS, text[i]) - HEX_DIGITS));
    *bytes = (ldx_bytes){data, digits / 2};
    return LDX_OK;
}

ldx_status ldx_json_visit_option(ldx_context *ctx, const ldx_options *options, const char *key,
                                 ldx_json_fn *visit, void *payload) {
    for (size_t at = 0; at < ldx_options_count(options); at++) {
        const ldx_option *option = ldx_options_at(options, at);
        if (strcmp(option->key, key) != 0)
            continue;
        json_t *value;
        LDX_TRY(ldx_json_parse_if_valid(ctx, ldx_bytes_of(option->value), &value));
        ldx_status status = visit(ctx, payload, value);
        json_decref(value);
        LDX_TRY(status);
    }
    return LDX_OK;
}
