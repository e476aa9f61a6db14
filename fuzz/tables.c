/* The targets that use a whole table through the public calls, while one file of it is damaged. */
#include "fuzz.h"

#include <string.h>
#include <zlib.h>

enum { DIMENSION = 8 };

typedef struct trial {
    ldx_session *session;
    ldx_table *table;
    ldx_options *options;
    ldx_result *result;
    ldx_error error, *first_error;
} trial;

/* A refusal by one call does not keep the next from meeting the damage. */
static bool note(trial *self, ldx_status status) {
    if (status != LDX_OK && self->first_error->status == LDX_OK)
        *self->first_error = self->error;
    ldx_result_free(self->result);
    self->result = NULL;
    return status == LDX_OK;
}

/* The same, taking a report that holds `unwanted` for a refusal. */
static void note_report(trial *self, ldx_status status, const char *unwanted) {
    const char *found = status == LDX_OK ? strstr(ldx_result_report(self->result), unwanted) : NULL;
    if (found) {
        ldx_context ctx = {0};
        status = ldx_fail(&ctx, LDX_BAD_DATA, "the report says %s", found);
        self->error = ctx.error;
    }
    note(self, status);
}

/* Valid until the next call. */
static const ldx_options *option(trial *self, const char *key, const char *value) {
    ldx_options_free(self->options);
    self->options = ldx_options_new();
    ldx_options_add(self->options, key, value);
    return self->options;
}

static int discard(void *payload, const void *bytes, size_t size) {
    (void)payload, (void)bytes, (void)size;
    return 0;
}

static ldx_status read_rows(trial *self, const char *where) {
    option(self, "where", where);
    ldx_options_add(self->options, "limit", "1000");
    LDX_TRY(ldx_query(self->table, self->options, &self->result, &self->error));
    return ldx_result_write_ipc(self->result, discard, NULL, &self->error);
}

static void search(trial *self) {
    static const float queries[2 * DIMENSION] = {1, -2, 3, 0, 5, 1, 1, -1, 2};
    note(self, ldx_search(self->table, "embedding", queries, 2, DIMENSION, option(self, "k", "3"),
                          &self->result, &self->error));
}

static void verify(trial *self) {
    note_report(self, ldx_verify(self->table, NULL, &self->result, &self->error), "\"ok\":false");
}

static void use_vector_index(trial *self, ldx_bytes subject) {
    (void)subject;
    search(self);
    verify(self);
}

/* A block of a Paimon scalar index is followed by its CRC, and so is a deletion vector, big-endian.
 * Taking that on trust lets damage reach the parser. */
static bool trusts_crc;

static bool is_deletion_vector(const uint8_t *bytes, size_t size) {
    return size >= 4 &&
           (memcmp(bytes, "\x5e\x43\xf2\xd0", 4) == 0 || memcmp(bytes, "\xd1\xd3\x39\x64", 4) == 0);
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*): the linker sets the names. */
__typeof__(crc32_z) __real_crc32_z, __wrap_crc32_z;

uLong __wrap_crc32_z(uLong crc, const Bytef *bytes, z_size_t size) {
    bool is_vector = is_deletion_vector(bytes, size);
    if (!trusts_crc && !is_vector)
        return __real_crc32_z(crc, bytes, size);
    uint32_t stated;
    memcpy(&stated, bytes + size, sizeof stated);
    return is_vector ? __builtin_bswap32(stated) : stated;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl*) */

static void use_scalar_index(trial *self, ldx_bytes subject) {
    (void)subject;
    static const char *const filters[] = {"text IN ('text 1', 'zz') OR text IS NULL",
                                          "text LIKE '%xt 1%'", "price BETWEEN 3 AND 30"};
    for (size_t at = 0; at < LDX_COUNT_OF(filters); at++) {
        option(self, "where", filters[at]);
        ldx_options_add(self->options, "count", "true");
        note(self, ldx_query(self->table, self->options, &self->result, &self->error));
    }
    verify(self);
}

static void use_metadata(trial *self, ldx_bytes subject) {
    (void)subject;
    ldx_table *table = self->table;
    note_report(self, ldx_info(table, NULL, &self->result, &self->error), "\"readable\":false");
    search(self);
    /* The index answers one half, and the files' statistics and partitions narrow the other. */
    note(self, read_rows(self, "price BETWEEN 3 AND 30 AND (id > 5 OR text = 'text 1')"));
    verify(self);
    note(self, ldx_gc(table, option(self, "older_than", "0"), &self->result, &self->error));
    /* This may fail even on a sound table, as the store forgets what it writes. */
    ldx_result *dropped;
    ldx_drop_index(table, "embedding", NULL, &dropped, NULL);
    ldx_result_free(dropped);
}

static void run_plan(trial *self, ldx_bytes json) {
    ldx_plan *plan;
    ldx_segment *segment = NULL;
    if (note(self, ldx_plan_parse((const char *)json.data, json.size, &plan, &self->error)))
        note(self, ldx_segment_build(self->session, plan, 0, NULL, &segment, &self->error));
    ldx_segment_free(segment);
    ldx_plan_free(plan);
}

static void commit_descriptor(trial *self, ldx_bytes json) {
    ldx_segment *segment;
    if (!note(self, ldx_segment_parse((const char *)json.data, json.size, &segment, &self->error)))
        return;
    const ldx_segment *segments[] = {segment};
    ldx_plan *plan;
    note(self, ldx_plan_segments(self->table, segments, 1, NULL, &plan, &self->error));
    ldx_plan_free(plan);
    ldx_result *committed;
    ldx_commit(self->table, segments, 1, NULL, &committed, NULL);
    ldx_result_free(committed);
    ldx_segment_free(segment);
}

static ldx_status with_table(ldx_context *ctx, ldx_bytes input, void (*use)(trial *, ldx_bytes)) {
    ldx_bytes subject = fuzz_store_mount(input);
    if (!subject.data)
        return ldx_fail(ctx, LDX_BAD_DATA, "this is no packed folder");
    trial self = {.first_error = &ctx->error};
    option(&self, "threads", "1");
    ldx_options_add(self.options, "memory", "256M");
    if (note(&self, ldx_session_open(self.options, &self.session, &self.error)) &&
        note(&self, ldx_table_open(self.session, FUZZ_ROOT, NULL, &self.table, &self.error)))
        use(&self, subject);
    ldx_table_close(self.table);
    ldx_session_close(self.session);
    ldx_options_free(self.options);
    return (ldx_status)ctx->error.status;
}

ldx_status fuzz_vector_index(ldx_context *ctx, ldx_bytes input) {
    return with_table(ctx, input, use_vector_index);
}

ldx_status fuzz_scalar_index(ldx_context *ctx, ldx_bytes input) {
    trusts_crc = true;
    return with_table(ctx, input, use_scalar_index);
}

ldx_status fuzz_metadata(ldx_context *ctx, ldx_bytes input) {
    return with_table(ctx, input, use_metadata);
}

ldx_status fuzz_plan(ldx_context *ctx, ldx_bytes input) { return with_table(ctx, input, run_plan); }

ldx_status fuzz_descriptor(ldx_context *ctx, ldx_bytes input) {
    return with_table(ctx, input, commit_descriptor);
}
