#include "index/cluster/codebooks.h"

#include "base/memory.h"
#include "base/pool.h"
#include "base/random.h"
#include "simd/kernels.h"

#include <string.h>

enum {
    BLOCK_ROWS = LDX_WORD_BLOCK_ROWS,
    MOST_WORDS = 256,
    /* Words find their places on a few rows, and then settle on all. */
    ROUGH_ROWS = 8192,
    ROUGH_ITERATIONS = 6,
    FINE_ITERATIONS = 3,
    MOST_TRAINING_FLOATS = 1 << 19 /* for each thread */
};

static size_t start_of(const ldx_codebooks *codebooks, size_t subspace) {
    return ldx_subspace_start(codebooks->dimension, codebooks->subspaces, subspace);
}

/* A word's weights and bias give a row's squared distance from it, less the row's own square. Both
 * are taken from a centre, or an offset that all rows share would drown their differences. */
static void weigh_word(const float *word, const float *centre, size_t width, float *weights) {
    float square = 0;
    for (size_t i = 0; i < width; i++) {
        float value = word[i] - (centre ? centre[i] : 0);
        weights[i] = -2 * value;
        square += value * value;
    }
    weights[width] = square;
}

static float *row_in(float *blocks, size_t width, size_t row) {
    return blocks + row / BLOCK_ROWS * BLOCK_ROWS * width + row % BLOCK_ROWS;
}

/* Reads `count` rows from `first_row` on into blocks, which are filled up with repeats. */
static void read_blocks(ldx_float_rows rows, size_t first_row, size_t count, size_t first,
                        size_t width, const float *centre, float *values, float *blocks) {
    for (size_t row = 0; row < ldx_round_up(count, BLOCK_ROWS); row++) {
        rows.read(rows.payload, first_row + (row < count ? row : row % count), first, width,
                  values);
        float *column = row_in(blocks, width, row);
        for (size_t i = 0; i < width; i++)
            column[i * BLOCK_ROWS] = values[i] - centre[i];
    }
}

/* One codebook in training. Rows and words are relative to `centre`. */
typedef struct trainer {
    size_t width, word_count;
    size_t row_count; /* a multiple of BLOCK_ROWS */
    float *centre, *blocks, *words, *weights, *sums;
    float *squares, *errors; /* of the first ROUGH_ROWS rows: from the centre, and from any word */
    uint64_t random;
} trainer;

static void place_word(trainer *state, size_t word, size_t row) {
    const float *column = row_in(state->blocks, state->width, row);
    float *values = state->words + word * state->width;
    for (size_t i = 0; i < state->width; i++)
        values[i] = column[i * BLOCK_ROWS];
    weigh_word(values, NULL, state->width, state->weights + word * (state->width + 1));
}

/* Lowers the rows' errors by some new words, and returns their sum. */
static double lower_errors(trainer *state, size_t rows, size_t first_word, size_t word_count) {
    double total = 0;
    for (size_t first = 0; first < rows; first += BLOCK_ROWS) {
        float scores[BLOCK_ROWS], *errors = state->errors + first;
        uint8_t nearest[BLOCK_ROWS];
        ldx_kernels()->nearest_words(state->blocks + first * state->width, state->width,
                                     state->weights + first_word * (state->width + 1), word_count,
                                     scores, nearest);
        for (size_t row = 0; row < BLOCK_ROWS; row++) {
            float error = scores[row] + state->squares[first + row];
            error = first_word == 0 ? error : LDX_MIN(error, errors[row]);
            errors[row] = LDX_MAX(error, 0);
            total += errors[row];
        }
    }
    return total;
}

/* k-means++, drawing several words in each round: rows are drawn in proportion to their errors. */
static void seed_words(trainer *state, size_t rows) {
    for (size_t row = 0; row < rows; row++) {
        const float *column = row_in(state->blocks, state->width, row);
        for (size_t i = 0; i < state->width; i++)
            state->squares[row] += column[i * BLOCK_ROWS] * column[i * BLOCK_ROWS];
    }
    place_word(state, 0, 0);
    for (size_t placed = 1, fresh = 1; placed < state->word_count; placed += fresh) {
        double total = lower_errors(state, rows, placed - fresh, fresh), passed = 0;
        fresh = LDX_MIN(ldx_divide_up(placed, 3), state->word_count - placed);
        double offset = ldx_random_unit(&state->random);
        for (size_t draw = 0, row = 0; draw < fresh; draw++) {
            double mark = total * ((double)draw + offset) / (double)fresh;
            while (row + 1 < rows && passed + state->errors[row] <= mark)
                passed += state->errors[row++];
            place_word(state, placed + draw, row);
            if (row + 1 < rows)
                passed += state->errors[row++];
        }
    }
}

/* A word without rows stays where it is. */
static void move_to_means(trainer *state, size_t rows) {
    const size_t width = state->width;
    uint32_t sizes[MOST_WORDS] = {0};
    memset(state->sums, 0, state->word_count * width * sizeof(float));
    for (size_t first = 0; first < rows; first += BLOCK_ROWS) {
        const float *block = state->blocks + first * width;
        float scores[BLOCK_ROWS];
        uint8_t nearest[BLOCK_ROWS];
        ldx_kernels()->nearest_words(block, width, state->weights, state->word_count, scores,
                                     nearest);
        for (size_t row = 0; row < BLOCK_ROWS; row++) {
            float *sums = state->sums + nearest[row] * width;
            sizes[nearest[row]]++;
            for (size_t i = 0; i < width; i++)
                sums[i] += block[i * BLOCK_ROWS + row];
        }
    }
    for (size_t word = 0; word < state->word_count; word++) {
        for (size_t i = word * width; sizes[word] > 0 && i < (word + 1) * width; i++)
            state->words[i] = state->sums[i] / (float)sizes[word];
        weigh_word(state->words + word * width, NULL, width, state->weights + word * (width + 1));
    }
}

