/* ivf-pq: product quantisation, with the codebooks of index/cluster.
 *
 * A list in memory is each row's part of the distance that does not depend on the query, then the
 * codes. That leaves the query's products with the words, one table for all lists. */
#include "index/ivf/quantiser.h"

#include "index/cluster/codebooks.h"

#include <string.h>

static size_t record_bytes(const ldx_ivf_shape *shape) { return shape->subspaces; }
static size_t width_of(const ldx_ivf_shape *shape) { return shape->dimension / shape->subspaces; }

static ldx_codebooks codebooks_of(const ldx_ivf_model *model) {
    return (ldx_codebooks){model->shape.dimension, model->shape.subspaces,
                           (size_t)1 << model->shape.bits, model->codebooks};
}

/* Sampled rows or whole vectors, to be taken from their lists' origins. */
typedef struct residuals {
    const ldx_ivf_model *model;
    const uint32_t *lists;
    const ldx_sample *sample;
    const float *vectors;
} residuals;

static void read_residual(const void *payload, size_t row, size_t first, size_t count,
                          float *values) {
    const residuals *rows = payload;
    const float *from = values;
    if (rows->sample)
        ldx_sample_values(rows->sample, row, first, count, values);
    else
        from = rows->vectors + row * rows->model->shape.dimension + first;
    ldx_kernels()->scale_subtract(from, 1, ldx_ivf_origin(rows->model, rows->lists[row]) + first,
                                  count, values);
}

static ldx_status train(ldx_context *ctx, const ldx_sample *sample, const uint32_t *lists,
                        uint64_t seed, ldx_ivf_model *model) {
    residuals rows = {model, lists, .sample = sample};
    return ldx_codebooks_train(ctx, (ldx_float_rows){sample->rows.count, read_residual, &rows},
                               seed, codebooks_of(model));
}

static ldx_status prepare_encoding(ldx_context *ctx, ldx_arena *arena, ldx_coder *coder) {
    coder->encoding = ldx_word_finder_new(ctx, arena, codebooks_of(coder->model));
    return coder->encoding ? LDX_OK : LDX_NO_MEMORY;
}

static ldx_status encode(ldx_context *ctx, const ldx_coder *coder, const float *vectors,
                         const uint32_t *lists, size_t count, uint8_t *records, float *scratch) {
    (void)scratch;
    residuals rows = {coder->model, lists, .vectors = vectors};
    return ldx_find_words(ctx, coder->encoding, (ldx_float_rows){count, read_residual, &rows},
                          records);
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
