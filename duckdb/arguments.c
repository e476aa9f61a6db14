#include "arguments.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool is(const char *a, const char *b) { return strcmp(a, b) == 0; }

static bool is_prefix(const char *key) { return key[strlen(key) - 1] == '.'; }

const char *argument_name(const char *key) {
    static const char *const flags[][2] = {{"option.", "option"},
                                           {"storage.", "storage"},
                                           {"catalog.", "catalog_option"},
                                           {"params", "param"}};
    for (size_t at = 0; at < sizeof flags / sizeof *flags; at++)
        if (is(key, flags[at][0]))
            return flags[at][1];
    return key[0] == '_' || is_prefix(key) || is(key, "substrait") ? NULL : key;
}

/* ---- Values ---- */

static duck_type_id type_of(duck_value value) {
    return duck.get_type_id(duck.get_value_type(value));
}

static bool is_nested(duck_value value) {
    duck_type_id id = type_of(value);
    return id == DUCK_LIST || id == DUCK_ARRAY || id == DUCK_STRUCT || id == DUCK_MAP;
}

/* A vector of one row, which shows the value's bytes. */
static duck_vector as_vector(duck_value value) {
    duck_vector vector = duck.create_vector(duck.get_value_type(value), 1);
    if (vector)
        duck.vector_reference_value(vector, value);
    return vector;
}

/* Its bytes, or else its text, with a NUL after them. NULL when out of memory. */
static char *bytes_of(duck_value value, size_t *size) {
    duck_type_id id = type_of(value);
    char *bytes = NULL;
    if (id == DUCK_VARCHAR || id == DUCK_BLOB) {
        duck_vector vector = as_vector(value);
        const duck_string *string = vector ? duck.vector_get_data(vector) : NULL;
        if (string && (bytes = calloc((*size = string->size) + 1, 1)))
            memcpy(bytes, *size <= 12 ? (const char *)string + sizeof string->size : string->bytes,
                   *size);
        duck.destroy_vector(&vector);
        return bytes;
    }
    char *text = duck.get_varchar(value);
    if (text && (bytes = strdup(text)))
        *size = strlen(bytes);
    duck.free(text);
    return bytes;
}

bool read_text(duck_value value, const char *name, char **text, ldx_error *error) {
    size_t size = 0;
    bool is_given = value && !duck.is_null_value(value);
    *text = is_given ? bytes_of(value, &size) : NULL;
    duck.destroy_value(&value);
    if (is_given && !*text)
        return out_of_memory(error);
    return !is_given || strlen(*text) == size || refuse(error, "%s holds a NUL character", name);
}

static size_t member_count(duck_value value) {
    return type_of(value) == DUCK_MAP ? duck.get_map_size(value)
                                      : duck.struct_type_child_count(duck.get_value_type(value));
}

/* Of a struct or a map. The caller frees the name and destroys the member, also on failure. */
static bool read_member(duck_value value, size_t at, char **name, duck_value *member,
                        ldx_error *error) {
    if (type_of(value) == DUCK_MAP) {
        *member = duck.get_map_value(value, at);
        return read_text(duck.get_map_key(value, at), "a key", name, error);
    }
    *member = duck.get_struct_child(value, at);
    char *own = duck.struct_type_child_name(duck.get_value_type(value), at);
    *name = own ? strdup(own) : NULL;
    duck.free(own);
    return *name || out_of_memory(error);
}

/* ---- The parameters of a filter, as JSON ---- */

static void put_json_string(FILE *out, const char *text, size_t size) {
    fputc('"', out);
    for (size_t at = 0; at < size; at++)
        if ((unsigned char)text[at] < ' ' || text[at] == '"' || text[at] == '\\')
            fprintf(out, "\\u%04x", (unsigned)text[at]);
        else
            fputc(text[at], out);
    fputc('"', out);
}

