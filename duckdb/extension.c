/* The entry point, which declares the table functions to a database. */
#include "functions.h"

#include <string.h>

typedef struct duck_access {
    void (*set_error)(duck_handle loading, const char *message);
    duck_handle *(*get_database)(duck_handle loading);
    const void *(*get_api)(duck_handle loading, const char *version);
} duck_access;

static void add_named(duck_handle function, const char *name, duck_type_id id, int list_depth) {
    duck_type type = duck.create_logical_type(id);
    while (list_depth-- > 0) {
        duck_type item = type;
        type = duck.create_list_type(item);
        duck.destroy_logical_type(&item);
    }
    duck.table_function_add_named_parameter(function, name, type);
    duck.destroy_logical_type(&type);
}

static void add_options(duck_handle function, const char *call) {
    for (const char *const *key = ldx_options_keys(call); key && *key; key++)
        if (argument_name(*key))
            add_named(function, argument_name(*key), DUCK_ANY, 0);
}

static bool declare(duck_handle connection, const sql_function *entry, open_tables *tables) {
    duck_handle function = duck.create_table_function();
    duck.table_function_set_name(function, entry->name);
    duck_type text = duck.create_logical_type(DUCK_VARCHAR);
    for (int at = 0; at < 1 + entry->has_column; at++)
        duck.table_function_add_parameter(function, text);
    duck.destroy_logical_type(&text);
    add_options(function, "session_open");
    add_options(function, "table_open");
    add_options(function, entry->call);
    if (entry == &SEARCH) {
        add_named(function, "vector", DUCK_FLOAT, 1);
        add_named(function, "queries", DUCK_FLOAT, 2);
    } else if (entry == &JOIN) {
        add_named(function, "other", DUCK_VARCHAR, 0);
        add_named(function, "other_column", DUCK_VARCHAR, 0);
    }
    duck.table_function_set_extra_info(function, open_tables_retain(tables), open_tables_release);
    duck.table_function_set_bind(function, entry->bind);
    duck.table_function_set_init(function, scan_init);
    duck.table_function_set_function(function, scan_next);
    duck.table_function_supports_projection_pushdown(function, true);
    bool is_declared = duck.register_table_function(connection, function) == 0;
    duck.destroy_table_function(&function);
    return is_declared;
}

LDX_API bool lakedex_init_c_api(duck_handle loading, const duck_access *access);

bool lakedex_init_c_api(duck_handle loading, const duck_access *access) {
    void *const *functions = access->get_api(loading, DUCK_API_VERSION);
    if (!functions)
        return false;
#define DUCK_TAKE(place, result, name, parameters)                                                 \
    memcpy(&duck.name, functions + (place), sizeof duck.name);
    DUCK_FUNCTIONS(DUCK_TAKE)

    duck_handle connection = NULL;
    open_tables *tables = open_tables_new();
    bool is_loaded = tables && duck.connect(*access->get_database(loading), &connection) == 0 &&
                     declare(connection, &SEARCH, tables) && declare(connection, &JOIN, tables) &&
                     declare(connection, &QUERY, tables) && declare(connection, &INFO, tables);
    duck.disconnect(&connection);
    open_tables_release(tables);
    if (!is_loaded)
        access->set_error(loading, "the functions of lakedex could not be declared");
    return is_loaded;
}
