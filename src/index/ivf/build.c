#include "index/ivf/build.h"

#include "base/call.h"
#include "index/cluster/kmeans.h"
#include "index/ivf/buckets.h"
#include "index/ivf/calibrate.h"
#include "index/ivf/segment.h"
#include "index/ivf/write.h"

/* Rows go through assignment and encoding in chunks that stay in the processor's cache. */
enum { CHUNK_ROWS = 512, ENCODED_AT_ONCE = 64, FILE_BUFFER_BYTES = 20 << 20 };
/* With fewer rows, grouping the centroids costs more than it saves. */
enum { ROWS_A_LIST_TO_GROUP = 2 };

typedef struct encoder {
    ldx_byte_batch bytes;
    float *scratch;
    uint8_t *records;
} encoder;

typedef struct builder {
    const ldx_shared_model *shared;
    ldx_coder coder;
    ldx_assigner assigner;
    encoder *encoders;
    ldx_buckets *buckets;
    ldx_calibrator *calibrator;
    ldx_arena arena;
} builder;

static size_t chunk_rows(const ldx_ivf_shape *shape) {
    return LDX_MAX(LDX_MIN(LDX_BATCH_BYTES / (shape->dimension * sizeof(float)), CHUNK_ROWS), 1);
}

/* The model as the plan has it, as floats, rotated, as bytes and in the file's head; the queries.
 */
static size_t fixed_bytes(const ldx_ivf_shape *shape) {
    size_t heads = shape->coding == LDX_IVF_SQ ? 3 : 1;
    size_t row = ldx_round_up(shape->dimension, 64) * sizeof(float);
    return (2 * ldx_ivf_model_bytes(shape)) + shape->lists * ((heads + 2) * row + 64) +
           LDX_SAMPLE_QUERIES * 6 * row + (2 << 20);
}

static size_t encoded_bytes(const ldx_ivf_shape *shape) {
    return LDX_MIN(chunk_rows(shape), ENCODED_AT_ONCE) * ldx_ivf_record_bytes(shape);
}

static size_t worker_bytes(const ldx_ivf_shape *shape) {
    return LDX_CALIBRATOR_WORKER_BYTES + chunk_rows(shape) * shape->dimension +
           ldx_encoding_scratch_floats(shape) * sizeof(float) + encoded_bytes(shape);
}

/* Each spilled run leaves an index of its lists in memory, so runs must not be too short. */
static size_t least_run_rows(const ldx_ivf_shape *shape, uint64_t rows) {
    size_t row_bytes = ldx_bucket_row_bytes(ldx_ivf_record_bytes(shape));
    return CHUNK_ROWS +
           (size_t)sqrt((double)rows * shape->lists * 4 * sizeof(uint32_t) / (double)row_bytes);
}

static size_t least_run_bytes(const ldx_ivf_shape *shape, uint64_t rows) {
    return least_run_rows(shape, rows) * ldx_bucket_row_bytes(ldx_ivf_record_bytes(shape));
}

size_t ldx_ivf_build_least_bytes(const ldx_ivf_shape *shape, uint64_t rows) {
    return fixed_bytes(shape) + least_run_bytes(shape, rows) * 5 / 4 + worker_bytes(shape) +
           FILE_BUFFER_BYTES;
}

static ldx_status encode_chunk(ldx_context *ctx, builder *work, size_t worker,
                               const ldx_batch *chunk) {
    const ldx_ivf_shape *shape = &work->shared->model.shape;
    encoder *own = &work->encoders[worker];
    uint32_t lists[CHUNK_ROWS];
    ldx_ready_vectors(shape->metric, shape->dimension, chunk);
    ldx_assign(&work->assigner,
               ldx_byte_batch_fill(&own->bytes, chunk->vectors, chunk->count, work->shared->centre),
               lists);
    ldx_calibrator_see_rows(work->calibrator, worker, chunk, &own->bytes, lists);
    for (size_t first = 0; first < chunk->count; first += ENCODED_AT_ONCE) {
        size_t count = LDX_MIN(chunk->count - first, ENCODED_AT_ONCE);
        LDX_TRY(work->coder.quantiser->encode(ctx, &work->coder,
                                              chunk->vectors + first * shape->dimension,
                                              lists + first, count, own->records, own->scratch));
        LDX_TRY(ldx_buckets_add(ctx, work->buckets, worker, chunk->ids + first, lists + first,
                                count, own->records));
    }
    return LDX_OK;
}

static ldx_status encode_batch(ldx_context *ctx, void *payload, const ldx_batch *batch,
                               size_t worker) {
    builder *work = payload;
    const ldx_ivf_shape *shape = &work->shared->model.shape;
    size_t step = ldx_divide_up(batch->count, ldx_divide_up(batch->count, chunk_rows(shape)));
    for (size_t first = 0; first < batch->count; first += step) {
        ldx_batch chunk = {LDX_MIN(batch->count - first, step), batch->ids + first,
                           batch->vectors + first * shape->dimension};
        LDX_TRY(encode_chunk(ctx, work, worker, &chunk));
    }
    return LDX_OK;
}