static bool put_json_scalar(FILE *out, duck_value value, ldx_error *error) {
    duck_type_id id = type_of(value);
    size_t size;
    char *text = bytes_of(value, &size);
    if (!text)
        return out_of_memory(error);
    bool is_number = (id >= DUCK_TINYINT && id <= DUCK_DOUBLE) || id == DUCK_HUGEINT ||
                     id == DUCK_UHUGEINT || id == DUCK_DECIMAL;
    bool is_negative = text[0] == '-';
    if (id == DUCK_BLOB) {
        fputs("{\"hex\":\"", out);
        for (size_t at = 0; at < size; at++)
            fprintf(out, "%02x", (unsigned char)text[at]);
        fputs("\"}", out);
    } else if (is_number && text[is_negative] == '.') { /* a decimal with no whole digits */
        fprintf(out, "%s0%s", is_negative ? "-" : "", text + is_negative);
    } else if (id == DUCK_BOOLEAN || (is_number && isdigit((unsigned char)text[is_negative]))) {
        fputs(text, out);
    } else {
        put_json_string(out, text, size);
    }
    free(text);
    return true;
}

static bool put_json(FILE *out, duck_value value, ldx_error *error) {
    if (duck.is_null_value(value)) {
        fputs("null", out);
        return true;
    }
    if (!is_nested(value))
        return put_json_scalar(out, value, error);
    if (type_of(value) != DUCK_LIST)
        return refuse(error, "a member of param must be a single value or a list");
    bool ok = true;
    fputc('[', out);
    for (size_t at = 0, count = duck.get_list_size(value); ok && at < count; at++) {
        duck_value item = duck.get_list_child(value, at);
        fputs(at ? "," : "", out);
        ok = put_json(out, item, error);
        duck.destroy_value(&item);
    }
    fputc(']', out);
    return ok;
}

static bool put_params(FILE *out, duck_value value, ldx_error *error) {
    bool ok = true;
    fprintf(out, "params%c{", 0);
    for (size_t at = 0, count = member_count(value); ok && at < count; at++) {
        char *name;
        duck_value member;
        if ((ok = read_member(value, at, &name, &member, error))) {
            fputs(at ? "," : "", out);
            put_json_string(out, name, strlen(name));
            fputc(':', out);
            ok = put_json(out, member, error);
        }
        free(name);
        duck.destroy_value(&member);
    }
    fprintf(out, "}%c", 0);
    return ok;
}

/* ---- Settings ---- */

/* Destroys `value`. */
static bool put_setting(FILE *out, const char *prefix, const char *key, duck_value value,
                        ldx_error *error) {
    if (is_nested(value)) {
        duck.destroy_value(&value);
        return refuse(error, "%s must be a single value", key);
    }
    if (type_of(value) == DUCK_INTERVAL && !duck.is_null_value(value)) {
        duck_interval span = duck.get_interval(value);
        duck.destroy_value(&value);
        long long millis = (span.months * 30LL + span.days) * 86400000 + (span.micros + 999) / 1000;
        fprintf(out, "%s%s%c%lldms%c", prefix, key, 0, millis, 0);
        return true;
    }
    char *text;
    bool ok = read_text(value, key, &text, error);
    if (ok && text)
        fprintf(out, "%s%s%c%s%c", prefix, key, 0, text, 0);
    free(text);
    return ok;
}

static bool put_members(FILE *out, const char *prefix, duck_value value, ldx_error *error) {
    bool ok = true;
    for (size_t at = 0, count = member_count(value); ok && at < count; at++) {
        char *name;
        duck_value member;
        if ((ok = read_member(value, at, &name, &member, error)))
            ok = put_setting(out, prefix, name, member, error);
        else
            duck.destroy_value(&member);
        free(name);
    }
    return ok;
}

static bool put_items(FILE *out, const char *key, duck_value list, ldx_error *error) {
    /* An empty list is not the same as none. */
    if (is(key, "text"))
        fprintf(out, "_has_text%ctrue%c", 0, 0);
    if (is(key, "select"))
        fprintf(out, "select%c_row_id%c", 0, 0);
    for (size_t at = 0, count = duck.get_list_size(list); at < count; at++) {
        duck_value item = duck.get_list_child(list, at);
        if (duck.is_null_value(item)) {
            duck.destroy_value(&item);
            return refuse(error, "item %zu of %s is NULL", at + 1, key);
        }
        if (!put_setting(out, "", key, item, error))
            return false;
    }
    return true;
}

