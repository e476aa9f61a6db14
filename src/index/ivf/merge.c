/* Segments of one model are merged by joining their lists. No code changes, so neither does recall.
 */
#include "base/call.h"
#include "index/ivf/crowding.h"
#include "index/ivf/write.h"

#include <string.h>

typedef struct merger {
    const ldx_mapped_index *inputs;
    size_t count;
    const ldx_id_map *ids;
    ldx_ivf_model model;
} merger;

static ldx_status gather(ldx_context *ctx, void *payload, size_t list, ldx_ivf_rows *rows,
                         ldx_buffer *scratch) {
    const merger *work = payload;
    LDX_TRY(ldx_ivf_read_placed_list(ctx, work->inputs, work->count, list, rows, scratch));
    ldx_ivf_translate_ids(rows, 0, ldx_ivf_record_bytes(&work->model.shape), work->ids,
                          ldx_id_map_id);
    return ldx_progress_advance(ctx, rows->count);
}

static ldx_code_recall joint_recall(const ldx_mapped_index *inputs, size_t count) {
    ldx_code_recall recall = {0};
    uint64_t entries = 0;
    for (const ldx_mapped_index *input = inputs; input < inputs + count; input++) {
        entries += input->index->entries;
        double share = (double)input->index->entries / (double)LDX_MAX(entries, 1);
        for (size_t at = 0; at < LDX_MEASURED_KS; at++)
            recall.at[at] += share * (input->index->code_recall.at[at] - recall.at[at]);
    }
    return recall;
}

static ldx_status run(ldx_context *ctx, const ldx_index_spec *spec, merger *work,
                      ldx_new_index *output) {
    const ldx_ivf_segment *first = (const ldx_ivf_segment *)work->inputs[0].index;
    for (size_t i = 0; i < work->count; i++)
        if (!ldx_ivf_share_model(work->inputs[0].index, work->inputs[i].index) ||
            first->base.model_hash == 0 || strcmp(first->codec->dialect, spec->dialect) != 0)
            return ldx_fail(ctx, LDX_INVALID,
                            "segments of different models cannot be joined as they are");
    LDX_TRY(ldx_ivf_segment_read_model(ctx, first, &work->model));
    const ldx_ivf_shape *shape = &work->model.shape;
    uint64_t *sizes = ldx_arena_alloc(ctx, &work->model.arena, shape->lists, sizeof *sizes);
    if (!sizes)
        return LDX_NO_MEMORY;
    for (size_t list = 0; list < shape->lists; list++)
        sizes[list] = ldx_ivf_list_size(work->inputs, work->count, list);
    ldx_list_supply supply = {sizes, gather, work, ldx_store_is_remote(first->file->store)};
    LDX_TRY(ldx_ivf_write(ctx, first->codec, &work->model, &supply, 4 * ldx_ivf_model_bytes(shape),
                          output));
    ldx_code_recall recall = joint_recall(work->inputs, work->count);
    LDX_TRY(ldx_ivf_notes_write(ctx, first->base.model_hash, &recall, &output->notes));
    const ldx_index *largest = &first->base;
    for (size_t i = 0; i < work->count; i++)
        largest =
            work->inputs[i].index->entries > largest->entries ? work->inputs[i].index : largest;
    double crowding = ldx_ivf_first_crowding((const ldx_ivf_segment *)largest);
    return ldx_json_set(ctx, output->notes, "crowding", json_integer(llround(100 * crowding)));
}

ldx_status ldx_ivf_merge(ldx_context *ctx, const ldx_index_spec *spec,
                         const ldx_mapped_index *inputs, size_t count, ldx_new_index *output) {
    merger work = {inputs, count, output->ids};
    ldx_status status = run(ctx, spec, &work, output);
    ldx_ivf_model_release(&work.model);
    return status;
}
