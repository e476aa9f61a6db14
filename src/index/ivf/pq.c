/* ivf-pq: product quantisation (Jegou, Douze and Schmid). Each stretch of dimensions is replaced by
 * the nearest word of its own codebook.
 *
 * A list in memory is each row's part of the distance that does not depend on the query, then the
 * codes. That leaves the query's products with the words, one table for all lists. */
#include "index/ivf/quantiser.h"

#include "base/pool.h"
#include "index/cluster/kmeans.h"

#include <string.h>

enum { ROWS_PER_WORD = 256, ITERATIONS = 16, ENCODED_AT_ONCE = 512 };

static size_t record_bytes(const ldx_ivf_shape *shape) { return shape->subspaces; }
static size_t width_of(const ldx_ivf_shape *shape) { return shape->dimension / shape->subspaces; }

static ldx_clustering codebook_of(const ldx_ivf_model *model, size_t subspace) {
    size_t width = width_of(&model->shape), words = (size_t)1 << model->shape.bits;
    return (ldx_clustering){width, words, model->codebooks + subspace * words * width};
}

typedef struct training {
    const ldx_sample *sample;
    const uint32_t *lists;
    uint64_t seed;
    ldx_ivf_model *model;
} training;

static ldx_status train_codebook(ldx_context *ctx, ldx_arena *arena, const training *work,
                                 size_t subspace) {
    ldx_clustering codebook = codebook_of(work->model, subspace);
    size_t width = codebook.dimension, first = subspace * width;
    size_t count = LDX_MIN(work->sample->rows.count, ROWS_PER_WORD * codebook.count);
    const float *centre =
        (work->model->shape.is_residual ? work->model->zeros : work->sample->centre) + first;
    ldx_byte_batch batch;
    LDX_TRY(ldx_byte_batch_init(ctx, arena, count, width, &batch));
    for (size_t row = 0; row < count; row++) {
        ldx_sample_values(work->sample, row, first, width, batch.centred);
        const float *origin = work->model->shape.is_residual
                                  ? ldx_ivf_centroid(work->model, work->lists[row]) + first
                                  : centre;
        batch.scales[row] =
            ldx_byte_row_from(batch.centred, origin, width, batch.centred, batch.bytes[row]);
    }
    ldx_byte_rows rows = {count, (const uint8_t *const *)batch.bytes, batch.scales};
    LDX_TRY(ldx_kmeans(ctx, rows, ITERATIONS, work->seed + subspace, &codebook));
    for (size_t i = 0; i < codebook.count * width; i++)
        codebook.centroids[i] += centre[i % width];
    return LDX_OK;
}

static ldx_status train_subspace(ldx_context *ctx, void *payload, size_t subspace, size_t worker) {
    (void)worker;
    ldx_arena arena = {0};
    ldx_status status = train_codebook(ctx, &arena, payload, subspace);
    ldx_arena_release(&arena);
    return status;
}

static ldx_status train(ldx_context *ctx, const ldx_sample *sample, const uint32_t *lists,
                        uint64_t seed, ldx_ivf_model *model) {
    training work = {sample, lists, seed, model};
    return ldx_parallel_for(ctx, model->shape.subspaces, train_subspace, &work);
}

typedef struct subspace_encoder {
    ldx_assigner assigner;
    float *centre;
} subspace_encoder;

static ldx_status prepare_encoding(ldx_context *ctx, ldx_arena *arena, ldx_coder *coder) {
    subspace_encoder *encoders = ldx_arena_alloc(ctx, arena, coder->record_bytes, sizeof *encoders);
    if (!encoders)
        return LDX_NO_MEMORY;
    for (size_t subspace = 0; subspace < coder->record_bytes; subspace++) {
        ldx_clustering codebook = codebook_of(coder->model, subspace);
        float *centre = ldx_arena_alloc(ctx, arena, codebook.dimension, sizeof *centre);
        if (!centre)
            return LDX_NO_MEMORY;
        for (size_t i = 0; i < codebook.count * codebook.dimension; i++)
            centre[i % codebook.dimension] += codebook.centroids[i] / (float)codebook.count;
        encoders[subspace].centre = centre;
        LDX_TRY(ldx_assigner_init(ctx, arena, &codebook, centre, &encoders[subspace].assigner));
    }
    coder->encoding = encoders;
    return LDX_OK;
}

static void encode_some(const ldx_coder *coder, const float *vectors, const uint32_t *lists,
                        size_t count, ldx_byte_batch *batch, uint8_t *records) {
    const subspace_encoder *encoders = coder->encoding;
    size_t dimension = coder->model->shape.dimension, width = batch->dimension;
    for (size_t subspace = 0, first = 0; first < dimension; subspace++, first += width) {
        for (size_t row = 0; row < count; row++) {
            ldx_kernels()->scale_subtract(vectors + row * dimension + first, 1,
                                          ldx_ivf_origin(coder->model, lists[row]) + first, width,
                                          batch->centred);
            batch->scales[row] = ldx_byte_row_from(batch->centred, encoders[subspace].centre, width,
                                                   batch->centred, batch->bytes[row]);
        }
        uint32_t words[ENCODED_AT_ONCE];
        ldx_assign(&encoders[subspace].assigner,
                   (ldx_byte_rows){count, (const uint8_t *const *)batch->bytes, batch->scales},
                   words);
        for (size_t row = 0; row < count; row++)
            records[row * coder->record_bytes + subspace] = (uint8_t)words[row];
    }
}

