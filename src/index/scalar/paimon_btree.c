/* Paimon's btree file: data blocks that list each key's ids, under one index block of their last
 * keys. Version 1 is written, as pypaimon misreads version 2. */
#include "index/scalar/paimon_backlog.h"

enum { FOOTER_SIZE = 52, BLOOM_HANDLE_SIZE = 20, BLOCK_TAIL_SIZE = 5 };

enum { EQUAL_ENTRIES, LISTED_ENTRIES };
/* How version 2 holds a key's ids. */
enum { ONE_ID, ID_GAPS, ID_BITMAP };

static const ldx_paimon_footer FOOTER = {"btree", FOOTER_SIZE, false, 0x50425449, 2};

/* ---- Writing ---- */

/* Entries of a key and a value, each behind its size. */
typedef struct block_builder {
    ldx_buffer bytes;
    ldx_buffer starts; /* of uint32_t */
} block_builder;

typedef struct btree_writer {
    ldx_paimon_output output;
    block_builder data, index;
    ldx_buffer waiting; /* the ids so far of the key that is being read */
    uint64_t waiting_count;
    ldx_backlog earlier_ids, earlier_index; /* what precedes `waiting`, and `index` */
} btree_writer;

static inline ldx_status start_entry(ldx_context *ctx, block_builder *block, const ldx_array *keys,
                                     size_t key) {
    ldx_buffer *starts = &block->starts;
    if (starts->size + sizeof(uint32_t) > starts->capacity)
        LDX_TRY(ldx_buffer_reserve(ctx, starts, sizeof(uint32_t)));
    *(uint32_t *)(void *)(starts->data + starts->size) = (uint32_t)block->bytes.size;
    starts->size += sizeof(uint32_t);
    return ldx_paimon_key_put(ctx, &block->bytes, keys, key);
}

/* Appends to `bytes` what lets a reader find the entries, which take `size` bytes. */
static ldx_status put_block_tail(ldx_context *ctx, block_builder *block, size_t size,
                                 ldx_buffer *bytes) {
    const uint32_t *starts = LDX_BUFFER_ITEMS(&block->starts, uint32_t);
    size_t count = LDX_BUFFER_COUNT(&block->starts, uint32_t);
    size_t entry_size = count > 0 ? size / count : 0;
    bool are_equal = count > 0 && size % count == 0;
    for (size_t at = 0; are_equal && at < count; at++)
        are_equal = starts[at] == at * entry_size;
    if (!are_equal)
        ldx_buffer_put(ctx, bytes, starts, block->starts.size);
    ldx_buffer_put_le(ctx, bytes, are_equal ? entry_size : count, sizeof(int32_t));
    ldx_buffer_put_le(ctx, bytes, are_equal ? EQUAL_ENTRIES : LISTED_ENTRIES, 1);
    block->starts.size = 0;
    return ldx_buffer_status(ctx, bytes);
}

static ldx_status write_block(ldx_context *ctx, ldx_paimon_output *output, block_builder *block,
                              ldx_range *where) {
    LDX_TRY(put_block_tail(ctx, block, block->bytes.size, &block->bytes));
    LDX_TRY(ldx_paimon_write_block(ctx, output, ldx_buffer_bytes(&block->bytes), where));
    block->bytes.size = 0;
    return LDX_OK;
}

static ldx_status start_index_entry(ldx_context *ctx, btree_writer *writer) {
    block_builder *index = &writer->index;
    LDX_TRY(ldx_backlog_take(ctx, &writer->earlier_index, &index->bytes));
    ldx_buffer_put_le(ctx, &index->starts, writer->earlier_index.size + index->bytes.size,
                      sizeof(uint32_t));
    return ldx_buffer_status(ctx, &index->starts);
}

/* Ends the index entry of a data block, after its last key. */
static ldx_status put_handle(ldx_context *ctx, block_builder *index, ldx_range where) {
    uint8_t handle[2 * LDX_VARINT_BYTES];
    size_t size =
        (size_t)(ldx_write_varint(ldx_write_varint(handle, where.first), where.count) - handle);
    ldx_buffer_put_varint(ctx, &index->bytes, size);
    ldx_buffer_put(ctx, &index->bytes, handle, size);
    return ldx_buffer_status(ctx, &index->bytes);
}

