/* Writing runs, and merging them with a tree of losers. */
#include "index/sort/run.h"

#include "base/memory.h"
#include "expr/value.h"

enum { RECORD_IDS = 1024 };

typedef struct run_block {
    uint8_t *bytes; /* NULL if it was spilled */
    uint64_t offset;
    size_t size;
} run_block;

size_t ldx_shared_size(ldx_bytes a, ldx_bytes b) {
    size_t most = LDX_MIN(a.size, b.size);
    for (size_t size = 0; size < most; size += sizeof(uint64_t)) {
        uint64_t left = ldx_load_word(a.data + size), right = ldx_load_word(b.data + size);
        if (left != right)
            return LDX_MIN(size + (size_t)__builtin_ctzll(left ^ right) / 8, most);
    }
    return most;
}

void ldx_run_release(ldx_run *run) {
    for (size_t at = 0; at < LDX_BUFFER_COUNT(&run->blocks, run_block); at++)
        ldx_free(LDX_BUFFER_ITEMS(&run->blocks, run_block)[at].bytes);
    ldx_buffer_release(&run->blocks);
}

static ldx_status find_place(ldx_context *ctx, ldx_run_store *store, size_t size, bool *in_memory) {
    pthread_mutex_lock(&store->lock);
    store->largest_block = LDX_MAX(store->largest_block, size);
    *in_memory = size <= store->room;
    store->room -= *in_memory ? size : 0;
    ldx_status status = *in_memory || store->spill ? LDX_OK : ldx_spill_open(ctx, &store->spill);
    pthread_mutex_unlock(&store->lock);
    return status;
}

static ldx_status flush_block(ldx_context *ctx, ldx_run_writer *writer) {
    size_t size = writer->block.size;
    bool in_memory;
    LDX_TRY(find_place(ctx, writer->store, size, &in_memory));
    run_block *block = ldx_buffer_extend(ctx, &writer->run.blocks, sizeof *block);
    if (!block)
        return LDX_NO_MEMORY;
    *block = (run_block){.size = size};
    writer->block.size = 0;
    if (!in_memory) {
        block->offset = ldx_spill_extend(writer->store->spill, size);
        return ldx_spill_write(ctx, writer->store->spill, block->offset, writer->block.data, size);
    }
    block->bytes = ldx_alloc(ctx, size, 1);
    if (!block->bytes)
        return LDX_NO_MEMORY;
    memcpy(block->bytes, writer->block.data, size);
    return LDX_OK;
}

/* Sizes of ids vary at random, so a count of bytes, which takes no branch, beats a varint. */
static inline uint8_t *write_id(uint8_t *at, uint64_t id) {
    at[0] = (uint8_t)(8 - __builtin_clzll(id | 1) / 8);
    memcpy(at + 1, &id, sizeof id);
    return at + 1 + at[0];
}

static inline uint64_t take_id(const uint8_t **at) {
    size_t size = **at;
    uint64_t word = ldx_load_word(*at + 1);
    *at += 1 + size;
    return word & UINT64_MAX >> (64 - 8 * size);
}

/* Most keys are words, which need no call. */
static inline void copy_key(uint8_t *to, ldx_bytes key) {
    if (key.size == sizeof(uint64_t))
        memcpy(to, key.data, sizeof(uint64_t));
    else
        memcpy(to, key.data, key.size);
}

ldx_status ldx_run_writer_put(ldx_context *ctx, ldx_run_writer *writer, ldx_bytes key,
                              const uint64_t *ids, size_t count) {
    ldx_buffer *block = &writer->block;
    for (size_t done = 0, taken; done < count; done += taken) {
        taken = LDX_MIN(count - done, RECORD_IDS);
        size_t most = key.size + (taken + 2) * LDX_VARINT_BYTES;
        if (block->size + most > LDX_RUN_BLOCK_BYTES && block->size > 0)
            LDX_TRY(flush_block(ctx, writer));
        if (block->size + most > block->capacity)
            LDX_TRY(ldx_buffer_reserve(ctx, block, most));
        uint8_t *at = ldx_write_varint(block->data + block->size, key.size);
        copy_key(at, key);
        at = ldx_write_varint(at + key.size, taken);
        at = write_id(at, ids[done]);
        for (size_t id = done + 1; id < done + taken; id++)
            at = ldx_write_varint(at, ids[id] - ids[id - 1]);
        block->size = (size_t)(at - block->data);
    }
    return LDX_OK;
}

