/* Stored as: the magic "LDXM", a u32 version, the shape, u32 counts of groups and of queries, then
 * the model's arrays, the groups' centres and ends, the centre and the queries. */
#include "index/ivf/shared_model.h"

#include "base/cursor.h"
#include "index/cluster/kmeans.h"

enum { MAGIC = 0x4D58444C, FORMAT_VERSION = 1, ARRAYS = LDX_IVF_MODEL_ARRAYS + 4 };

ldx_status ldx_shared_model_init(ldx_context *ctx, const ldx_ivf_shape *shape, size_t query_count,
                                 ldx_shared_model *shared) {
    LDX_TRY(ldx_ivf_model_init(ctx, shape, &shared->model));
    ldx_arena *arena = &shared->model.arena;
    size_t row = shape->dimension * sizeof(float), groups = ldx_kmeans_group_count(shape->lists);
    shared->clustering = (ldx_clustering){shape->dimension,
                                          shape->lists,
                                          shared->model.centroids,
                                          groups,
                                          ldx_arena_alloc(ctx, arena, groups, row),
                                          ldx_arena_alloc(ctx, arena, groups, sizeof(uint32_t))};
    shared->centre = ldx_arena_alloc(ctx, arena, 1, row);
    shared->query_count = query_count;
    shared->queries = ldx_arena_alloc(ctx, arena, query_count, row);
    bool is_whole = shared->clustering.group_centres && shared->clustering.group_ends &&
                    shared->centre && shared->queries;
    return is_whole ? LDX_OK : LDX_NO_MEMORY;
}

static void list_arrays(const ldx_shared_model *shared, ldx_bytes arrays[ARRAYS]) {
    const ldx_clustering *clustering = &shared->clustering;
    size_t row = clustering->dimension * sizeof(float);
    ldx_ivf_model_arrays(&shared->model, arrays);
    arrays += LDX_IVF_MODEL_ARRAYS;
    arrays[0] = (ldx_bytes){(uint8_t *)clustering->group_centres, clustering->group_count * row};
    arrays[1] =
        (ldx_bytes){(uint8_t *)clustering->group_ends, clustering->group_count * sizeof(uint32_t)};
    arrays[2] = (ldx_bytes){(uint8_t *)shared->centre, row};
    arrays[3] = (ldx_bytes){(uint8_t *)shared->queries, shared->query_count * row};
}

ldx_status ldx_shared_model_write(ldx_context *ctx, const ldx_shared_model *shared,
                                  ldx_buffer *bytes) {
    ldx_buffer_put_le(ctx, bytes, MAGIC, 4);
    ldx_buffer_put_le(ctx, bytes, FORMAT_VERSION, 4);
    ldx_buffer_put(ctx, bytes, &shared->model.shape, sizeof shared->model.shape);
    ldx_buffer_put_le(ctx, bytes, shared->clustering.group_count, 4);
    ldx_buffer_put_le(ctx, bytes, shared->query_count, 4);
    ldx_bytes arrays[ARRAYS];
    list_arrays(shared, arrays);
    for (size_t i = 0; i < ARRAYS; i++)
        ldx_buffer_put(ctx, bytes, arrays[i].data, arrays[i].size);
    return ldx_buffer_status(ctx, bytes);
}

static bool groups_are_whole(const ldx_clustering *clustering) {
    uint32_t end = 0;
    for (size_t group = 0; group < clustering->group_count; end = clustering->group_ends[group++])
        if (clustering->group_ends[group] <= end)
            return false;
    return clustering->group_count == 0 || end == clustering->count;
}

static ldx_status damaged(ldx_context *ctx) {
    return ldx_fail(ctx, LDX_BAD_DATA, "the plan's model is damaged; plan the build again");
}

ldx_status ldx_shared_model_read(ldx_context *ctx, ldx_bytes bytes, ldx_shared_model *shared) {
    ldx_cursor cursor = ldx_cursor_over(bytes.data, bytes.size);
    if (ldx_cursor_le(&cursor, 4) != MAGIC)
        return damaged(ctx);
    if (ldx_cursor_le(&cursor, 4) > FORMAT_VERSION)
        return ldx_fail(ctx, LDX_UNSUPPORTED,
                        "the plan's model is from a newer lakedex; upgrade this one");
    ldx_ivf_shape shape;
    const uint8_t *stored = ldx_cursor_take(&cursor, sizeof shape);
    size_t groups = ldx_cursor_le(&cursor, 4), queries = ldx_cursor_le(&cursor, 4);
    if (cursor.failed)
        return damaged(ctx);
    memcpy(&shape, stored, sizeof shape);
    if (ldx_ivf_shape_check(ctx, &shape) != LDX_OK || ldx_ivf_model_bytes(&shape) > cursor.left ||
        groups > ldx_kmeans_group_count(shape.lists) || queries > LDX_SAMPLE_QUERIES)
        return damaged(ctx);
    LDX_TRY(ldx_shared_model_init(ctx, &shape, queries, shared));
    shared->clustering.group_count = groups;
    ldx_bytes arrays[ARRAYS];
    list_arrays(shared, arrays);
    for (size_t i = 0; i < ARRAYS && (stored = ldx_cursor_take(&cursor, arrays[i].size)); i++)
        memcpy((void *)arrays[i].data, stored, arrays[i].size);
    return !cursor.failed && cursor.left == 0 && groups_are_whole(&shared->clustering)
               ? LDX_OK
               : damaged(ctx);
}