static ldx_status add_waiting(ldx_context *ctx, btree_writer *writer, const uint64_t *ids,
                              size_t count) {
    ldx_buffer *waiting = &writer->waiting;
    LDX_TRY(ldx_buffer_reserve(ctx, waiting, count * LDX_VARINT_BYTES));
    uint8_t *end = waiting->data + waiting->size;
    for (size_t at = 0; at < count; at++)
        end = ldx_write_varint(end, ids[at]);
    waiting->size = (size_t)(end - waiting->data);
    writer->waiting_count += count;
    return ldx_backlog_take(ctx, &writer->earlier_ids, waiting);
}

/* Writes the data block, whose last entry lacks its ids, without holding them all. */
static ldx_status write_spilled_block(ldx_context *ctx, btree_writer *writer, ldx_range *where) {
    size_t size = writer->data.bytes.size + writer->earlier_ids.size + writer->waiting.size;
    LDX_TRY(put_block_tail(ctx, &writer->data, size, &writer->waiting));
    return ldx_backlog_write_block(ctx, &writer->earlier_ids, &writer->output, &writer->data.bytes,
                                   ldx_buffer_bytes(&writer->waiting), where);
}

/* Ends an entry with the waiting ids. If some were spilled, that ends the block too. */
static ldx_status put_waiting(ldx_context *ctx, btree_writer *writer, ldx_range *written) {
    ldx_buffer *bytes = &writer->data.bytes;
    uint8_t count[LDX_VARINT_BYTES];
    size_t count_size = (size_t)(ldx_write_varint(count, writer->waiting_count) - count);
    ldx_buffer_put_varint(ctx, bytes, count_size + writer->earlier_ids.size + writer->waiting.size);
    ldx_buffer_put(ctx, bytes, count, count_size);
    if (writer->earlier_ids.size > 0)
        LDX_TRY(write_spilled_block(ctx, writer, written));
    else
        ldx_buffer_put(ctx, bytes, writer->waiting.data, writer->waiting.size);
    writer->waiting.size = 0;
    writer->waiting_count = 0;
    return ldx_buffer_status(ctx, bytes);
}

/* The same for so few ids that their count and their size take a byte each. */
enum { FEW_IDS = 12 };

static inline ldx_status put_few_ids(ldx_context *ctx, ldx_buffer *bytes, const uint64_t *ids,
                                     size_t count) {
    enum { MOST_BYTES = 2 + FEW_IDS * LDX_VARINT_BYTES };
    if (bytes->size + MOST_BYTES > bytes->capacity)
        LDX_TRY(ldx_buffer_reserve(ctx, bytes, MOST_BYTES));
    uint8_t *start = bytes->data + bytes->size;
    uint8_t *end = start + 2;
    for (size_t at = 0; at < count; at++)
        end = ldx_write_varint(end, ids[at]);
    start[0] = (uint8_t)(end - start - 1);
    start[1] = (uint8_t)count;
    bytes->size += (size_t)(end - start);
    return LDX_OK;
}

static ldx_status add_groups(ldx_context *ctx, void *payload, const ldx_key_groups *groups) {
    btree_writer *writer = payload;
    const ldx_array *keys = groups->keys;
    for (size_t key = 0, first = 0; key < keys->length; first = groups->ends[key++]) {
        size_t count = groups->ends[key] - first;
        bool is_whole = key + 1 < keys->length || !groups->unfinished;
        bool are_few = is_whole && count <= FEW_IDS && writer->waiting_count == 0;
        if (!are_few)
            LDX_TRY(add_waiting(ctx, writer, groups->ids + first, count));
        if (!is_whole)
            break;
        ldx_range written = {0};
        size_t start = writer->data.bytes.size;
        LDX_TRY(start_entry(ctx, &writer->data, keys, key));
        size_t key_size = writer->data.bytes.size - start;
        LDX_TRY(are_few ? put_few_ids(ctx, &writer->data.bytes, groups->ids + first, count)
                        : put_waiting(ctx, writer, &written));
        if (writer->data.bytes.size > ldx_paimon_full_block(&writer->output, key_size))
            LDX_TRY(write_block(ctx, &writer->output, &writer->data, &written));
        if (written.count > 0) {
            LDX_TRY(start_index_entry(ctx, writer));
            LDX_TRY(ldx_paimon_key_put(ctx, &writer->index.bytes, keys, key));
            LDX_TRY(put_handle(ctx, &writer->index, written));
        }
    }
    return ldx_paimon_output_note(ctx, &writer->output, groups);
}

static ldx_status write_last_block(ldx_context *ctx, btree_writer *writer) {
    block_builder *index = &writer->index;
    const ldx_buffer *last_key = &writer->output.last_key;
    ldx_range written;
    LDX_TRY(write_block(ctx, &writer->output, &writer->data, &written));
    LDX_TRY(start_index_entry(ctx, writer));
    ldx_buffer_put(ctx, &index->bytes, last_key->data, last_key->size);
    return put_handle(ctx, index, written);
}

