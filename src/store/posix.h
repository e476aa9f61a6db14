/* Whole reads and writes on a descriptor. They return false with errno set. */
#ifndef LDX_STORE_POSIX_H
#define LDX_STORE_POSIX_H

#include "base/context.h"

/* errno is ENODATA if the file ends first. */
bool ldx_read_fully(int descriptor, uint64_t offset, size_t size, void *into);
bool ldx_write_fully(int descriptor, uint64_t offset, const void *bytes, size_t size);

#endif