typedef struct training {
    ldx_float_rows rows;
    uint64_t seed;
    ldx_codebooks codebooks;
} training;

static void fit_codebook(ldx_float_rows rows, size_t first, trainer *state) {
    const size_t width = state->width, rough_rows = LDX_MIN(state->row_count, ROUGH_ROWS);
    for (size_t row = 0; row < BLOCK_ROWS; row++) {
        rows.read(rows.payload, row % rows.count, first, width, state->sums);
        for (size_t i = 0; i < width; i++)
            state->centre[i] += state->sums[i] / BLOCK_ROWS;
    }
    read_blocks(rows, 0, LDX_MIN(rows.count, state->row_count), first, width, state->centre,
                state->sums, state->blocks);
    seed_words(state, rough_rows);
    for (size_t pass = 0; pass < ROUGH_ITERATIONS + FINE_ITERATIONS; pass++)
        move_to_means(state, pass < ROUGH_ITERATIONS ? rough_rows : state->row_count);
    for (size_t i = 0; i < state->word_count * width; i++)
        state->words[i] += state->centre[i % width];
}

static ldx_status train_subspace(ldx_context *ctx, void *payload, size_t subspace, size_t worker) {
    (void)worker;
    const training *work = payload;
    const size_t first = start_of(&work->codebooks, subspace), words = work->codebooks.words;
    const size_t width = start_of(&work->codebooks, subspace + 1) - first;
    size_t rows = LDX_MIN(work->rows.count, LDX_CODEBOOK_TRAINING_ROWS);
    rows =
        ldx_round_up(LDX_MIN(rows, LDX_MAX(MOST_TRAINING_FLOATS / width, 8 * words)), BLOCK_ROWS);
    float *floats =
        ldx_alloc_zeroed(ctx, (rows + 2 * words + 1) * width + words + 2 * rows, sizeof *floats);
    if (!floats)
        return LDX_NO_MEMORY;
    trainer state = {width,
                     words,
                     rows,
                     .blocks = floats,
                     .words = work->codebooks.values + first * words,
                     .random = work->seed + subspace};
    state.squares = state.blocks + rows * width;
    state.errors = state.squares + rows;
    state.sums = state.errors + rows;
    state.weights = state.sums + words * width;
    state.centre = state.weights + words * (width + 1);
    fit_codebook(work->rows, first, &state);
    ldx_free(floats);
    return LDX_OK;
}

ldx_status ldx_codebooks_train(ldx_context *ctx, ldx_float_rows rows, uint64_t seed,
                               ldx_codebooks codebooks) {
    training work = {rows, seed, codebooks};
    return ldx_parallel_for(ctx, codebooks.subspaces, train_subspace, &work);
}

struct ldx_word_finder {
    ldx_codebooks codebooks;
    float *centre;
    float *weights; /* [subspaces][words][width + 1] */
};

const ldx_word_finder *ldx_word_finder_new(ldx_context *ctx, ldx_arena *arena,
                                           ldx_codebooks codebooks) {
    const size_t words = codebooks.words;
    ldx_word_finder *finder = ldx_arena_alloc(ctx, arena, 1, sizeof *finder);
    float *centre = ldx_arena_alloc(ctx, arena, codebooks.dimension, sizeof *centre);
    float *weights = ldx_arena_alloc(ctx, arena, codebooks.dimension + codebooks.subspaces,
                                     words * sizeof *weights);
    if (!finder || !centre || !weights)
        return NULL;
    *finder = (ldx_word_finder){codebooks, centre, weights};
    for (size_t subspace = 0; subspace < codebooks.subspaces; subspace++) {
        size_t first = start_of(&codebooks, subspace);
        size_t width = start_of(&codebooks, subspace + 1) - first;
        const float *values = codebooks.values + first * words;
        for (size_t i = 0; i < words * width; i++)
            centre[first + i % width] += values[i] / (float)words;
        for (size_t word = 0; word < words; word++, weights += width + 1)
            weigh_word(values + word * width, centre + first, width, weights);
    }
    return finder;
}

ldx_status ldx_find_words(ldx_context *ctx, const ldx_word_finder *finder, ldx_float_rows rows,
                          uint8_t *codes) {
    const ldx_codebooks *codebooks = &finder->codebooks;
    const size_t dimension = codebooks->dimension, subspaces = codebooks->subspaces;
    float *block = ldx_alloc(ctx, BLOCK_ROWS + 1, dimension * sizeof *block);
    if (!block)
        return LDX_NO_MEMORY;
    for (size_t row = 0; row < rows.count; row += BLOCK_ROWS) {
        size_t count = LDX_MIN(rows.count - row, BLOCK_ROWS);
        read_blocks(rows, row, count, 0, dimension, finder->centre, block + BLOCK_ROWS * dimension,
                    block);
        for (size_t subspace = 0, first = 0; subspace < subspaces; subspace++) {
            size_t end = start_of(codebooks, subspace + 1);
            float scores[BLOCK_ROWS];
            uint8_t nearest[BLOCK_ROWS];
            ldx_kernels()->nearest_words(block + first * BLOCK_ROWS, end - first,
                                         finder->weights + (first + subspace) * codebooks->words,
                                         codebooks->words, scores, nearest);
            for (size_t i = 0; i < count; i++)
                codes[(row + i) * subspaces + subspace] = nearest[i];
            first = end;
        }
    }
    ldx_free(block);
    return LDX_OK;
}