static ldx_status encode(ldx_context *ctx, const ldx_coder *coder, const float *vectors,
                         const uint32_t *lists, size_t count, uint8_t *records, float *scratch) {
    (void)scratch;
    const ldx_ivf_shape *shape = &coder->model->shape;
    ldx_arena arena = {0};
    ldx_byte_batch batch;
    ldx_status status = ldx_byte_batch_init(ctx, &arena, ENCODED_AT_ONCE, width_of(shape), &batch);
    for (size_t row = 0; status == LDX_OK && row < count; row += ENCODED_AT_ONCE)
        encode_some(coder, vectors + row * shape->dimension, lists + row,
                    LDX_MIN(count - row, ENCODED_AT_ONCE), &batch,
                    records + row * coder->record_bytes);
    ldx_arena_release(&arena);
    return status;
}

static size_t body_bytes(const ldx_coder *coder, size_t rows) {
    return rows * (sizeof(float) + coder->record_bytes);
}

static void arrange(const ldx_coder *coder, size_t list, const uint8_t *records, size_t rows,
                    uint8_t *body, float *scratch) {
    const ldx_kernel_table *kernels = ldx_kernels();
    const ldx_ivf_shape *shape = &coder->model->shape;
    const float *origin = ldx_ivf_origin(coder->model, list);
    size_t width = width_of(shape);
    float *own_parts = (void *)body, origin_square = kernels->dot(origin, origin, shape->dimension);
    memset(own_parts, 0, rows * sizeof *own_parts);
    memcpy(own_parts + rows, records, rows * coder->record_bytes);
    for (size_t row = 0; shape->metric != LDX_METRIC_DOT && row < rows; row++) {
        for (size_t subspace = 0; subspace < shape->subspaces; subspace++) {
            const float *word =
                coder->model->codebooks + ((subspace << shape->bits) + *records++) * width;
            for (size_t i = 0; i < width; i++)
                scratch[subspace * width + i] = word[i];
        }
        float growth = kernels->dot(scratch, scratch, shape->dimension) +
                       2 * kernels->dot(scratch, origin, shape->dimension);
        own_parts[row] = growth * ldx_ivf_product_weight(shape) / 2 +
                         ldx_ivf_zero_correction(shape, origin_square + growth);
    }
}

static size_t table_bytes(const ldx_coder *coder) {
    return (coder->record_bytes << coder->model->shape.bits) * sizeof(float);
}

static void prepare_query(const ldx_coder *coder, const float *vector, void *tables,
                          float *scratch) {
    (void)scratch;
    const ldx_ivf_shape *shape = &coder->model->shape;
    size_t width = width_of(shape);
    float *products = tables;
    for (size_t word = 0; word < coder->record_bytes << shape->bits; word++) {
        const float *stretch = vector + (word >> shape->bits) * width;
        float product = 0;
        for (size_t i = 0; i < width; i++)
            product += stretch[i] * coder->model->codebooks[word * width + i];
        products[word] = -ldx_ivf_product_weight(shape) * product;
    }
}

static void score(const ldx_coder *coder, const ldx_ivf_list *list, const ldx_ivf_probe *probe,
                  const uint32_t *rows, size_t count, float *distances, float *scratch) {
    (void)scratch;
    const size_t subspaces = coder->record_bytes, words = (size_t)1 << coder->model->shape.bits;
    const float *own_parts = (const void *)list->body;
    const uint8_t *all_codes = (const uint8_t *)(own_parts + list->rows);
    /* Four rows at a time, so that their additions do not wait for each other. */
    for (size_t at = 0; at < count; at += 4) {
        const float *products = probe->query->tables;
        const uint8_t *codes[4];
        float sums[4] = {0};
        for (size_t j = 0; j < 4; j++)
            codes[j] = all_codes + rows[LDX_MIN(at + j, count - 1)] * subspaces;
        for (size_t subspace = 0; subspace < subspaces; subspace++, products += words) {
#pragma GCC unroll 4
            for (size_t j = 0; j < 4; j++)
                sums[j] += products[codes[j][subspace]];
        }
        for (size_t j = 0; j < 4 && at + j < count; j++)
            distances[at + j] = probe->base + own_parts[rows[at + j]] + sums[j];
    }
}

const ldx_quantiser ldx_pq_quantiser = {
    .record_bytes = record_bytes,
    .train = train,
    .trains_on_rows = true,
    .prepare_encoding = prepare_encoding,
    .encode = encode,
    .body_bytes = body_bytes,
    .arrange = arrange,
    .table_bytes = table_bytes,
    .prepare_query = prepare_query,
    .score = score,
};
