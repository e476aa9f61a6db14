/* Finds parameters among a call's options, and turns their values into literals. */
#include "expr/parameters.h"

#include "base/text.h"

/* The name in a key such as "param.lang", or NULL. */
static const char *name_in(const char *key) {
    bool is_named = ldx_starts_with(key, LDX_TEXT_PARAMETER_PREFIX) ||
                    ldx_starts_with(key, LDX_IDS_PARAMETER_PREFIX);
    return is_named ? strchr(key, '.') + 1 : NULL;
}

bool ldx_is_parameter_key(const char *key) {
    return name_in(key) || strcmp(key, LDX_PARAMETERS_KEY) == 0;
}

static ldx_bytes value_of(const ldx_option *option) {
    return (ldx_bytes){.data = (const uint8_t *)option->value, .size = option->size};
}

static ldx_status check_size(ldx_context *ctx, ldx_bytes json) {
    if (json.size <= LDX_MOST_PARAMETER_JSON_BYTES)
        return LDX_OK;
    return ldx_fail(ctx, LDX_INVALID,
                    "the parameters take more than %d MB as text; pass a long list of ids as an "
                    "array of integers",
                    LDX_MOST_PARAMETER_JSON_BYTES >> 20);
}

static ldx_status read_typed(ldx_context *ctx, ldx_parameters *parameters, ldx_bytes text) {
    LDX_TRY(check_size(ctx, text));
    ldx_status status = ldx_json_parse_with_nuls(ctx, text, "params", &parameters->typed);
    if (status == LDX_OK && !json_is_object(parameters->typed))
        return ldx_fail(ctx, LDX_INVALID, "params must be a JSON object of names and values");
    return status == LDX_BAD_DATA ? LDX_INVALID : status;
}

static ldx_status check_count(ldx_context *ctx, const ldx_parameters *parameters) {
    size_t count = json_object_size(parameters->typed) + json_object_size(parameters->places);
    if (count <= LDX_MOST_PARAMETERS)
        return LDX_OK;
    return ldx_fail(ctx, LDX_INVALID,
                    "a filter takes at most %d parameters; pass many values as one list",
                    LDX_MOST_PARAMETERS);
}

ldx_status ldx_parameters_init(ldx_context *ctx, ldx_parameters *parameters) {
    const ldx_option *typed = NULL;
    for (size_t at = 0; at < ldx_options_count(parameters->options); at++) {
        const ldx_option *option = ldx_options_at(parameters->options, at);
        const char *name = name_in(option->key);
        typed = strcmp(option->key, LDX_PARAMETERS_KEY) == 0 ? option : typed;
        if (!name)
            continue;
        parameters->places = parameters->places ? parameters->places : json_object();
        if (json_object_set_new_nocheck(parameters->places, name, json_integer((json_int_t)at)))
            return ldx_fail_no_memory(ctx);
        LDX_TRY(check_count(ctx, parameters));
    }
    if (typed)
        LDX_TRY(read_typed(ctx, parameters, value_of(typed)));
    return check_count(ctx, parameters);
}

void ldx_parameters_release(ldx_parameters *parameters) {
    json_decref(parameters->typed);
    json_decref(parameters->places);
    json_decref(parameters->lists);
}

static ldx_status read_value(ldx_context *ctx, ldx_arena *arena, const json_t *value,
                             ldx_literal *literal) {
    const char *hex = json_string_value(json_object_get(value, "hex"));
    *literal = (ldx_literal){.kind = LDX_LITERAL_NULL};
    if (json_is_string(value)) {
        literal->kind = LDX_LITERAL_STRING;
        literal->bytes = (ldx_bytes){.data = (const uint8_t *)json_string_value(value),
                                     .size = json_string_length(value)};
    } else if (json_is_integer(value)) {
        *literal = (ldx_literal){.kind = LDX_LITERAL_DECIMAL, .number = json_integer_value(value)};
    } else if (json_is_real(value)) {
        *literal = ldx_literal_as_written(json_real_value(value));
    } else if (json_is_boolean(value)) {
        *literal = (ldx_literal){.kind = LDX_LITERAL_BOOL, .number = json_is_true(value)};
    } else if (hex) {
        *literal = (ldx_literal){.kind = LDX_LITERAL_BINARY, .bytes = ldx_bytes_of("")};
        ldx_status status = ldx_json_to_bytes(ctx, hex, "binary data", arena, &literal->bytes);
        return status == LDX_BAD_DATA ? LDX_INVALID : status;
    } else if (!json_is_null(value)) {
        return ldx_fail(ctx, LDX_INVALID,
                        "a value is text, a number, a boolean, null or {\"hex\": \"00ff\"}, and a "
                        "list holds only those");
    }
    return LDX_OK;
}

