/* Apache Paimon tables. docs/paimon.md says what is read, and README.md what a commit writes. */
#ifndef LDX_TABLE_PAIMON_PAIMON_H
#define LDX_TABLE_PAIMON_PAIMON_H

#include "table/snapshot.h"

extern const ldx_table_format ldx_paimon_format;

#endif
