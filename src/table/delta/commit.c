/* Actions in JSON, one on a line. Those of files are read in place, since there may be millions. */
#include "base/call.h"
#include "base/json_scan.h"
#include "table/delta/replay.h"

enum { NANOS_PER_MILLI = 1000000, LINES_PER_POLL = 4096 };

static ldx_status check_end(ldx_context *ctx, const ldx_json_members *members) {
    return members->failed ? ldx_fail(ctx, LDX_BAD_DATA, "it is cut short or is not valid JSON")
                           : LDX_OK;
}

/* The value lasts as long as the action. */
static ldx_status decode(ldx_context *ctx, ldx_delta_replay *replay, ldx_bytes text,
                         ldx_bytes *value) {
    LDX_TRY(ldx_json_text_decode(ctx, text, &replay->room, value));
    if (!value->data || value->data != replay->room.data)
        return LDX_OK;
    value->data = ldx_arena_copy(ctx, &replay->texts, value->data, value->size);
    return value->data ? LDX_OK : LDX_NO_MEMORY;
}

/* ---- Statistics ---- */

typedef enum statistic { MINIMA, MAXIMA, NULL_COUNTS, OTHER } statistic;

/* Files mostly list the same columns in the same order, so the key that had this place is tried. */
static ldx_status find_key(ldx_context *ctx, ldx_delta_replay *replay, size_t place, ldx_bytes text,
                           uint64_t *key) {
    ldx_delta_known_key *known = &replay->known_keys[place % LDX_COUNT_OF(replay->known_keys)];
    if (ldx_bytes_equal(text, (ldx_bytes){known->text, known->size})) {
        *key = known->key;
        return LDX_OK;
    }
    ldx_bytes name;
    LDX_TRY(ldx_json_text_decode(ctx, text, &replay->room, &name));
    *key = known->key = ldx_delta_key(name);
    known->size = text.size <= sizeof known->text ? text.size : 0;
    memcpy(known->text, text.data, known->size);
    return LDX_OK;
}

static ldx_status read_columns(ldx_context *ctx, ldx_delta_replay *replay, ldx_json_members *each,
                               statistic kind) {
    ldx_status status = LDX_OK;
    for (size_t place = 0; status != LDX_NO_MEMORY && ldx_json_next(each); place++) {
        uint64_t key;
        if (status != LDX_OK || each->value.data[0] == '{' ||
            (status = find_key(ctx, replay, place, each->key, &key)) != LDX_OK)
            continue;
        ldx_summary *summary = ldx_summaries_get(&replay->summaries, key);
        if (summary && kind == NULL_COUNTS)
            ldx_json_text_to_integer(each->value, &summary->null_count);
        else if (summary)
            status =
                decode(ctx, replay, each->value, kind == MINIMA ? &summary->min : &summary->max);
    }
    return status;
}

/* Statistics that cannot be read count as absent. A string may have been cut inside a character. */
ldx_status ldx_delta_replay_statistics(ldx_context *ctx, ldx_delta_replay *replay, ldx_bytes text) {
    int64_t rows = -1;
    ldx_status status = LDX_OK;
    ldx_json_members each = ldx_json_members_of(text), columns;
    while (status != LDX_NO_MEMORY && ldx_json_next_key(&each)) {
        statistic kind = ldx_json_text_is(each.key, "minValues")   ? MINIMA
                         : ldx_json_text_is(each.key, "maxValues") ? MAXIMA
                         : ldx_json_text_is(each.key, "nullCount") ? NULL_COUNTS
                                                                   : OTHER;
        if (kind != OTHER && status == LDX_OK && ldx_json_enter(&each, &columns))
            status = read_columns(ctx, replay, &columns, kind);
        else if (ldx_json_take_value(&each) && ldx_json_text_is(each.key, "numRecords"))
            ldx_json_text_to_integer(each.value, &rows);
    }
    if (status != LDX_OK || each.failed)
        replay->summaries.count = 0;
    if (rows >= 0 && !each.failed)
        replay->file.base.rows = (uint64_t)rows;
    return status == LDX_BAD_DATA ? LDX_OK : status;
}

/* ---- Files ---- */

static ldx_status read_partition(ldx_context *ctx, ldx_delta_replay *replay, ldx_bytes object) {
    ldx_json_members each = ldx_json_members_of(object);
    while (ldx_json_next(&each)) {
        ldx_bytes key, value;
        LDX_TRY(decode(ctx, replay, each.key, &key));
        LDX_TRY(decode(ctx, replay, each.value, &value));
        LDX_TRY(ldx_delta_replay_set_partition(ctx, replay, key, value));
    }
    return check_end(ctx, &each);
}

