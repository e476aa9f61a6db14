/* ivf-pq: product quantisation, with the codebooks of index/cluster.
 *
 * A list in memory is each row's part of the distance that does not depend on the query, then the
 * codes. So few rows are scored that their words are multiplied as they come, without a table. */
#include "index/ivf/quantiser.h"

#include "index/cluster/codebooks.h"
#include "simd/prefetch.h"
#include "simd/quad.h"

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

static const float *word_of(const ldx_coder *coder, size_t width, size_t subspace, size_t code) {
    return coder->model->codebooks + ((subspace << coder->model->shape.bits) + code) * width;
}

/* Writes a record's words, each added to its stretch of `origin`. */
static void add_words(const ldx_coder *coder, const uint8_t *record, const float *origin,
                      float *sum) {
    size_t width = width_of(&coder->model->shape);
    for (size_t subspace = 0; subspace < coder->record_bytes;
         subspace++, origin += width, sum += width) {
        const float *word = word_of(coder, width, subspace, record[subspace]);
        size_t i = 0;
        for (; i + 4 <= width; i += 4)
            *(ldx_quad *)(sum + i) = ldx_quad_at(origin + i) + ldx_quad_at(word + i);
        for (; i < width; i++)
            sum[i] = origin[i] + word[i];
    }
}

static void decode(const ldx_coder *coder, size_t list, const uint8_t *record, float *vector) {
    add_words(coder, record, ldx_ivf_origin(coder->model, list), vector);
}

static void arrange(const ldx_coder *coder, size_t list, const uint8_t *records, size_t rows,
                    uint8_t *body, float *scratch) {
    const ldx_kernel_table *kernels = ldx_kernels();
    const ldx_ivf_shape *shape = &coder->model->shape;
    const float *origin = ldx_ivf_origin(coder->model, list);
    float *own_parts = (void *)body, origin_square = kernels->dot(origin, origin, shape->dimension);
    memset(own_parts, 0, rows * sizeof *own_parts);
    memcpy(own_parts + rows, records, rows * coder->record_bytes);
    for (size_t row = 0; shape->metric != LDX_METRIC_DOT && row < rows; row++) {
        add_words(coder, records + row * coder->record_bytes, coder->model->zeros, scratch);
        float growth = kernels->dot(scratch, scratch, shape->dimension) +
                       2 * kernels->dot(scratch, origin, shape->dimension);
        own_parts[row] = growth * ldx_ivf_product_weight(shape) / 2 +
                         ldx_ivf_zero_correction(shape, origin_square + growth);
    }
}

static const uint8_t *codes_of(const ldx_coder *coder, const ldx_ivf_list *list, size_t row) {
    return list->body + list->rows * sizeof(float) + row * coder->record_bytes;
}

static void fetch(const ldx_coder *coder, const ldx_ivf_list *list, const uint32_t *rows,
                  size_t count) {
    for (size_t at = 0; at < count; at++) {
        ldx_prefetch_line(list->body + rows[at] * sizeof(float));
        ldx_prefetch(codes_of(coder, list, rows[at]), coder->record_bytes);
    }
}

/* Four rows at a time, so that their additions do not wait for each other. */
static inline __attribute__((always_inline)) void multiply_words(const ldx_coder *coder,
                                                                 size_t width, const float *query,
                                                                 const uint8_t *const codes[4],
                                                                 float products[4]) {
    ldx_quad sums[4] = {0};
    float rest[4] = {0};
    for (size_t subspace = 0; subspace < coder->record_bytes; subspace++, query += width) {
#pragma GCC unroll 4
        for (size_t j = 0; j < 4; j++) {
            const float *word = word_of(coder, width, subspace, codes[j][subspace]);
            size_t i = 0;
            for (; i + 4 <= width; i += 4)
                sums[j] += ldx_quad_at(query + i) * ldx_quad_at(word + i);
            for (; i < width; i++)
                rest[j] += query[i] * word[i];
        }
    }
    for (size_t j = 0; j < 4; j++)
        products[j] = ldx_quad_sum(sums[j]) + rest[j];
}

static void score(const ldx_coder *coder, const ldx_ivf_list *list, const ldx_ivf_probe *probe,
                  const uint32_t *rows, size_t count, float *distances, float *scratch) {
    (void)scratch;
    const ldx_ivf_shape *shape = &coder->model->shape;
    const float *own_parts = (const void *)list->body;
    float base = ldx_ivf_origin_base(coder, probe), products[4];
    size_t width = width_of(shape);
    for (size_t at = 0; at < count; at += 4) {
        const uint8_t *codes[4];
        for (size_t j = 0; j < 4; j++)
            codes[j] = codes_of(coder, list, rows[LDX_MIN(at + j, count - 1)]);
        if (width == 4) /* the default, for which the inner loops fall away */
            multiply_words(coder, 4, probe->query->vector, codes, products);
        else
            multiply_words(coder, width, probe->query->vector, codes, products);
        for (size_t j = 0; j < 4 && at + j < count; j++)
            distances[at + j] =
                base + own_parts[rows[at + j]] - ldx_ivf_product_weight(shape) * products[j];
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
    .decode = decode,
    .fetch = fetch,
    .score = score,
};