static ldx_status write_file(ldx_context *ctx, btree_writer *writer, ldx_sorter *sorter,
                             ldx_file_set *files) {
    ldx_paimon_output *output = &writer->output;
    ldx_range handles[2] = {0}; /* the index block, and the null bitmap */
    LDX_TRY(ldx_sorter_visit(ctx, sorter, LDX_SORTED_VALUES, add_groups, writer));
    if (writer->data.bytes.size > 0)
        LDX_TRY(write_last_block(ctx, writer));
    LDX_TRY(ldx_paimon_gather_nulls(ctx, output, sorter));
    if (output->null_rows > 0)
        LDX_TRY(ldx_paimon_write_bitmap(ctx, output, true, &handles[1]));
    ldx_buffer *index = &writer->index.bytes, *footer = &writer->data.bytes;
    LDX_TRY(put_block_tail(ctx, &writer->index, writer->earlier_index.size + index->size, index));
    LDX_TRY(ldx_backlog_write_block(ctx, &writer->earlier_index, output, &writer->data.bytes,
                                    ldx_buffer_bytes(index), &handles[0]));

    ldx_buffer_put_zeros(ctx, footer, BLOOM_HANDLE_SIZE);
    for (size_t at = 0; at < LDX_COUNT_OF(handles); at++) {
        ldx_buffer_put_le(ctx, footer, handles[at].first, sizeof(int64_t));
        ldx_buffer_put_le(ctx, footer, handles[at].count, sizeof(int32_t));
    }
    ldx_buffer_put_le(ctx, footer, 1, sizeof(int32_t));
    ldx_buffer_put_le(ctx, footer, FOOTER.magic, sizeof(int32_t));
    return ldx_paimon_output_finish(ctx, output, footer, files);
}

static ldx_status write_btree(ldx_context *ctx, const ldx_index_spec *spec, ldx_sorter *sorter,
                              ldx_new_index *output) {
    btree_writer writer = {0};
    ldx_status status = ldx_paimon_output_init(ctx, &writer.output, spec->options, output->files);
    if (status == LDX_OK)
        status = write_file(ctx, &writer, sorter, output->files);
    ldx_paimon_output_release(&writer.output);
    ldx_buffer_release(&writer.data.bytes);
    ldx_buffer_release(&writer.data.starts);
    ldx_buffer_release(&writer.index.bytes);
    ldx_buffer_release(&writer.index.starts);
    ldx_buffer_release(&writer.waiting);
    ldx_spill_close(writer.earlier_ids.spill);
    ldx_spill_close(writer.earlier_index.spill);
    return status;
}

static ldx_status configure(ldx_context *ctx, const ldx_index_spec *spec, ldx_options *complete) {
    return ldx_paimon_configure(ctx, spec->options, 64 << 10, complete);
}

/* ---- Reading ---- */

/* The entries of a block, without its tail. */
static ldx_cursor entries_of(const ldx_buffer *block) {
    ldx_cursor whole = ldx_cursor_over(block->data, block->size);
    ldx_cursor tail = whole;
    ldx_cursor_take(&tail, block->size - BLOCK_TAIL_SIZE);
    uint64_t count = ldx_cursor_le(&tail, sizeof(int32_t));
    uint64_t layout = ldx_cursor_le(&tail, 1);
    uint64_t listed = layout == LISTED_ENTRIES ? count * sizeof(int32_t) : 0;
    whole.failed = tail.failed || layout > LISTED_ENTRIES;
    return ldx_cursor_slice(&whole, block->size - BLOCK_TAIL_SIZE - listed);
}

/* A key's place is the offset of its value's size. */
static ldx_status load_page(ldx_context *ctx, const ldx_key_file *file, ldx_range where,
                            ldx_key_page *page) {
    LDX_TRY(ldx_paimon_load_block(ctx, (const ldx_paimon_key_file *)file, where, &page->bytes));
    ldx_cursor entries = entries_of(&page->bytes);
    while (entries.left > 0 && !entries.failed) {
        LDX_TRY(ldx_paimon_key_take(ctx, &entries, &page->keys));
        uint64_t place = (uint64_t)(entries.at - page->bytes.data);
        LDX_TRY(ldx_buffer_append(ctx, &page->places, &place, sizeof place));
        ldx_cursor_take(&entries, ldx_cursor_varint(&entries));
    }
    return entries.failed ? ldx_paimon_key_file_damaged(ctx, file, "a block") : LDX_OK;
}

