/* Lumina, the closed DiskANN library that Paimon uses, as a vector plugin. A segment is the one
 * file that the library dumps; its details are the options JSON that Paimon's readers expect. */
#ifndef LUMINA_H
#define LUMINA_H

#include <lakedex/plugin.h>

#include <jansson.h>
#include <stdbool.h>
#include <string.h>

#define LUMINA_ERROR char *error, int error_size

/* The flat C API of liblumina_py. Options are JSON objects of strings, and 0 is success. */
typedef struct lumina_api {
    void *(*builder_create)(const char *options, LUMINA_ERROR);
    int (*builder_pretrain)(void *builder, const float *vectors, uint64_t count, uint32_t dimension,
                            LUMINA_ERROR);
    int (*builder_insert)(void *builder, const float *vectors, const uint64_t *ids, uint64_t count,
                          uint32_t dimension, LUMINA_ERROR);
    int (*builder_dump)(void *builder, const char *path, LUMINA_ERROR);
    void (*builder_destroy)(void *builder);
    void *(*searcher_create)(const char *options, LUMINA_ERROR);
    int (*searcher_open_stream)(void *searcher, void *stream, int (*read)(void *, char *, uint64_t),
                                int (*seek)(void *, uint64_t), uint64_t (*tell)(void *),
                                uint64_t (*length)(void *), LUMINA_ERROR);
    int (*searcher_search)(void *searcher, const float *queries, int count, int k, float *distances,
                           uint64_t *ids, const char *options, LUMINA_ERROR);
    int (*searcher_search_with_filter)(void *searcher, const float *queries, int count, int k,
                                       float *distances, uint64_t *ids, const uint64_t *allowed,
                                       uint64_t allowed_count, const char *options, LUMINA_ERROR);
    uint64_t (*searcher_get_count)(void *searcher);
    void (*searcher_destroy)(void *searcher);
} lumina_api;

/* The last two arguments of a call. */
#define LUMINA_INTO(error) (error)->message, (int)sizeof(error)->message

/* Finds and loads the library, or says how to get it. */
ldx_abi_status lumina_api_load(lumina_api *api, ldx_abi_error *error);
/* Names the step in the message that the library left in `error`, and returns `status`. */
ldx_abi_status lumina_failed(ldx_abi_error *error, ldx_abi_status status, const char *step);

/* A JSON object as the library's options: without the prefix "lumina.". NULL if it is no object. */
json_t *lumina_options_parse(ldx_abi_view json);
/* NULL if it is absent. */
const char *lumina_option(const json_t *options, const char *key);
/* Sets the option unless it is there. False when out of memory. */
bool lumina_option_default(json_t *options, const char *key, uint64_t value);
/* Text that ends in NUL. Takes NULL as out of memory. */
ldx_abi_status lumina_json_dump(const ldx_abi_host *host, const json_t *value, ldx_abi_bytes *text);

/* The methods of the plugin, whose `self` is the host. */
ldx_abi_status lumina_new_training_plan(void *self, const ldx_abi_spec *spec,
                                        ldx_abi_training_plan *plan, ldx_abi_error *error);
ldx_abi_status lumina_train_index(void *self, const ldx_abi_build *build, ldx_abi_built *built,
                                  ldx_abi_error *error);
ldx_abi_status lumina_load_index(void *self, const ldx_abi_load *load, ldx_abi_vector_index *index,
                                 ldx_abi_error *error);

#endif
