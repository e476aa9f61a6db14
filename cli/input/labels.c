/* JSON Lines or one JSON array, of objects with "relevant" and with "text", "vector" or both. */
#include "input/labels.h"

#include <string.h>

typedef struct labels {
    ldx_options *options;
    vectors vectors;
    size_t count;
    bool has_text, has_vector; /* the first query, and so every one */
} labels;

static void add(labels *self, const char *key, const char *value, size_t size) {
    if (ldx_options_add_bytes(self->options, key, value, size) != LDX_OK)
        allocated(NULL);
}

static void add_query(labels *self, const json_t *query) {
    const json_t *text = json_object_get(query, "text"), *vector = json_object_get(query, "vector");
    const json_t *relevant = json_object_get(query, "relevant");
    if (self->count == 0) {
        self->has_text = text != NULL;
        self->has_vector = vector != NULL;
    }
    if (!relevant || (text && !json_is_string(text)) || (vector && !json_is_array(vector)))
        vectors_fail(&self->vectors,
                     "query %zu is not an object such as {\"text\": \"red shoes\", \"vector\": [1, "
                     "0], \"relevant\": [7, 12]}",
                     self->count);
    if (self->has_text != (text != NULL) || self->has_vector != (vector != NULL))
        vectors_fail(&self->vectors, "only one of queries 0 and %zu has a \"%s\"", self->count,
                     self->has_text != (text != NULL) ? "text" : "vector");
    char *json = allocated(json_dumps(relevant, JSON_COMPACT | JSON_ENCODE_ANY));
    add(self, "labels", json, strlen(json));
    free(json);
    if (text)
        add(self, "text", json_string_value(text), json_string_length(text));
    if (vector)
        vectors_add_json(&self->vectors, vector);
    self->count++;
}

vectors read_labels(const char *path, ldx_options *options) {
    input_file file = read_file(path);
    labels self = {.options = options, .vectors.source = file.name};
    json_values values = json_values_of(&file);
    for (json_t *value; (value = json_values_next(&values, JSON_ALLOW_NUL)); json_decref(value)) {
        self.vectors.line = values.line;
        if (!json_is_array(value))
            add_query(&self, value);
        for (size_t i = 0; i < json_array_size(value); i++)
            add_query(&self, json_array_get(value, i));
    }
    if (self.count == 0)
        fail(EXIT_WRONG_CALL, "%s holds no query", file.name);
    free(file.bytes);
    return self.vectors;
}
