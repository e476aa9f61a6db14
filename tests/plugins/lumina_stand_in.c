/* Stands in for liblumina_py: the same C API over a file that holds only a count. Like the real one
 * it prints as it goes. STAND_IN_FAILS names the step that fails, and each step is logged with its
 * arguments to the file MOCK_LOG. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

static int is_failing(const char *name) {
    return getenv("STAND_IN_FAILS") && strcmp(getenv("STAND_IN_FAILS"), name) == 0;
}

static int step(const char *name, const char *detail, char *error, int error_size) {
    printf("[INFO] %s\n", name);
    fflush(stdout);
    FILE *log = fopen(getenv("MOCK_LOG"), "a");
    fprintf(log, "%s %s\n", name, detail);
    fclose(log);
    if (is_failing(name))
        snprintf(error, (size_t)error_size, "the stand-in was told to fail");
    return is_failing(name);
}

void *lumina_builder_create(const char *options, char *error, int error_size) {
    return step("create", options, error, error_size) ? NULL : calloc(1, sizeof(uint64_t));
}

int lumina_builder_pretrain(void *builder, const float *vectors, uint64_t count, uint32_t dimension,
                            char *error, int error_size) {
    return step("pretrain", "", error, error_size);
}

int lumina_builder_insert(void *builder, const float *vectors, const uint64_t *ids, uint64_t count,
                          uint32_t dimension, char *error, int error_size) {
    char detail[64];
    snprintf(detail, sizeof detail, "%d rows, ids %d to %d", (int)count, (int)ids[0],
             (int)ids[count - 1]);
    *(uint64_t *)builder += count;
    return step("insert", detail, error, error_size);
}

/* The file is there before a failure. A folder in its place makes the copy fail halfway. */
int lumina_builder_dump(void *builder, const char *path, char *error, int error_size) {
    if (is_failing("copy")) {
        mkdir(path, 0700);
    } else {
        FILE *file = fopen(path, "wb");
        fwrite(builder, sizeof(uint64_t), 1, file);
        fclose(file);
    }
    while (is_failing("to return"))
        pause();
    return step("dump", path, error, error_size);
}

void lumina_builder_destroy(void *builder) { free(builder); }

void *lumina_searcher_create(const char *options, char *error, int error_size) {
    return calloc(1, sizeof(uint64_t));
}

int lumina_searcher_open_stream(void *searcher, void *stream, int (*read)(void *, char *, uint64_t),
                                int (*seek)(void *, uint64_t), uint64_t (*tell)(void *),
                                uint64_t (*length)(void *), char *error, int error_size) {
    return step("open", "", error, error_size) || seek(stream, 0) ||
           read(stream, searcher, sizeof(uint64_t)) || tell(stream) != length(stream);
}

/* Every query finds the first k ids. */
int lumina_searcher_search(void *searcher, const float *queries, int count, int k, float *distances,
                           uint64_t *ids, const char *options, char *error, int error_size) {
    for (int at = 0; at < count * k; at++) {
        ids[at] = (uint64_t)(at % k);
        distances[at] = (float)(at % k);
    }
    return step("search", options, error, error_size);
}

int lumina_searcher_search_with_filter(void *searcher, const float *queries, int count, int k,
                                       float *distances, uint64_t *ids, const uint64_t *allowed,
                                       uint64_t allowed_count, const char *options, char *error,
                                       int error_size) {
    int failed = lumina_searcher_search(searcher, queries, count, k, distances, ids, options, error,
                                        error_size);
    for (int at = 0; at < count * k; at++)
        ids[at] = ids[at] < allowed_count ? allowed[ids[at]] : UINT64_MAX;
    return failed;
}

uint64_t lumina_searcher_get_count(void *searcher) { return *(uint64_t *)searcher; }

void lumina_searcher_destroy(void *searcher) { free(searcher); }
