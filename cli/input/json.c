/* Query vectors in JSON and JSON Lines: arrays of numbers, alone, in arrays or in objects. */
#include "input/vectors.h"

static bool is_container(const json_t *value) {
    return json_is_array(value) || json_is_object(value);
}

/* Whether numbers lie at the bottom of it. A list of tags is not a vector. */
static bool holds_vectors(json_t *value) {
    if (json_is_array(value))
        return json_is_number(json_array_get(value, 0)) || holds_vectors(json_array_get(value, 0));
    const char *key;
    json_t *member;
    json_object_foreach(value, key, member) {
        if (holds_vectors(member))
            return true;
    }
    return false;
}

/* The member named as the searched column is, else the only one that holds vectors. */
static json_t *vector_member(const vectors *queries, json_t *object) {
    json_t *member = json_object_get(object, queries->column);
    if (member)
        return member;
    const char *key, *found = NULL;
    json_object_foreach(object, key, member) {
        if (!holds_vectors(member))
            continue;
        if (found)
            vectors_fail(
                queries,
                "both \"%s\" and \"%s\" hold vectors; name the one to use \"%s\", or write "
                "an array of vectors",
                found, key, queries->column);
        found = key;
    }
    if (!found)
        vectors_fail(queries, "the object for query %zu has no array of numbers", queries->count);
    return json_object_get(object, found);
}

void vectors_add_json(vectors *queries, const json_t *array) {
    for (size_t i = 0; i < json_array_size(array); i++) {
        const json_t *item = json_array_get(array, i);
        double value = json_number_value(item);
        bool is_quoted = json_is_string(item) && parse_number(json_string_value(item), &value);
        if (!json_is_number(item) && !is_quoted)
            vectors_fail(queries, "value %zu of query %zu is not a number", i, queries->count);
        vectors_add(queries, value);
    }
    vectors_end(queries);
}

static void add_vectors(vectors *queries, json_t *value) {
    if (json_is_object(value))
        add_vectors(queries, vector_member(queries, value));
    else if (!json_is_array(value))
        vectors_fail(queries, "query %zu is not an array of numbers", queries->count);
    else if (!is_container(json_array_get(value, 0)))
        vectors_add_json(queries, value);
    else
        for (size_t i = 0; i < json_array_size(value); i++)
            add_vectors(queries, json_array_get(value, i));
}

void read_json(vectors *queries, const input_file *file) {
    json_values values = json_values_of(file);
    for (json_t *value; (value = json_values_next(&values, JSON_DECODE_INT_AS_REAL));) {
        queries->line = values.line;
        add_vectors(queries, value);
        json_decref(value);
    }
}