ldx_status ldx_run_writer_finish(ldx_context *ctx, ldx_run_writer *writer, ldx_buffer *runs) {
    LDX_TRY(flush_block(ctx, writer));
    pthread_mutex_lock(&writer->store->lock);
    ldx_status status = ldx_buffer_append(ctx, runs, &writer->run, sizeof writer->run);
    pthread_mutex_unlock(&writer->store->lock);
    if (status == LDX_OK)
        writer->run = (ldx_run){0};
    return status;
}

void ldx_run_writer_release(ldx_run_writer *writer) {
    ldx_buffer_release(&writer->block);
    ldx_run_release(&writer->run);
}

typedef struct ldx_run_cursor {
    ldx_bytes key;
    uint64_t id;
    size_t ids_left; /* in the record, with `id`; 0 once the run has ended */
    const uint8_t *at, *end;
    const run_block *next_block, *blocks_end;
    ldx_buffer loaded;
} ldx_run_cursor;

typedef struct ldx_contender {
    uint64_t prefix; /* ENDED for a run that has */
    size_t run;
} ldx_contender;

static const uint64_t ENDED = UINT64_MAX;

/* The sort wrote these bytes itself, so they need no checks. */
static inline uint64_t take_varint(const uint8_t **at) {
    uint64_t value = 0;
    for (unsigned shift = 0;; shift += 7) {
        uint64_t byte = *(*at)++;
        value |= (byte & 0x7F) << shift;
        if (byte < 0x80)
            return value;
    }
}

static ldx_status load_block(ldx_context *ctx, ldx_run_store *store, ldx_run_cursor *cursor) {
    const run_block *block = cursor->next_block++;
    if (!block->bytes) {
        LDX_TRY(ldx_buffer_resize(ctx, &cursor->loaded, block->size));
        LDX_TRY(ldx_spill_read(ctx, store->spill, block->offset, block->size, cursor->loaded.data));
    }
    cursor->at = block->bytes ? block->bytes : cursor->loaded.data;
    cursor->end = cursor->at + block->size;
    return LDX_OK;
}

static inline ldx_status next_record(ldx_context *ctx, ldx_run_store *store,
                                     ldx_run_cursor *cursor) {
    if (cursor->at == cursor->end) {
        if (cursor->next_block == cursor->blocks_end)
            return LDX_OK;
        LDX_TRY(load_block(ctx, store, cursor));
    }
    const uint8_t *at = cursor->at;
    __builtin_prefetch(at + 256);
    cursor->key.size = take_varint(&at);
    cursor->key.data = at;
    at += cursor->key.size;
    cursor->ids_left = take_varint(&at);
    cursor->id = take_id(&at);
    cursor->at = at;
    return LDX_OK;
}

static inline ldx_contender contender_of(const ldx_merger *merger, size_t run) {
    const ldx_run_cursor *cursor = &merger->cursors[run];
    return (ldx_contender){
        cursor->ids_left > 0 ? ldx_key_prefix(cursor->key, merger->shared_size) : ENDED, run};
}

static bool wins_tie(const ldx_merger *merger, ldx_contender a, ldx_contender b) {
    if (a.prefix == ENDED)
        return false;
    const ldx_run_cursor *left = &merger->cursors[a.run];
    const ldx_run_cursor *right = &merger->cursors[b.run];
    int order = ldx_prefix_ends_key(a.prefix) ? 0 : ldx_bytes_compare(left->key, right->key);
    return order != 0 ? order < 0 : left->id < right->id;
}

static inline bool wins(const ldx_merger *merger, ldx_contender a, ldx_contender b) {
    return __builtin_expect(a.prefix == b.prefix, 0) ? wins_tie(merger, a, b) : a.prefix < b.prefix;
}

/* Plays all the matches under a node, and returns their winner. */
static ldx_contender play(ldx_merger *merger, size_t node) {
    if (node >= merger->count)
        return contender_of(merger, node - merger->count);
    ldx_contender left = play(merger, 2 * node);
    ldx_contender right = play(merger, 2 * node + 1);
    bool left_wins = wins(merger, left, right);
    merger->tree[node] = left_wins ? right : left;
    return left_wins ? left : right;
}

/* Who wins a match cannot be predicted, so the two are swapped by masks, not by a branch. */
static inline void replay(ldx_merger *merger, size_t run) {
    ldx_contender rising = contender_of(merger, run);
    ldx_contender *tree = merger->tree;
    for (size_t node = (merger->count + run) / 2; node > 0; node /= 2) {
        ldx_contender held = tree[node];
        uint64_t swaps = 0 - (uint64_t)wins(merger, held, rising);
        uint64_t prefixes = (held.prefix ^ rising.prefix) & swaps;
        size_t runs = (held.run ^ rising.run) & swaps;
        tree[node] = (ldx_contender){held.prefix ^ prefixes, held.run ^ runs};
        rising = (ldx_contender){rising.prefix ^ prefixes, rising.run ^ runs};
    }
    tree[0] = rising;
}

