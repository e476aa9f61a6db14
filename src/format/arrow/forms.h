/* Every Arrow type that has a counterpart here: its names in C data and in IPC, and its layout. */
#ifndef LDX_FORMAT_ARROW_FORMS_H
#define LDX_FORMAT_ARROW_FORMS_H

#include "format/type.h"

typedef enum ldx_arrow_shape {
    LDX_ARROW_NOTHING,
    LDX_ARROW_BITS,
    LDX_ARROW_FIXED,
    LDX_ARROW_BYTES,
    LDX_ARROW_LIST,
    LDX_ARROW_FIXED_LIST,
    LDX_ARROW_STRUCT
} ldx_arrow_shape;

/* The members of the Type union in Arrow's Schema.fbs. */
typedef enum ldx_ipc_type {
    LDX_IPC_NULL = 1,
    LDX_IPC_INT,
    LDX_IPC_FLOAT,
    LDX_IPC_BINARY,
    LDX_IPC_UTF8,
    LDX_IPC_BOOL,
    LDX_IPC_DECIMAL,
    LDX_IPC_DATE,
    LDX_IPC_TIME,
    LDX_IPC_TIMESTAMP,
    LDX_IPC_LIST = 12,
    LDX_IPC_STRUCT,
    LDX_IPC_FIXED_BINARY = 15,
    LDX_IPC_FIXED_LIST,
    LDX_IPC_MAP,
    LDX_IPC_DURATION,
    LDX_IPC_LARGE_BINARY,
    LDX_IPC_LARGE_UTF8,
    LDX_IPC_LARGE_LIST
} ldx_ipc_type;

typedef struct ldx_arrow_form {
    const char *format; /* parameters follow one that ends in a colon */
    ldx_type_id id;
    ldx_arrow_shape shape;
    uint8_t width; /* of a value or an offset; 0 if the format's parameter gives it */
    ldx_ipc_type ipc_type;
    uint8_t ipc_fields[2]; /* what tells forms of one IPC type apart; a time unit comes first */
} ldx_arrow_form;

/* These give NULL if there is none. */
const ldx_arrow_form *ldx_arrow_form_of_type(const ldx_type *type);
const ldx_arrow_form *ldx_arrow_form_of_format(const char *format);
const ldx_arrow_form *ldx_arrow_form_of_ipc(unsigned ipc_type, uint64_t first, uint64_t second);

/* Bytes for each value or offset, or items for each fixed-size list. */
static inline size_t ldx_arrow_width(const ldx_arrow_form *form, const ldx_type *type) {
    return form->width ? form->width : type->length;
}

size_t ldx_arrow_buffer_count(const ldx_arrow_form *form);
/* The whole format string of a type in this form. */
char *ldx_arrow_format(ldx_context *ctx, ldx_arena *arena, const ldx_arrow_form *form,
                       const ldx_type *type);

#endif
