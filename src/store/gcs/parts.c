/* A large file on Google Cloud Storage is composed from scratch objects beside it. A resumable
 * upload could neither send its parts together nor its first part last. */
#include "store/gcs/gcs.h"

#include "base/json.h"
#include "base/memory.h"

#include <string.h>

enum { MOST_SOURCES = 32 };

/* The parts come first, and then each group of them. */
static char *scratch_path(ldx_context *ctx, const ldx_object_upload *upload, size_t number) {
    return ldx_format(ctx, "%.*s/" LDX_TEMPORARY_PREFIX "%s-%zu" LDX_TEMPORARY_SUFFIX,
                      (int)(strrchr(upload->path, '/') - upload->path), upload->path, upload->mark,
                      number);
}

ldx_status ldx_gcs_send_part(ldx_context *ctx, ldx_object_upload *upload, size_t part,
                             ldx_bytes bytes) {
    char *path = scratch_path(ctx, upload, part);
    ldx_object_request request = {.action = LDX_OBJECT_PUT,
                                  .path = path,
                                  .message = {.body = bytes},
                                  .encrypted_like = upload->path};
    ldx_status status = path ? ldx_object_perform(ctx, upload->store, &request) : LDX_NO_MEMORY;
    ldx_free(path);
    return status;
}

static ldx_status write_sources(ldx_context *ctx, const ldx_object_upload *upload,
                                ldx_range numbers, ldx_buffer *text) {
    json_t *body =
        json_pack("{s:[], s:{s:s, s:{s:s}}}", "sourceObjects", "destination", "contentType",
                  LDX_OBJECT_TYPE, "metadata", LDX_GCS_MARK, upload->mark);
    ldx_status status = body ? LDX_OK : ldx_fail_no_memory(ctx);
    for (size_t at = 0; status == LDX_OK && at < numbers.count; at++) {
        char *path = scratch_path(ctx, upload, numbers.first + at);
        status = path ? ldx_json_append(ctx, json_object_get(body, "sourceObjects"),
                                        json_pack("{s:s}", "name", ldx_object_key(path)))
                      : LDX_NO_MEMORY;
        ldx_free(path);
    }
    if (status == LDX_OK)
        status = ldx_json_write(ctx, body, text);
    json_decref(body);
    return status;
}

static ldx_object_request compose(const ldx_object_upload *upload, const char *path,
                                  const ldx_buffer *sources) {
    return (ldx_object_request){.action = LDX_OBJECT_OTHER,
                                .path = path,
                                .message = {.method = "POST",
                                            .path = "/compose",
                                            .headers = {{"content-type", "application/json"}},
                                            .body = ldx_buffer_bytes(sources)},
                                .encrypted_like = upload->path};
}

typedef struct level {
    ldx_object_upload *upload;
    ldx_range numbers;
} level;

static ldx_status join_group(ldx_context *ctx, void *payload, size_t group, size_t worker) {
    (void)worker;
    const level *self = payload;
    ldx_range all = self->numbers;
    size_t start = group * MOST_SOURCES;
    ldx_range numbers = {.first = all.first + start,
                         .count = LDX_MIN(all.count - start, MOST_SOURCES)};
    ldx_buffer sources = {0};
    char *path = scratch_path(ctx, self->upload, all.first + all.count + group);
    ldx_status status = path ? write_sources(ctx, self->upload, numbers, &sources) : LDX_NO_MEMORY;
    ldx_object_request request = compose(self->upload, path, &sources);
    if (status == LDX_OK)
        status = ldx_object_perform(ctx, self->upload->store, &request);
    ldx_buffer_release(&sources);
    ldx_free(path);
    return status;
}

ldx_status ldx_gcs_join_parts(ldx_context *ctx, ldx_object_upload *upload, ldx_buffer *scratch) {
    level self = {.upload = upload, .numbers = {.count = ldx_object_part_count(upload)}};
    while (self.numbers.count > MOST_SOURCES) {
        size_t groups = ldx_divide_up(self.numbers.count, MOST_SOURCES);
        upload->groups += groups;
        LDX_TRY(ldx_parallel_waits(ctx, groups, join_group, &self));
        self.numbers =
            (ldx_range){.first = self.numbers.first + self.numbers.count, .count = groups};
    }
    LDX_TRY(write_sources(ctx, upload, self.numbers, scratch));
    return ldx_object_complete(ctx, upload, compose(upload, upload->path, scratch));
}

static ldx_status remove_scratch(ldx_context *ctx, void *payload, size_t number, size_t worker) {
    (void)worker;
    ldx_object_upload *upload = payload;
    char *path = scratch_path(ctx, upload, number);
    ldx_status status = path ? ldx_object_remove(ctx, &upload->store->base, path) : LDX_NO_MEMORY;
    ldx_free(path);
    return status;
}

void ldx_gcs_discard_parts(ldx_context *ctx, ldx_object_upload *upload) {
    size_t count = ldx_object_part_count(upload) + upload->groups;
    ldx_status status = ldx_parallel_waits(ctx, count, remove_scratch, upload);
    (void)status; /* gc deletes what is left */
}
