/* How unevenly rows fill a model's lists: the size of a row's list, against that of the mean list.
 * A search for rows like them scans that many times as much. */
#ifndef LDX_INDEX_IVF_CROWDING_H
#define LDX_INDEX_IVF_CROWDING_H

#include "index/ivf/segment.h"

/* That of the first rows that the segment's model had. */
double ldx_ivf_first_crowding(const ldx_ivf_segment *segment);
bool ldx_ivf_is_crowded(ldx_index *const *segments, size_t count);

#endif
