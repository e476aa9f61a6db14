/* Finds each file's deletion vector: in the log itself, in a file that a UUID names, or at a path.
 */
#include "base/call.h"
#include "base/random.h"
#include "table/deletion_vector.h"
#include "table/delta/table.h"

enum { UUID_DIGITS = 20 };

typedef struct marker {
    const ldx_delta_table *table;
    ldx_buffer parts; /* that have a vector */
    pthread_mutex_t lock;
    ldx_rowset *deleted;
} marker;

/* Z85 writes four bytes as five digits. */
static ldx_status decode_z85(ldx_context *ctx, ldx_bytes text, ldx_buffer *bytes) {
    static const char digits[] =
        "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#";
    uint64_t word = 0;
    for (size_t at = 0; at < text.size; at++) {
        const char *digit = memchr(digits, text.data[at], sizeof digits - 1);
        if (!digit || text.size % 5 != 0)
            return ldx_fail(ctx, LDX_BAD_DATA, "its text is not Z85");
        word = (at % 5 > 0 ? word * 85 : 0) + (uint64_t)(digit - digits);
        if (at % 5 == 4)
            ldx_buffer_put_be(ctx, bytes, word, 4);
    }
    return ldx_buffer_status(ctx, bytes);
}

static ldx_status name_file(ldx_context *ctx, const ldx_delta_table *table,
                            const ldx_delta_vector *vector, ldx_buffer *name) {
    if (vector->storage == 'p')
        return ldx_delta_name_of_uri(ctx, table, vector->text, name);
    if (vector->storage != 'u' || vector->text.size < UUID_DIGITS)
        return ldx_fail(ctx, LDX_UNSUPPORTED, "it is stored in an unknown way");
    size_t prefix = vector->text.size - UUID_DIGITS;
    LDX_TRY(decode_z85(ctx, (ldx_bytes){vector->text.data + prefix, UUID_DIGITS}, name));
    ldx_uuid uuid;
    char text[LDX_UUID_TEXT_SIZE];
    ldx_uuid_format(memcpy(&uuid, name->data, sizeof uuid), text);
    name->size = 0;
    ldx_buffer_put(ctx, name, vector->text.data, prefix);
    ldx_buffer_put_text(ctx, name, "%sdeletion_vector_%s.bin", prefix > 0 ? "/" : "", text);
    return ldx_buffer_status(ctx, name);
}

static ldx_status mark_part(ldx_context *ctx, void *payload, size_t item, size_t worker) {
    (void)worker;
    marker *self = payload;
    const ldx_file_table *table = &self->table->base;
    size_t part = LDX_BUFFER_ITEMS(&self->parts, size_t)[item];
    const ldx_delta_file *file = (const ldx_delta_file *)ldx_file_table_file(table, part);
    const ldx_delta_vector *vector = &file->vector;
    ldx_range rows = table->base.parts[part].rows;
    ldx_buffer bytes = {0};
    ldx_whole_file *whole = NULL;
    LDX_TRY(ldx_poll(ctx));
    ldx_status status = vector->storage == 'i' ? decode_z85(ctx, vector->text, &bytes)
                                               : name_file(ctx, self->table, vector, &bytes);
    if (status == LDX_OK && vector->storage != 'i')
        status = ldx_file_table_load(ctx, table, (const char *)bytes.data, &whole);
    pthread_mutex_lock(&self->lock);
    if (status == LDX_OK && whole)
        status = ldx_failed_in(ctx,
                               ldx_deletion_vector_mark_at(ctx, ldx_buffer_bytes(&whole->bytes),
                                                           (uint64_t)vector->offset, rows,
                                                           self->deleted),
                               "%s", whole->path);
    else if (status == LDX_OK)
        status = ldx_deletion_vector_mark(ctx, ldx_buffer_bytes(&bytes), rows, self->deleted);
    pthread_mutex_unlock(&self->lock);
    ldx_cached_drop(whole);
    ldx_buffer_release(&bytes);
    return ldx_failed_in(ctx, status, "the deletion vector of %s", file->base.name);
}

ldx_status ldx_delta_mark_deleted(ldx_context *ctx, ldx_snapshot *snapshot, ldx_rowset *deleted) {
    marker self = {.table = (const ldx_delta_table *)snapshot,
                   .lock = PTHREAD_MUTEX_INITIALIZER,
                   .deleted = deleted};
    for (size_t part = 0; part < snapshot->part_count; part++)
        if (((const ldx_delta_file *)ldx_file_table_file(&self.table->base, part))->vector.storage)
            ldx_buffer_put(ctx, &self.parts, &part, sizeof part);
    ldx_status status = ldx_buffer_status(ctx, &self.parts);
    if (status == LDX_OK)
        status = ldx_file_table_for_each(ctx, &self.table->base,
                                         LDX_BUFFER_COUNT(&self.parts, size_t), mark_part, &self);
    ldx_buffer_release(&self.parts);
    return status;
}
