/* A column of lists as the source of a bitmap: each distinct element under the id of its row, and a
 * null for a null list. Null elements are left out, so an empty list leaves no trace. */
#ifndef LDX_INDEX_SCALAR_ELEMENTS_H
#define LDX_INDEX_SCALAR_ELEMENTS_H

#include "index/source.h"

/* Starts zeroed but for the last two members. */
typedef struct ldx_element_rows {
    ldx_source source;
    ldx_source *lists;
    const ldx_type *type; /* of the elements */
} ldx_element_rows;

ldx_source *ldx_element_rows_source(ldx_element_rows *rows);

#endif