static bool put_argument(FILE *out, const char *key, duck_value *value, ldx_error *error) {
    /* An unset variable must not lift a filter, which may guard who sees what. */
    if (duck.is_null_value(*value))
        return !is(key, "where") || refuse(error, "where is NULL; leave it out to take every row");
    duck_type_id id = type_of(*value);
    if (is_prefix(key) || is(key, "params")) {
        if (id != DUCK_STRUCT && id != DUCK_MAP)
            return refuse(error, "%s must be a struct or a map, such as {name: 'value'}",
                          argument_name(key));
        return is_prefix(key) ? put_members(out, key, *value, error)
                              : put_params(out, *value, error);
    }
    if (id == DUCK_LIST && (is(key, "select") || is(key, "text") || is(key, "plugin")))
        return put_items(out, key, *value, error);
    duck_value single = *value;
    *value = NULL;
    return put_setting(out, "", key, single, error);
}

bool read_settings(duck_handle bind, const char *call, settings *given, ldx_error *error) {
    *given = (settings){0};
    FILE *out = NULL;
    bool ok = true;
    for (const char *const *key = ldx_options_keys(call); ok && key && *key; key++) {
        const char *name = argument_name(*key);
        duck_value value = name ? duck.bind_get_named_parameter(bind, name) : NULL;
        if (!value)
            continue;
        out = out ? out : open_memstream(&given->text, &given->size);
        ok = out ? put_argument(out, *key, &value, error) : out_of_memory(error);
        duck.destroy_value(&value);
    }
    bool is_whole = !out || !ferror(out);
    if (out && (fclose(out) != 0 || !is_whole))
        return out_of_memory(error);
    return ok;
}

static const char *after(const char *text) { return text + strlen(text) + 1; }

const char *settings_get(const settings *given, const char *key) {
    for (const char *at = given->text; at && at < given->text + given->size; at = after(after(at)))
        if (is(at, key))
            return after(at);
    return NULL;
}

ldx_options *settings_options(const settings *given, const char *without) {
    ldx_options *options = ldx_options_new();
    for (const char *at = given->text; at && at < given->text + given->size; at = after(after(at)))
        if (!(without && is(at, without)) && ldx_options_add(options, at, after(at)) != LDX_OK) {
            ldx_options_free(options);
            return NULL;
        }
    return options;
}

/* ---- Query vectors ---- */

static bool is_valid(const uint64_t *validity, uint64_t row) {
    return !validity || (validity[row / 64] >> (row % 64) & 1);
}

static bool copy_vectors(duck_vector lists, duck_list rows, query_vectors *queries,
                         ldx_error *error) {
    const duck_list *spans = duck.vector_get_data(lists);
    duck_vector items = duck.list_vector_get_child(lists);
    const float *values = duck.vector_get_data(items);
    const uint64_t *validity = duck.vector_get_validity(items);
    for (size_t query = 0; query < rows.count; query++)
        if (!is_valid(duck.vector_get_validity(lists), rows.first + query))
            return refuse(error, "query %zu is NULL", query);
    size_t dimension = rows.count > 0 ? spans[rows.first].count : 0;
    *queries =
        (query_vectors){calloc(rows.count * dimension + 1, sizeof(float)), rows.count, dimension};
    if (!queries->values)
        return out_of_memory(error);
    for (size_t query = 0; query < rows.count; query++) {
        duck_list span = spans[rows.first + query];
        if (span.count != dimension)
            return refuse(error, "query %zu has length %zu, but query 0 has length %zu", query,
                          (size_t)span.count, dimension);
        for (size_t at = 0; at < dimension; at++) {
            if (!is_valid(validity, span.first + at))
                return refuse(error, "query %zu holds a NULL", query);
            queries->values[query * dimension + at] = values[span.first + at];
        }
    }
    return true;
}

bool read_vectors(duck_handle bind, query_vectors *queries, ldx_error *error) {
    *queries = (query_vectors){0};
    duck_value one = duck.bind_get_named_parameter(bind, "vector");
    duck_value many = duck.bind_get_named_parameter(bind, "queries");
    bool has_one = one && !duck.is_null_value(one), has_many = many && !duck.is_null_value(many);
    bool ok = !(has_one && has_many) || refuse(error, "give either vector or queries, not both");
    if (ok && (has_one || has_many)) {
        duck_vector vector = as_vector(has_one ? one : many);
        ok = !vector   ? out_of_memory(error)
             : has_one ? copy_vectors(vector, (duck_list){0, 1}, queries, error)
                       : copy_vectors(duck.list_vector_get_child(vector),
                                      *(duck_list *)duck.vector_get_data(vector), queries, error);
        duck.destroy_vector(&vector);
    }
    duck.destroy_value(&one);
    duck.destroy_value(&many);
    return ok;
}
