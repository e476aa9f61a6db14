/* Open addressing, in a table that is at most half full. */
#include "table/field_index.h"

#include "base/memory.h"
#include "base/random.h"

#include <string.h>

static uint32_t *slot_of(const ldx_field_index *index, const char *name) {
    size_t at = ldx_hash(name, strlen(name), 0) % index->slot_count;
    while (index->slots[at] > 0 && strcmp(index->fields[index->slots[at] - 1].name, name) != 0)
        at = (at + 1) % index->slot_count;
    return &index->slots[at];
}

ldx_status ldx_field_index_init(ldx_context *ctx, ldx_field_index *index, const ldx_type *row) {
    *index = (ldx_field_index){
        .fields = row->children, .count = row->child_count, .slot_count = 2 * row->child_count + 1};
    index->slots = ldx_alloc_zeroed(ctx, index->slot_count, sizeof *index->slots);
    if (!index->slots)
        return LDX_NO_MEMORY;
    for (size_t i = index->count; i > 0; i--)
        *slot_of(index, index->fields[i - 1].name) = (uint32_t)i;
    return LDX_OK;
}

size_t ldx_field_index_find(const ldx_field_index *index, const char *name, size_t guess) {
    if (guess < index->count && strcmp(index->fields[guess].name, name) == 0)
        return guess;
    uint32_t found = *slot_of(index, name);
    return found > 0 ? found - 1 : index->count;
}

void ldx_field_index_release(ldx_field_index *index) {
    ldx_free(index->slots);
    *index = (ldx_field_index){0};
}
