/* avro_copy FROM TO: decodes an Avro file and encodes it again, for comparison with fastavro. */
#include "base/memory.h"
#include "format/avro/avro.h"
#include "store/store.h"

#include <stdio.h>

typedef struct copy {
    ldx_store *store;
    char *from;
    ldx_buffer bytes;
    json_t *schema, *records;
} copy;

static ldx_status keep(ldx_context *ctx, void *records, json_t *record) {
    return ldx_json_append(ctx, records, json_incref(record));
}

static ldx_status run(ldx_context *ctx, copy *job, const char *from, const char *to) {
    LDX_TRY(ldx_store_open(ctx, from, &job->store, &job->from));
    LDX_TRY(ldx_store_get(ctx, job->store, job->from, &job->bytes));
    LDX_TRY(ldx_avro_read(ctx, ldx_buffer_bytes(&job->bytes), keep, job->records, &job->schema));
    job->bytes.size = 0;
    LDX_TRY(ldx_avro_write(ctx, job->schema, job->records, &job->bytes));
    return ldx_store_put(ctx, job->store, to, ldx_buffer_bytes(&job->bytes));
}

int main(int count, char **arguments) {
    if (count != 3)
        return 2;
    ldx_context ctx = {0};
    copy job = {.records = json_array()};
    ldx_status status = run(&ctx, &job, arguments[1], arguments[2]);
    if (status != LDX_OK)
        fprintf(stderr, "%s\n", ctx.error.message);
    json_decref(job.schema);
    json_decref(job.records);
    ldx_buffer_release(&job.bytes);
    ldx_free(job.from);
    ldx_store_close(job.store);
    return status != LDX_OK;
}