static ldx_status gather(ldx_context *ctx, void *payload, size_t list, ldx_ivf_rows *rows,
                         ldx_buffer *scratch) {
    builder *work = payload;
    LDX_TRY(ldx_buckets_gather(ctx, work->buckets, list, rows));
    return ldx_calibrator_see_list(ctx, work->calibrator, list, rows, scratch);
}

static ldx_status prepare(ldx_context *ctx, size_t workers, size_t run_rows, uint64_t rows,
                          builder *work) {
    const ldx_shared_model *shared = work->shared;
    const ldx_ivf_shape *shape = &shared->model.shape;
    LDX_TRY(ldx_coder_init(ctx, &work->arena, &shared->model, &work->coder));
    if (work->coder.quantiser->prepare_encoding)
        LDX_TRY(work->coder.quantiser->prepare_encoding(ctx, &work->arena, &work->coder));
    /* A model that was taken from a file has no groups. */
    ldx_clustering clustering = shared->clustering;
    if (clustering.group_count == 0 && rows >= ROWS_A_LIST_TO_GROUP * clustering.count)
        LDX_TRY(ldx_group_centroids(ctx, &work->arena, &clustering));
    LDX_TRY(ldx_assigner_init(ctx, &work->arena, &clustering, shared->centre, LDX_SCORE_DISTANCE,
                              &work->assigner));
    work->encoders = ldx_arena_alloc(ctx, &work->arena, workers, sizeof *work->encoders);
    if (!work->encoders)
        return LDX_NO_MEMORY;
    for (encoder *own = work->encoders; own < work->encoders + workers; own++) {
        LDX_TRY(ldx_byte_batch_init(ctx, &work->arena, chunk_rows(shape), shape->dimension,
                                    &own->bytes));
        own->scratch = ldx_arena_alloc_aligned(ctx, &work->arena,
                                               ldx_encoding_scratch_floats(shape), sizeof(float));
        own->records = ldx_arena_alloc(ctx, &work->arena, encoded_bytes(shape), 1);
        if (!own->scratch || !own->records)
            return LDX_NO_MEMORY;
    }
    LDX_TRY(ldx_calibrator_open(ctx, shared, &work->coder, workers, &work->calibrator));
    return ldx_buckets_open(ctx, shape->lists, work->coder.record_bytes, workers, run_rows, rows,
                            &work->buckets);
}

static ldx_status run(ldx_context *ctx, const ldx_ivf_codec *codec, ldx_source *source,
                      builder *work, ldx_new_index *output) {
    const ldx_ivf_model *model = &work->shared->model;
    const ldx_ivf_shape *shape = &model->shape;
    size_t least_run = least_run_bytes(shape, source->rows), budget = ldx_working_budget(ctx);
    size_t held = fixed_bytes(shape) + least_run / 4 + FILE_BUFFER_BYTES - LDX_SCAN_THREAD_BYTES;
    size_t workers = ldx_scan_workers(ctx, held, worker_bytes(shape) + least_run);
    held += workers * worker_bytes(shape);
    size_t beside_runs = held + workers * LDX_SCAN_THREAD_BYTES;
    size_t run_bytes =
        LDX_MAX(budget > beside_runs ? (budget - beside_runs) / workers : 0, least_run);
    size_t row_bytes = ldx_bucket_row_bytes(ldx_ivf_record_bytes(shape));
    size_t run_rows = LDX_MIN(run_bytes / row_bytes, ldx_bucket_room_for(source->rows));
    LDX_TRY(prepare(ctx, workers, run_rows, source->rows, work));
    LDX_TRY(source->scan(ctx, source, workers, encode_batch, work));
    LDX_TRY(ldx_calibrator_end_rows(ctx, work->calibrator));

    ldx_list_supply supply = {ldx_buckets_seal(work->buckets), gather, work};
    size_t in_runs = LDX_MIN(workers * run_rows, ldx_bucket_room_for(source->rows)) * row_bytes;
    if (held + in_runs + ldx_ivf_write_thread_bytes(shape, supply.sizes) <= budget)
        held += in_runs;
    else
        LDX_TRY(ldx_buckets_free_memory(ctx, work->buckets));
    LDX_TRY(ldx_ivf_write(ctx, codec, model, &supply, held, output));

    ldx_code_recall recall = ldx_calibrator_finish(work->calibrator);
    return ldx_ivf_notes_write(ctx, ldx_ivf_model_hash(model),
                               work->shared->query_count > 0 ? &recall : NULL, &output->notes);
}

ldx_status ldx_ivf_build(ldx_context *ctx, const ldx_ivf_codec *codec,
                         const ldx_shared_model *shared, ldx_source *source,
                         ldx_new_index *output) {
    builder work = {.shared = shared};
    ldx_status status = run(ctx, codec, source, &work, output);
    ldx_calibrator_close(work.calibrator);
    ldx_buckets_close(work.buckets);
    ldx_arena_release(&work.arena);
    return status;
}
