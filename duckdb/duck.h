/* The part of DuckDB's stable C API that the extension calls. DuckDB hands over an array of
 * functions whose places never change, so nothing of DuckDB is needed to build. */
#ifndef LAKEDEX_DUCKDB_DUCK_H
#define LAKEDEX_DUCKDB_DUCK_H

#include <lakedex/lakedex.h>

#include <stdbool.h>

typedef struct duck_opaque *duck_handle;
typedef struct duck_opaque_value *duck_value;
typedef struct duck_opaque_type *duck_type;
typedef struct duck_opaque_vector *duck_vector;

typedef enum duck_type_id {
    DUCK_BOOLEAN = 1,
    DUCK_TINYINT,
    DUCK_SMALLINT,
    DUCK_INTEGER,
    DUCK_BIGINT,
    DUCK_UTINYINT,
    DUCK_USMALLINT,
    DUCK_UINTEGER,
    DUCK_UBIGINT,
    DUCK_FLOAT,
    DUCK_DOUBLE,
    DUCK_TIMESTAMP,
    DUCK_DATE,
    DUCK_TIME,
    DUCK_INTERVAL,
    DUCK_HUGEINT,
    DUCK_VARCHAR,
    DUCK_BLOB,
    DUCK_DECIMAL,
    DUCK_TIMESTAMP_S,
    DUCK_TIMESTAMP_MS,
    DUCK_TIMESTAMP_NS,
    DUCK_LIST = 24,
    DUCK_STRUCT,
    DUCK_MAP,
    DUCK_TIMESTAMP_TZ = 31,
    DUCK_UHUGEINT,
    DUCK_ARRAY,
    DUCK_ANY,
    DUCK_TIME_NS = 39
} duck_type_id;

typedef struct duck_interval {
    int32_t months, days;
    int64_t micros;
} duck_interval;

typedef struct duck_list {
    uint64_t first, count;
} duck_list;

/* Up to 12 bytes are kept in place, from `prefix` on. */
typedef struct duck_string {
    uint32_t size;
    char prefix[4];
    const char *bytes;
} duck_string;

