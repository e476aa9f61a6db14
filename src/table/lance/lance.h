/* Lance datasets. docs/lance.md says what is read, and README.md what a commit writes. */
#ifndef LDX_TABLE_LANCE_LANCE_H
#define LDX_TABLE_LANCE_LANCE_H

#include "table/snapshot.h"

extern const ldx_table_format ldx_lance_format;

#endif