static ldx_status read_vector(ldx_context *ctx, ldx_delta_replay *replay, ldx_bytes object) {
    ldx_delta_vector *vector = &replay->file.vector;
    vector->storage = '?';
    ldx_json_members each = ldx_json_members_of(object);
    while (ldx_json_next(&each)) {
        if (ldx_json_text_is(each.key, "storageType") && each.value.size == strlen("\"u\""))
            vector->storage = (char)LDX_MAX(each.value.data[1], 1);
        else if (ldx_json_text_is(each.key, "pathOrInlineDv"))
            LDX_TRY(decode(ctx, replay, each.value, &vector->text));
        else if (ldx_json_text_is(each.key, "offset"))
            ldx_json_text_to_integer(each.value, &vector->offset);
    }
    return check_end(ctx, &each);
}

static ldx_status read_member(ldx_context *ctx, ldx_delta_replay *replay, ldx_bytes key,
                              ldx_bytes value) {
    ldx_listed_file *file = &replay->file.base;
    int64_t number = 0;
    if (ldx_json_text_is(key, "path"))
        return decode(ctx, replay, value, &replay->uri);
    if (ldx_json_text_is(key, "partitionValues"))
        return read_partition(ctx, replay, value);
    if (ldx_json_text_is(key, "deletionVector"))
        return read_vector(ctx, replay, value);
    if (ldx_json_text_is(key, "stats")) {
        LDX_TRY(ldx_json_text_decode(ctx, value, &replay->statistics, &value));
        return ldx_delta_replay_statistics(ctx, replay, value);
    }
    if (!ldx_json_text_to_integer(value, &number))
        return LDX_OK;
    if (ldx_json_text_is(key, "size"))
        file->size = (uint64_t)number;
    else if (ldx_json_text_is(key, "modificationTime"))
        file->modified_nanos = (int64_t)((uint64_t)number * NANOS_PER_MILLI);
    else if (ldx_json_text_is(key, "baseRowId"))
        file->first_row_id = number;
    else if (ldx_json_text_is(key, "defaultRowCommitVersion"))
        file->row_version = number;
    return LDX_OK;
}

static ldx_status read_file(ldx_context *ctx, ldx_delta_replay *replay, ldx_bytes object) {
    ldx_delta_replay_begin(replay);
    bool has_statistics = false;
    ldx_json_members each = ldx_json_members_of(object);
    while (ldx_json_next(&each)) {
        bool is_statistics = ldx_json_text_is(each.key, "stats");
        /* A second text would replace the one that the summaries point into. */
        if (!ldx_bytes_are(each.value, "null") && !(is_statistics && has_statistics))
            LDX_TRY(read_member(ctx, replay, each.key, each.value));
        has_statistics |= is_statistics;
    }
    return check_end(ctx, &each);
}

/* ---- Lines ---- */

static ldx_status read_action(ldx_context *ctx, ldx_delta_replay *replay, ldx_bytes key,
                              ldx_bytes value) {
    static const char *const others[] = {"protocol", "metaData", "sidecar"};
    bool adds = ldx_json_text_is(key, "add");
    if (adds || ldx_json_text_is(key, "remove")) {
        LDX_TRY(read_file(ctx, replay, value));
        return adds ? ldx_delta_replay_add(ctx, replay) : ldx_delta_replay_remove(ctx, replay);
    }
    for (size_t i = 0; i < LDX_COUNT_OF(others); i++) {
        if (!ldx_json_text_is(key, others[i]))
            continue;
        json_t *action;
        LDX_TRY(ldx_json_parse_with_nuls(ctx, value, "the action", &action));
        return ldx_delta_replay_other(ctx, replay, others[i], action);
    }
    return LDX_OK;
}

static ldx_status read_line(ldx_context *ctx, ldx_delta_replay *replay, ldx_bytes line) {
    ldx_json_members each = ldx_json_members_of(line);
    while (ldx_json_next(&each))
        if (!ldx_bytes_are(each.value, "null"))
            LDX_TRY(read_action(ctx, replay, each.key, each.value));
    return check_end(ctx, &each);
}

ldx_status ldx_delta_replay_json(ldx_context *ctx, void *replay, const char *path,
                                 ldx_bytes content) {
    for (size_t number = 0, at = 0; at < content.size; number++) {
        const uint8_t *start = content.data + at, *end = memchr(start, '\n', content.size - at);
        ldx_bytes line = {start, end ? (size_t)(end - start) : content.size - at};
        at += line.size + 1;
        if (number % LINES_PER_POLL == 0)
            LDX_TRY(ldx_poll(ctx));
        if (line.size > 0 && !ldx_bytes_are(line, "\r"))
            LDX_TRY(
                ldx_failed_in(ctx, read_line(ctx, replay, line), "%s, line %zu", path, number + 1));
    }
    return LDX_OK;
}
