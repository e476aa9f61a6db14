#include "report.h"

#include "columns.h"

#include <stdlib.h>
#include <string.h>

typedef struct report_column {
    const char *name;
    duck_type_id id;
    bool is_of_index;
    const char *field; /* if not the name; empty for the whole report */
} report_column;

static const report_column INFO_COLUMNS[] = {{"format", DUCK_VARCHAR},
                                             {"version", DUCK_BIGINT},
                                             {"table_rows", DUCK_BIGINT, false, "rows"},
                                             {"column_name", DUCK_VARCHAR, true, "column"},
                                             {"type", DUCK_VARCHAR, true},
                                             {"name", DUCK_VARCHAR, true},
                                             {"metric", DUCK_VARCHAR, true},
                                             {"location", DUCK_VARCHAR, true},
                                             {"segments", DUCK_BIGINT, true},
                                             {"covered_rows", DUCK_BIGINT, true},
                                             {"uncovered_rows", DUCK_BIGINT, true},
                                             {"stale_rows", DUCK_BIGINT, true},
                                             {"bytes", DUCK_BIGINT, true},
                                             {"report", DUCK_VARCHAR, false, ""}};
enum { REPORT = sizeof INFO_COLUMNS / sizeof *INFO_COLUMNS - 1 };

void report_declare_columns(duck_handle bind, bool is_info) {
    for (size_t at = is_info ? 0 : REPORT; at <= REPORT; at++) {
        duck_type type = duck.create_logical_type(INFO_COLUMNS[at].id);
        duck.bind_add_result_column(bind, INFO_COLUMNS[at].name, type);
        duck.destroy_logical_type(&type);
    }
}

size_t report_row_count(const json_t *report) {
    size_t count = json_array_size(json_object_get(report, "indexes"));
    return count > 0 ? count : 1;
}

bool report_copy(duck_vector vector, const json_t *report, bool is_info, size_t column,
                 size_t first, size_t count) {
    const report_column *entry = &INFO_COLUMNS[is_info ? column : REPORT];
    const char *field = entry->field ? entry->field : entry->name;
    for (size_t row = 0; row < count; row++) {
        const json_t *index = json_array_get(json_object_get(report, "indexes"), first + row);
        const json_t *value = json_object_get(entry->is_of_index ? index : report, field);
        if (!*field) {
            char *text = json_dumps(report, 0);
            if (!text)
                return false;
            duck.unsafe_vector_assign_string_element_len(vector, row, text, strlen(text));
            free(text);
        } else if (!value || json_is_null(value)) {
            column_set_null(vector, row);
        } else if (entry->id == DUCK_VARCHAR) {
            duck.unsafe_vector_assign_string_element_len(vector, row, json_string_value(value),
                                                         json_string_length(value));
        } else {
            ((int64_t *)duck.vector_get_data(vector))[row] =
                json_is_array(value) ? (int64_t)json_array_size(value) : json_integer_value(value);
        }
    }
    return true;
}
