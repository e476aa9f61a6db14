/* The built-in scalar index types. Both map sorted keys to rows, and differ only in their files. */
#ifndef LDX_INDEX_SCALAR_SCALAR_H
#define LDX_INDEX_SCALAR_SCALAR_H

#include "index/kind.h"

extern const ldx_kind ldx_btree_kind;
extern const ldx_kind ldx_bitmap_kind;

#endif