/* The place, result, name without "duckdb_", and parameters of each function. */
#define DUCK_FUNCTIONS(X)                                                                          \
    X(3, int, connect, (duck_handle database, duck_handle * connection))                           \
    X(6, void, disconnect, (duck_handle * connection))                                             \
    X(25, void, free, (void *memory))                                                              \
    X(26, uint64_t, vector_size, (void))                                                           \
    X(92, void, destroy_value, (duck_value * value))                                               \
    X(118, bool, get_bool, (duck_value value))                                                     \
    X(135, duck_interval, get_interval, (duck_value value))                                        \
    X(136, duck_type, get_value_type, (duck_value value))                                          \
    X(142, char *, get_varchar, (duck_value value))                                                \
    X(146, uint64_t, get_map_size, (duck_value map))                                               \
    X(147, duck_value, get_map_key, (duck_value map, uint64_t at))                                 \
    X(148, duck_value, get_map_value, (duck_value map, uint64_t at))                               \
    X(149, bool, is_null_value, (duck_value value))                                                \
    X(151, uint64_t, get_list_size, (duck_value list))                                             \
    X(152, duck_value, get_list_child, (duck_value list, uint64_t at))                             \
    X(155, duck_value, get_struct_child, (duck_value fields, uint64_t at))                         \
    X(156, duck_type, create_logical_type, (duck_type_id id))                                      \
    X(159, duck_type, create_list_type, (duck_type item))                                          \
    X(160, duck_type, create_array_type, (duck_type item, uint64_t length))                        \
    X(161, duck_type, create_map_type, (duck_type key, duck_type value))                           \
    X(163, duck_type, create_struct_type, (duck_type * types, const char **names, uint64_t count)) \
    X(165, duck_type, create_decimal_type, (uint8_t precision, uint8_t scale))                     \
    X(166, duck_type_id, get_type_id, (duck_type type))                                            \
    X(178, uint64_t, struct_type_child_count, (duck_type type))                                    \
    X(179, char *, struct_type_child_name, (duck_type type, uint64_t at))                          \
    X(184, void, destroy_logical_type, (duck_type * type))                                         \
    X(190, duck_vector, data_chunk_get_vector, (duck_handle chunk, uint64_t column))               \
    X(192, void, data_chunk_set_size, (duck_handle chunk, uint64_t rows))                          \
    X(194, void *, vector_get_data, (duck_vector vector))                                          \
    X(195, uint64_t *, vector_get_validity, (duck_vector vector))                                  \
    X(196, void, vector_ensure_validity_writable, (duck_vector vector))                            \
    X(199, duck_vector, list_vector_get_child, (duck_vector vector))                               \
    X(201, int, list_vector_set_size, (duck_vector vector, uint64_t items))                        \
    X(202, int, list_vector_reserve, (duck_vector vector, uint64_t items))                         \
    X(203, duck_vector, struct_vector_get_child, (duck_vector vector, uint64_t at))                \
    X(204, duck_vector, array_vector_get_child, (duck_vector vector))                              \
    X(242, duck_handle, create_table_function, (void))                                             \
    X(243, void, destroy_table_function, (duck_handle * function))                                 \
    X(244, void, table_function_set_name, (duck_handle function, const char *name))                \
    X(245, void, table_function_add_parameter, (duck_handle function, duck_type type))             \
    X(246, void, table_function_add_named_parameter,                                               \
      (duck_handle function, const char *name, duck_type type))                                    \
    X(247, void, table_function_set_extra_info,                                                    \
      (duck_handle function, void *data, void (*release)(void *)))                                 \
    X(248, void, table_function_set_bind, (duck_handle function, void (*bind)(duck_handle)))       \
    X(249, void, table_function_set_init, (duck_handle function, void (*init)(duck_handle)))       \
    X(251, void, table_function_set_function,                                                      \
      (duck_handle function, void (*next)(duck_handle, duck_handle)))                              \
    X(252, void, table_function_supports_projection_pushdown,                                      \
      (duck_handle function, bool supports))                                                       \
    X(253, int, register_table_function, (duck_handle connection, duck_handle function))           \
    X(254, void *, bind_get_extra_info, (duck_handle bind))                                        \
    X(255, void, bind_add_result_column, (duck_handle bind, const char *name, duck_type type))     \
    X(257, duck_value, bind_get_parameter, (duck_handle bind, uint64_t at))                        \
    X(258, duck_value, bind_get_named_parameter, (duck_handle bind, const char *name))             \
    X(259, void, bind_set_bind_data, (duck_handle bind, void *data, void (*release)(void *)))      \
    X(260, void, bind_set_cardinality, (duck_handle bind, uint64_t rows, bool is_exact))           \
    X(261, void, bind_set_error, (duck_handle bind, const char *message))                          \
    X(263, void *, init_get_bind_data, (duck_handle init))                                         \
    X(264, void, init_set_init_data, (duck_handle init, void *data, void (*release)(void *)))      \
    X(265, uint64_t, init_get_column_count, (duck_handle init))                                    \
    X(266, uint64_t, init_get_column_index, (duck_handle init, uint64_t at))                       \
    X(268, void, init_set_error, (duck_handle init, const char *message))                          \
    X(271, void *, function_get_init_data, (duck_handle call))                                     \
    X(273, void, function_set_error, (duck_handle call, const char *message))                      \
    X(431, duck_value, client_context_get_config_option,                                           \
      (duck_handle context, const char *name, int *scope))                                         \
    X(469, void, destroy_error_data, (duck_handle * error))                                        \
    X(477, duck_handle, client_context_get_file_system, (duck_handle context))                     \
    X(478, void, destroy_file_system, (duck_handle * files))                                       \
    X(479, int, file_system_open,                                                                  \
      (duck_handle files, const char *path, duck_handle options, duck_handle *file))               \
    X(481, duck_handle, create_file_open_options, (void))                                          \
    X(482, int, file_open_options_set_flag, (duck_handle options, int flag, bool value))           \
    X(483, void, destroy_file_open_options, (duck_handle * options))                               \
    X(484, void, destroy_file_handle, (duck_handle * file))                                        \
    X(501, void, destroy_client_context, (duck_handle * context))                                  \
    X(528, duck_handle, valid_utf8_check, (const char *text, uint64_t size))                       \
    X(531, void, table_function_get_client_context, (duck_handle bind, duck_handle * context))     \
    X(536, duck_vector, create_vector, (duck_type type, uint64_t capacity))                        \
    X(537, void, destroy_vector, (duck_vector * vector))                                           \
    X(539, void, vector_reference_value, (duck_vector vector, duck_value value))                   \
    X(545, void, unsafe_vector_assign_string_element_len,                                          \
      (duck_vector vector, uint64_t row, const char *bytes, uint64_t size))

/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define DUCK_MEMBER(place, result, name, parameters) result(*name) parameters;
extern struct duck_functions { DUCK_FUNCTIONS(DUCK_MEMBER) } duck;

/* These fill in the error, and return false. */
__attribute__((format(printf, 2, 3))) bool refuse(ldx_error *error, const char *format, ...);
bool out_of_memory(ldx_error *error);

#endif
