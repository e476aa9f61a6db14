/* The graph codecs without a table: files give back what they were given, and damage is reported.
 */
#include "support/testing.h"

#include "base/memory.h"
#include "base/random.h"
#include "index/graph/codec.h"

#include <math.h>
#include <stdio.h>

enum { NODES = 700, DIMENSION = 5, DEGREE = 8, WORDS = DEGREE + 1 };

static const ldx_field ITEM = {"item", -1, true, {LDX_TYPE_FLOAT}};
static const ldx_field COLUMN = {
    "v", 0, true, {LDX_TYPE_LIST, DIMENSION, .child_count = 1, .children = &ITEM}};

static const struct form {
    const ldx_graph_codec *codec;
    const char *encoding, *layout;
    uint64_t id_step; /* decides how many bits an id takes */
    float error;
} FORMS[] = {
    {&ldx_diskann_codec, "f16", "compact", 1, 1e-3f},
    {&ldx_diskann_codec, "f32", "interleaved", UINT64_C(1) << 51, 0},
    {&ldx_hnsw_codec, "sq", NULL, 3, 2.01e-3f},
    {&ldx_hnsw_codec, "flat", NULL, UINT64_C(1) << 32, 0},
};

static uint64_t ids[NODES];
static uint32_t links[NODES * WORDS];
static float vectors[NODES * DIMENSION];

/* Ids fall as nodes rise. All nodes but the last, which has no links, link to the next. */
static ldx_graph make_graph(const struct form *form) {
    uint64_t seed = 1;
    for (size_t node = 0; node < NODES; node++) {
        uint32_t *own = links + node * WORDS;
        ids[node] = 5 + (NODES - node) * form->id_step;
        own[0] = node + 1 < NODES ? 1 + node % DEGREE : 0;
        for (size_t i = 0; i < own[0]; i++)
            own[1 + i] = (uint32_t)((node + 1 + i * 83) % NODES);
        for (size_t i = 0; i < DIMENSION; i++)
            vectors[node * DIMENSION + i] = (float)ldx_random_unit(&seed);
    }
    return (ldx_graph){{LDX_METRIC_L2, DIMENSION, DEGREE, 1.2f}, NODES, ids, vectors, links};
}

static void write_form(void **state, const struct form *form, ldx_file_set *files) {
    ldx_context *ctx = testing_context(state);
    ldx_options options = {0};
    assert_ok(ldx_options_set(ctx, &options, "degree", "%d", DEGREE));
    assert_ok(ldx_options_set(ctx, &options, "encoding", "%s", form->encoding));
    if (form->layout) {
        assert_ok(ldx_options_set(ctx, &options, "layout", "%s", form->layout));
        assert_ok(ldx_options_set(ctx, &options, "bits", "4"));
    }
    char *root;
    assert_ok(ldx_store_open(ctx, testing_folder(state), &files->store, &root));
    files->prefix = ldx_arena_format(ctx, &files->arena, "%s/%s/", root, form->encoding);
    ldx_free(root);
    ldx_graph graph = make_graph(form);
    ldx_index_spec spec = {NULL, form->codec->dialect, &COLUMN, DIMENSION, LDX_METRIC_L2, &options};
    ldx_graph_rounding rounding = {0};
    assert_ok(form->codec->choose_rounding(ctx, &spec, &graph, &rounding));
    assert_ok(form->codec->write(ctx, &spec, &graph, rounding, &(ldx_new_index){.files = files}));
    ldx_options_release(&options);
}

static void release_files(ldx_file_set *files) {
    ldx_store_close(files->store);
    ldx_file_set_release(files);
}

typedef struct contents {
    size_t count, words;
    ldx_graph_nodes nodes;
    ldx_arena arena;
} contents;

/* Reads `step` nodes at a time, then verifies. */
static ldx_status read_all(ldx_context *ctx, const ldx_graph_codec *codec,
                           const ldx_file_set *files, size_t step, contents *all) {
    ldx_options options = {0};
    ldx_buffer scratch = {0};
    ldx_graph_file *file = NULL;
    ldx_status status = codec->open(ctx, &(ldx_stored_index){.files = files}, &options, &file);
    if (status == LDX_OK) {
        const size_t count = all->count = file->count, dimension = file->shape.dimension;
        const size_t words = all->words = ldx_link_words(&file->shape);
        ldx_graph_nodes nodes = all->nodes =
            (ldx_graph_nodes){ldx_arena_alloc(ctx, &all->arena, count, sizeof(uint64_t)),
                              ldx_arena_alloc(ctx, &all->arena, count * words, sizeof(uint32_t)),
                              ldx_arena_alloc(ctx, &all->arena, count * dimension, sizeof(float))};
        for (size_t at = 0; status == LDX_OK && at < count; at += step)
            status = codec->read(ctx, file, at, LDX_MIN(step, count - at),
                                 &(ldx_graph_nodes){nodes.ids + at, nodes.links + at * words,
                                                    nodes.vectors + at * dimension},
                                 &scratch);
    }
    if (status == LDX_OK)
        status = codec->verify(ctx, file);
    codec->close(file);
    ldx_buffer_release(&scratch);
    ldx_options_release(&options);
    return status;
}