ldx_status ldx_merger_init(ldx_context *ctx, ldx_merger *merger, ldx_run_store *store,
                           const ldx_run *runs, size_t count) {
    *merger = (ldx_merger){.store = store, .shared_size = SIZE_MAX};
    merger->cursors = ldx_alloc_zeroed(ctx, count + 1, sizeof *merger->cursors);
    merger->tree = ldx_alloc(ctx, count + 1, sizeof *merger->tree);
    if (!merger->cursors || !merger->tree)
        return LDX_NO_MEMORY;
    merger->count = count;
    for (size_t run = 0; run < count; run++) {
        ldx_run_cursor *cursor = &merger->cursors[run];
        cursor->next_block = LDX_BUFFER_ITEMS(&runs[run].blocks, const run_block);
        cursor->blocks_end = cursor->next_block + LDX_BUFFER_COUNT(&runs[run].blocks, run_block);
        LDX_TRY(next_record(ctx, store, cursor));
        size_t with_first = ldx_shared_size(cursor->key, merger->cursors[0].key);
        merger->shared_size =
            LDX_MIN(merger->shared_size, LDX_MIN(with_first, runs[run].shared_size));
    }
    merger->tree[0] = count > 0 ? play(merger, 1) : (ldx_contender){ENDED, 0};
    return ldx_buffer_reserve(ctx, &merger->key, sizeof(uint64_t));
}

void ldx_merger_release(ldx_merger *merger) {
    for (size_t run = 0; run < merger->count; run++)
        ldx_buffer_release(&merger->cursors[run].loaded);
    ldx_free(merger->cursors);
    ldx_free(merger->tree);
    ldx_buffer_release(&merger->key);
    *merger = (ldx_merger){0};
}

static inline bool has_key(const ldx_merger *merger, ldx_contender contender, uint64_t prefix) {
    return contender.prefix == prefix &&
           (ldx_prefix_ends_key(prefix) || ldx_bytes_compare(merger->cursors[contender.run].key,
                                                             ldx_buffer_bytes(&merger->key)) == 0);
}

/* The least id that another run has for the winner's key. That run lost to the winner itself. */
static uint64_t rival_id(const ldx_merger *merger) {
    ldx_contender winner = merger->tree[0];
    uint64_t least = UINT64_MAX;
    for (size_t node = (merger->count + winner.run) / 2; node > 0; node /= 2)
        if (has_key(merger, merger->tree[node], winner.prefix))
            least = LDX_MIN(least, merger->cursors[merger->tree[node].run].id);
    return least;
}

/* Takes the cursor's ids up to `last`, and at least one. */
static inline size_t take_ids(ldx_run_cursor *cursor, uint64_t last, uint64_t *ids, size_t room) {
    const uint8_t *at = cursor->at;
    uint64_t id = cursor->id;
    size_t left = cursor->ids_left;
    size_t count = 0;
    do {
        ids[count++] = id;
        if (count == left)
            break;
        id += take_varint(&at);
    } while (count < room && id <= last);
    cursor->at = at;
    cursor->id = id;
    cursor->ids_left = left - count;
    return count;
}

ldx_status ldx_merger_read(ldx_context *ctx, ldx_merger *merger, uint64_t *ids, size_t room,
                           ldx_merged *merged) {
    uint64_t prefix = merger->tree[0].prefix;
    *merged = (ldx_merged){0};
    if (prefix == ENDED)
        return LDX_OK;
    ldx_bytes key = merger->cursors[merger->tree[0].run].key;
    if (key.size > merger->key.capacity)
        LDX_TRY(ldx_buffer_resize(ctx, &merger->key, key.size));
    merger->key.size = key.size;
    copy_key(merger->key.data, key);
    merged->key = ldx_buffer_bytes(&merger->key);
    do {
        size_t run = merger->tree[0].run;
        ldx_run_cursor *cursor = &merger->cursors[run];
        uint64_t last = cursor->ids_left > 1 ? rival_id(merger) : 0;
        merged->count += take_ids(cursor, last, ids + merged->count, room - merged->count);
        if (cursor->ids_left == 0)
            LDX_TRY(next_record(ctx, merger->store, cursor));
        replay(merger, run);
        merged->unfinished = has_key(merger, merger->tree[0], prefix);
    } while (merged->unfinished && merged->count < room);
    return LDX_OK;
}