static ldx_cursor value_of(const ldx_key_page *page, size_t key) {
    ldx_cursor cursor = ldx_cursor_over(page->bytes.data, page->bytes.size);
    ldx_cursor_take(&cursor, ldx_key_page_place(page, key));
    return ldx_cursor_slice(&cursor, ldx_cursor_varint(&cursor));
}

static ldx_status read_ids(ldx_context *ctx, const ldx_key_file *file, const ldx_key_page *page,
                           size_t key, ldx_id_sink sink) {
    ldx_cursor value = value_of(page, key);
    bool is_tagged = ((const ldx_paimon_key_file *)file)->version > 1;
    uint64_t tag = is_tagged ? ldx_cursor_le(&value, 1) : ID_GAPS;
    if (tag == ID_BITMAP)
        return ldx_failed_in(
            ctx, ldx_roaring_read(ctx, &value, LDX_ROARING_64, sink.visit, sink.payload), "%s",
            file->path);
    uint64_t count = tag == ONE_ID ? 1 : ldx_cursor_varint(&value);
    value.failed |= tag > ID_BITMAP;
    for (uint64_t id = 0; count > 0 && !value.failed; count--) {
        id = (is_tagged ? id : 0) + ldx_cursor_varint(&value);
        LDX_TRY(ldx_id_sink_put(ctx, sink, id));
    }
    return value.failed || value.left > 0 ? ldx_paimon_key_file_damaged(ctx, file, "a list of rows")
                                          : LDX_OK;
}

static ldx_status read_nulls(ldx_context *ctx, const ldx_key_file *file, ldx_id_sink sink) {
    const ldx_paimon_key_file *btree = (const ldx_paimon_key_file *)file;
    return btree->nulls.count > 0 ? ldx_paimon_read_bitmap(ctx, btree, btree->nulls, true, sink)
                                  : LDX_OK;
}

static ldx_status list_pages(ldx_context *ctx, ldx_key_file *file, const ldx_key_page *index) {
    for (size_t at = 0; at < index->keys.length; at++) {
        ldx_cursor value = value_of(index, at);
        ldx_range where = ldx_paimon_take_handle(&value);
        if (value.failed)
            return ldx_paimon_key_file_damaged(ctx, file, "the index block");
        LDX_TRY(ldx_buffer_append(ctx, &file->pages, &where, sizeof where));
        if (at > 0)
            LDX_TRY(ldx_array_append_rows(ctx, &file->separators, &index->keys, at - 1, 1));
    }
    return LDX_OK;
}

static ldx_range take_footer_handle(ldx_cursor *footer) {
    uint64_t offset = ldx_cursor_le(footer, sizeof(int64_t));
    return (ldx_range){offset, ldx_cursor_le(footer, sizeof(int32_t))};
}

static ldx_status open_btree(ldx_context *ctx, const ldx_stored_index *stored, size_t number,
                             ldx_key_file *file) {
    ldx_paimon_key_file *btree = (ldx_paimon_key_file *)file;
    uint8_t bytes[FOOTER_SIZE];
    LDX_TRY(ldx_paimon_key_file_open(ctx, stored, number, &FOOTER, btree, bytes));
    ldx_cursor footer =
        ldx_cursor_over(bytes + BLOOM_HANDLE_SIZE, sizeof bytes - BLOOM_HANDLE_SIZE);
    ldx_range where = take_footer_handle(&footer);
    btree->nulls = take_footer_handle(&footer);

    ldx_key_page index = {0};
    ldx_status status = ldx_array_init(ctx, &index.keys, file->type);
    if (status == LDX_OK)
        status = load_page(ctx, file, where, &index);
    if (status == LDX_OK)
        status = list_pages(ctx, file, &index);
    ldx_key_page_release(&index);
    return status;
}

static ldx_status verify(ldx_context *ctx, const ldx_key_file *file, const ldx_key_census *census) {
    return ldx_paimon_summary_check(ctx, file, ((const ldx_paimon_key_file *)file)->summary,
                                    census);
}

const ldx_scalar_codec ldx_paimon_btree_codec = {
    .files_are_apart = true,
    .pages_hold_ids = true,
    .file_struct_size = sizeof(ldx_paimon_key_file),
    .configure = configure,
    .write = write_btree,
    .open = open_btree,
    .release = ldx_paimon_key_file_release,
    .load_page = load_page,
    .read_ids = read_ids,
    .read_nulls = read_nulls,
    .verify = verify,
};