static ldx_status read_list(ldx_context *ctx, const ldx_expr_scope *scope, const json_t *array,
                            const ldx_term **term) {
    size_t count = json_array_size(array);
    LDX_TRY(ldx_check_list_length(ctx, count));
    ldx_literal *items = ldx_arena_alloc(ctx, scope->arena, count + 1, sizeof *items);
    if (!items)
        return LDX_NO_MEMORY;
    for (size_t at = 0; at < count; at++)
        LDX_TRY(read_value(ctx, scope->arena, json_array_get(array, at), &items[at]));
    return ldx_term_of_list(ctx, scope, (ldx_literal_list){.items = items, .count = count}, term);
}

/* Leaves `*term` NULL unless the text is a JSON array of values. */
static ldx_status try_as_list(ldx_context *ctx, const ldx_expr_scope *scope, ldx_bytes text,
                              const ldx_term **term) {
    ldx_parameters *parameters = scope->parameters;
    json_t *array = NULL;
    *term = NULL;
    if (text.size == 0 || text.data[0] != '[')
        return LDX_OK;
    LDX_TRY(check_size(ctx, text));
    LDX_TRY(ldx_json_parse_if_valid(ctx, text, &array));
    if (!array)
        return LDX_OK;
    parameters->lists = parameters->lists ? parameters->lists : json_array();
    LDX_TRY(ldx_json_append(ctx, parameters->lists, array));
    ldx_status status = read_list(ctx, scope, array, term);
    return status == LDX_INVALID && json_array_size(array) <= LDX_MOST_LIST_VALUES ? LDX_OK
                                                                                   : status;
}

/* Its place in the filter decides whether it is text or a list, so its content never does. */
static ldx_status read_text(ldx_context *ctx, const ldx_expr_scope *scope, ldx_bytes text,
                            const ldx_term **term) {
    const ldx_term *list;
    LDX_TRY(try_as_list(ctx, scope, text, &list));
    ldx_term made = {.op = LDX_TERM_LITERAL,
                     .literal = {.kind = LDX_LITERAL_STRING, .bytes = text},
                     .list = list ? list->list : NULL};
    *term = ldx_arena_copy(ctx, scope->arena, &made, sizeof made);
    return *term ? LDX_OK : LDX_NO_MEMORY;
}

static ldx_status read_ids(ldx_context *ctx, const ldx_expr_scope *scope, ldx_bytes ids,
                           const ldx_term **term) {
    if (ids.size % sizeof(uint64_t) != 0)
        return ldx_fail(ctx, LDX_INVALID, "%zu bytes are no array of 64-bit integers", ids.size);
    ldx_literal_list list = {.ids = ids.data, .count = ids.size / sizeof(uint64_t)};
    LDX_TRY(ldx_check_list_length(ctx, list.count));
    return ldx_term_of_list(ctx, scope, list, term);
}

static ldx_status read_parameter(ldx_context *ctx, const ldx_expr_scope *scope, const char *name,
                                 const ldx_term **term) {
    const ldx_parameters *parameters = scope->parameters;
    const json_t *typed = parameters ? json_object_get(parameters->typed, name) : NULL;
    const json_t *place = parameters ? json_object_get(parameters->places, name) : NULL;
    if (!typed == !place)
        return ldx_fail(ctx, LDX_INVALID, typed ? "it is given twice" : "no value is given for it");
    if (place) {
        const ldx_option *option =
            ldx_options_at(parameters->options, (size_t)json_integer_value(place));
        return ldx_starts_with(option->key, LDX_IDS_PARAMETER_PREFIX)
                   ? read_ids(ctx, scope, value_of(option), term)
                   : read_text(ctx, scope, value_of(option), term);
    }
    if (json_is_array(typed))
        return read_list(ctx, scope, typed, term);
    ldx_literal literal;
    LDX_TRY(read_value(ctx, scope->arena, typed, &literal));
    return ldx_term_of_literal(ctx, scope, literal, term);
}

ldx_status ldx_term_of_parameter(ldx_context *ctx, const ldx_expr_scope *scope, const char *name,
                                 const ldx_term **term) {
    return ldx_failed_in(ctx, read_parameter(ctx, scope, name, term), "parameter $%.80s", name);
}
