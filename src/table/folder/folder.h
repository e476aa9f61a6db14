/* A Parquet file, or a folder of them, as a table. It has no versions: a snapshot is the files that
 * were there when it was opened, in the order of their paths. */
#ifndef LDX_TABLE_FOLDER_FOLDER_H
#define LDX_TABLE_FOLDER_FOLDER_H

#include "table/snapshot.h"

extern const ldx_table_format ldx_folder_format;

#endif
