/* Delta Lake tables. They are only read. */
#ifndef LDX_TABLE_DELTA_DELTA_H
#define LDX_TABLE_DELTA_DELTA_H

#include "table/snapshot.h"

extern const ldx_table_format ldx_delta_format;

#endif
