/* Segment notes, and the hash of values that they hold. The hash is stored, so it never changes
 * within one version of the notes. */
#include "engine/notes.h"

#include "base/random.h"

#include <string.h>

enum { NOTES_VERSION = 1 };

static const uint64_t HASH_OF_NULL = 0x6C616B6564657800u;

static bool has_nulls(const ldx_array *array, size_t first, size_t end) {
    end = LDX_MIN(end, array->nulls.size);
    return first < end && memchr(array->nulls.data + first, 1, end - first);
}

static uint64_t hash_elements(const ldx_array *elements, size_t first, size_t end) {
    size_t width = ldx_type_width(elements->type);
    if (width > 0 && first < end && !has_nulls(elements, first, end))
        return ldx_hash(elements->values.data + first * width, (end - first) * width, 0);
    uint64_t hash = end - first;
    for (size_t at = first; at < end; at++)
        hash = ldx_mix(hash) + ldx_value_hash_of(elements, at);
    return hash;
}

uint64_t ldx_value_hash_of(const ldx_array *array, size_t row) {
    const ldx_type *type = array->type;
    if (ldx_array_is_null(array, row))
        return HASH_OF_NULL;
    if (type->id == LDX_TYPE_LIST || type->id == LDX_TYPE_MAP) {
        const int64_t *offsets = ldx_array_offsets(array);
        return hash_elements(array->children, offsets[row], offsets[row + 1]);
    }
    if (type->id == LDX_TYPE_STRUCT) {
        uint64_t hash = 0;
        for (size_t child = 0; child < type->child_count; child++)
            hash = ldx_mix(hash) + ldx_value_hash_of(&array->children[child], row);
        return hash;
    }
    ldx_bytes value = ldx_array_value(array, row);
    return ldx_hash(value.data, value.size, 0);
}

json_t *ldx_notes_new(const ldx_provenance *provenance, const ldx_id_map *ids, json_t *kind_notes) {
    const ldx_value_hash *hash = &provenance->values;
    json_t *notes = json_pack("{s:i, s:O*}", "version", NOTES_VERSION, "kind", kind_notes);
    int failed = 0;
    if (hash->rows > 0)
        failed |= json_object_set_new(notes, "values",
                                      json_pack("[I, o, o]", (json_int_t)hash->rows,
                                                ldx_json_from_hash(hash->sum),
                                                ldx_json_from_hash(hash->weighted)));
    if (provenance->model_rows > 0)
        failed |= json_object_set_new(notes, "model_rows",
                                      json_integer((json_int_t)provenance->model_rows));
    if (provenance->live_rows > 0)
        failed |= json_object_set_new(notes, "live_rows",
                                      json_integer((json_int_t)provenance->live_rows));
    if (provenance->invalid.count > 0)
        failed |= json_object_set_new(notes, "invalid",
                                      ldx_invalid_rows_to_json(&provenance->invalid, ids));
    if (!failed)
        return notes;
    json_decref(notes);
    return NULL;
}

static const json_t *member(const json_t *notes, const char *key) {
    bool is_known = json_integer_value(json_object_get(notes, "version")) == NOTES_VERSION;
    return is_known ? json_object_get(notes, key) : NULL;
}

bool ldx_notes_value_hash(const json_t *notes, ldx_value_hash *hash) {
    const json_t *values = member(notes, "values");
    hash->rows = json_integer_value(json_array_get(values, 0));
    return json_array_size(values) == 3 &&
           ldx_json_to_hash(json_array_get(values, 1), &hash->sum) &&
           ldx_json_to_hash(json_array_get(values, 2), &hash->weighted);
}

static uint64_t count_of(const json_t *notes, const char *key) {
    json_int_t rows = json_integer_value(member(notes, key));
    return rows > 0 ? (uint64_t)rows : 0;
}

uint64_t ldx_notes_model_rows(const json_t *notes) { return count_of(notes, "model_rows"); }

uint64_t ldx_notes_live_rows(const json_t *notes) { return count_of(notes, "live_rows"); }

const json_t *ldx_notes_invalid_rows(const json_t *notes) { return member(notes, "invalid"); }

const json_t *ldx_notes_of_kind(const json_t *notes) { return member(notes, "kind"); }
