/* The JSON parser against Jansson's, on a document and on every change of one of its bytes. */
#include "base/json.h"
#include "support/testing.h"

#include <string.h>

static const char document[] =
    "{\"a\": [0, -0, 12, -1.5e-3, 2E+30, 1e308, 9223372036854775807, -9223372036854775808],\n"
    "\t\"\": {\"a\": {}, \"a\": [[], null, true, false]},\r\n"
    " \"k\\n\\u00e9\": \"\\\"\\\\\\/\\b\\f\\r\\t \\u0001\\u20AC\\ud83d\\ude00 "
    "\xC3\xA9\xE0\xA4\x95\xED\x9F\xBF\xF0\x9F\x98\x80\xF4\x8F\xBF\xBF\"}";

static bool agrees_and_is_valid(ldx_context *ctx, const uint8_t *text, size_t size) {
    json_t *ours, *theirs = json_loadb((const char *)text, size, 0, NULL);
    bool is_valid = theirs != NULL;
    assert_int_equal(ldx_json_parse(ctx, (ldx_bytes){text, size}, "it", &ours),
                     is_valid ? LDX_OK : LDX_BAD_DATA);
    assert_true(is_valid ? json_equal(ours, theirs) : !ours);
    json_decref(ours);
    json_decref(theirs);
    return is_valid;
}

static void agrees_with_jansson(void **state) {
    ldx_context *ctx = testing_context(state);
    uint8_t text[sizeof document - 1];
    memcpy(text, document, sizeof text);
    for (size_t size = 0; size <= sizeof text; size++)
        assert_int_equal(agrees_and_is_valid(ctx, text, size), size == sizeof text);
    /* Not NUL, which Jansson passes over after a number or a word. */
    for (size_t at = 0; at < sizeof text; at++) {
        for (text[at] = 1; text[at] != 0; text[at]++)
            agrees_and_is_valid(ctx, text, sizeof text);
        text[at] = (uint8_t)document[at];
    }
}

static void refuses_deep_nesting(void **state) {
    ldx_context *ctx = testing_context(state);
    uint8_t text[100000];
    memset(text, '[', sizeof text);
    json_t *value;
    assert_fails(ldx_json_parse(ctx, (ldx_bytes){text, sizeof text}, "it", &value), LDX_BAD_DATA,
                 "nested too deeply");
}

static void takes_nul_only_in_values_and_when_asked(void **state) {
    ldx_context *ctx = testing_context(state);
    static const uint8_t in_value[] = "[\"a\\u0000b\"]", in_key[] = "{\"a\\u0000b\": 1}";
    ldx_bytes text = {in_value, sizeof in_value - 1};
    json_t *value;
    assert_fails(ldx_json_parse(ctx, text, "it", &value), LDX_BAD_DATA, "invalid escape");
    assert_ok(ldx_json_parse_with_nuls(ctx, text, "it", &value));
    assert_int_equal(json_string_length(json_array_get(value, 0)), 3);
    assert_memory_equal(json_string_value(json_array_get(value, 0)), "a\0b", 3);
    json_decref(value);
    text = (ldx_bytes){in_key, sizeof in_key - 1};
    assert_fails(ldx_json_parse_with_nuls(ctx, text, "it", &value), LDX_BAD_DATA, "invalid escape");
}

int main(void) {
    const struct CMUnitTest tests[] = {TESTING_CASE(agrees_with_jansson),
                                       TESTING_CASE(refuses_deep_nesting),
                                       TESTING_CASE(takes_nul_only_in_values_and_when_asked)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
