/* One pass over a record notes where its fields are. Arrays are checked and passed over. */
#include "format/avro/scan.h"

#include "base/memory.h"

typedef struct splitter {
    ldx_avro_block *block;
    ldx_avro_value *room, *room_end; /* for the fields of records */
} splitter;

/* The type that a union has here. NULL if the block has failed. */
static inline const ldx_avro_type *take_type(ldx_avro_block *block, const ldx_avro_type *type,
                                             unsigned depth) {
    while (type && (type->kind == LDX_AVRO_OPTIONAL || type->kind == LDX_AVRO_UNION)) {
        uint64_t branch = (uint64_t)ldx_cursor_zigzag(&block->input);
        type = branch < type->size ? type->members[branch].type : NULL;
    }
    block->input.failed |= !type || block->values_left-- == 0 || depth >= LDX_AVRO_MAX_DEPTH;
    return block->input.failed ? NULL : type;
}

/* False for a type that has members. */
static inline bool take_simple(ldx_cursor *input, const ldx_avro_type *type,
                               ldx_avro_value *value) {
    if (type->kind == LDX_AVRO_INTEGER)
        value->number = ldx_cursor_zigzag(input);
    else if (type->kind == LDX_AVRO_BYTES)
        value->bytes = ldx_avro_take_sized(input);
    else if (type->kind == LDX_AVRO_FIXED)
        value->bytes = ldx_avro_take(input, type->size);
    else if (type->kind == LDX_AVRO_BOOLEAN)
        value->number = ldx_cursor_le(input, 1) != 0;
    else
        return type->kind == LDX_AVRO_NULL;
    return true;
}

static void skip_members(ldx_avro_block *block, const ldx_avro_type *type, unsigned depth);

static inline void skip(ldx_avro_block *block, const ldx_avro_type *type, unsigned depth) {
    ldx_avro_value ignored;
    type = take_type(block, type, depth);
    if (type && !take_simple(&block->input, type, &ignored))
        skip_members(block, type, depth);
}

static void skip_members(ldx_avro_block *block, const ldx_avro_type *type, unsigned depth) {
    if (type->kind != LDX_AVRO_ARRAY) {
        for (size_t i = 0; i < type->size && !block->input.failed; i++)
            skip(block, type->members[i].type, depth + 1);
        return;
    }
    for (uint64_t left; (left = ldx_avro_take_item_count(&block->input)) > 0;)
        for (; left > 0 && !block->input.failed; left--)
            skip(block, type->members->type, depth + 1);
}

static void split(splitter *self, const ldx_avro_type *type, unsigned depth,
                  ldx_avro_value *value) {
    ldx_cursor *input = &self->block->input;
    type = take_type(self->block, type, depth);
    *value = (ldx_avro_value){.type = type && type->kind != LDX_AVRO_NULL ? type : NULL};
    if (!type || take_simple(input, type, value))
        return;
    if (type->kind == LDX_AVRO_ARRAY) {
        ldx_cursor start = *input;
        skip_members(self->block, type, depth);
        value->bytes = ldx_avro_take(&start, start.left - input->left);
    } else if (type->size <= (size_t)(self->room_end - self->room)) {
        ldx_avro_value *fields = self->room;
        self->room += type->size;
        value->fields = fields;
        for (size_t i = 0; i < type->size; i++)
            split(self, type->members[i].type, depth + 1, &fields[i]);
    } else {
        input->failed = true;
    }
}

typedef struct scan {
    ldx_avro_value_fn visit;
    void *payload;
    ldx_avro_value room[LDX_AVRO_MOST_FIELDS];
} scan;

static ldx_status take_record(ldx_context *ctx, void *payload, const ldx_avro_type *type,
                              ldx_avro_block *block) {
    scan *self = payload;
    ldx_avro_value record;
    splitter from = {
        .block = block, .room = self->room, .room_end = self->room + LDX_AVRO_MOST_FIELDS};
    split(&from, type, 0, &record);
    return block->input.failed ? ldx_avro_damaged(ctx, "record")
                               : self->visit(ctx, self->payload, &record);
}

ldx_status ldx_avro_scan(ldx_context *ctx, ldx_bytes file, ldx_avro_value_fn visit, void *payload) {
    scan *self = ldx_alloc(ctx, 1, sizeof *self);
    if (!self)
        return LDX_NO_MEMORY;
    self->visit = visit;
    self->payload = payload;
    ldx_status status = ldx_avro_walk(ctx, file, take_record, self, NULL);
    ldx_free(self);
    return status;
}

const ldx_avro_value *ldx_avro_field(const ldx_avro_value *record, const char *name) {
    static const ldx_avro_value null;
    for (size_t i = 0; i < ldx_avro_field_count(record); i++) {
        const char *own = record->type->members[i].name;
        if (own && own[0] == name[0] && strcmp(own, name) == 0)
            return &record->fields[i];
    }
    return &null;
}

int64_t ldx_avro_integer(const ldx_avro_value *record, const char *name, int64_t absent) {
    const ldx_avro_value *field = ldx_avro_field(record, name);
    return field->type && field->type->kind == LDX_AVRO_INTEGER ? field->number : absent;
}

ldx_avro_items ldx_avro_items_of(const ldx_avro_value *array) {
    if (!array->type || array->type->kind != LDX_AVRO_ARRAY)
        return (ldx_avro_items){0};
    return (ldx_avro_items){.type = array->type->members->type,
                            .input = ldx_cursor_over(array->bytes.data, array->bytes.size)};
}

bool ldx_avro_next(ldx_avro_items *items) {
    if (items->left == 0 && (items->left = ldx_avro_take_item_count(&items->input)) == 0)
        return false;
    items->left--;
    ldx_avro_block block = {.input = items->input, .values_left = SIZE_MAX};
    splitter from = {.block = &block,
                     .room = items->fields,
                     .room_end = items->fields + LDX_COUNT_OF(items->fields)};
    split(&from, items->type, 0, &items->item);
    items->input = block.input;
    return !block.input.failed;
}