/* A file may number nodes and order links as it likes, so they are known by their ids. */
static void check_contents(const struct form *form, const contents *all) {
    assert_int_equal(all->count, NODES);
    for (size_t at = 0; at < NODES; at++) {
        size_t node = NODES - (all->nodes.ids[at] - 5) / form->id_step;
        const uint32_t *found = all->nodes.links + at * all->words, *given = links + node * WORDS;
        assert_int_equal(all->nodes.ids[at], ids[node]);
        assert_int_equal(found[0], given[0]);
        uint64_t difference = 0;
        for (size_t i = 1; i <= found[0]; i++)
            difference += ldx_mix(all->nodes.ids[found[i]]) - ldx_mix(ids[given[i]]);
        assert_int_equal(difference, 0);
        for (size_t i = 0; i < DIMENSION; i++)
            assert_true(fabsf(all->nodes.vectors[at * DIMENSION + i] -
                              vectors[node * DIMENSION + i]) <= form->error);
    }
}

static void files_give_back_their_graph_in_pieces_of_any_size(void **state) {
    static const size_t steps[] = {1, 37, NODES};
    ldx_context *ctx = testing_context(state);
    for (const struct form *form = FORMS; form < FORMS + LDX_COUNT_OF(FORMS); form++) {
        ldx_file_set files = {0};
        write_form(state, form, &files);
        for (size_t i = 0; i < LDX_COUNT_OF(steps); i++) {
            contents all = {0};
            assert_ok(read_all(ctx, form->codec, &files, steps[i], &all));
            check_contents(form, &all);
            ldx_arena_release(&all.arena);
        }
        release_files(&files);
    }
}

static void flip(const char *path, uint64_t at, int bits) {
    FILE *file = fopen(path, "r+b");
    assert_int_equal(fseek(file, (long)at, SEEK_SET), 0);
    int byte = fgetc(file);
    assert_int_equal(fseek(file, (long)at, SEEK_SET), 0);
    assert_int_equal(fputc(byte ^ bits, file), byte ^ bits);
    assert_int_equal(fclose(file), 0);
}

static void damage_is_an_error_or_leaves_links_in_range(void **state) {
    enum { TRIALS = 600, EDGE_BYTES = 900 };
    ldx_context *ctx = testing_context(state);
    uint64_t seed = 7;
    for (const struct form *form = FORMS; form < FORMS + LDX_COUNT_OF(FORMS); form++) {
        ldx_file_set files = {0};
        write_form(state, form, &files);
        size_t refused = 0;
        for (size_t trial = 0; trial < TRIALS; trial++) {
            const ldx_file *file = ldx_file_set_at(&files, trial / 3 % ldx_file_set_count(&files));
            /* Two trials in three aim at the ends, where the headers and footers are. */
            uint64_t draw = ldx_random_next(&seed);
            const uint64_t places[] = {draw % 256, file->size - 1 - draw % EDGE_BYTES,
                                       draw % file->size};
            int bits = 1 << (draw >> 61);
            flip(file->path, places[trial % 3], bits);
            contents all = {0};
            ldx_status status = read_all(ctx, form->codec, &files, NODES, &all);
            assert_true(status == LDX_OK || status == LDX_BAD_DATA || status == LDX_UNSUPPORTED);
            refused += status != LDX_OK;
            for (size_t node = 0; status == LDX_OK && node < all.count; node++)
                for (size_t i = 1; i <= all.nodes.links[node * all.words]; i++)
                    assert_true(all.nodes.links[node * all.words + i] < all.count);
            ldx_arena_release(&all.arena);
            flip(file->path, places[trial % 3], bits);
        }
        assert_true(refused > TRIALS / 10);
        release_files(&files);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TESTING_CASE(files_give_back_their_graph_in_pieces_of_any_size),
        TESTING_CASE(damage_is_an_error_or_leaves_links_in_range),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
