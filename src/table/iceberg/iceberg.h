/* Apache Iceberg tables, versions 1 to 3 of the format. They are only read. */
#ifndef LDX_TABLE_ICEBERG_ICEBERG_H
#define LDX_TABLE_ICEBERG_ICEBERG_H

#include "table/snapshot.h"

extern const ldx_table_format ldx_iceberg_format;

#endif
