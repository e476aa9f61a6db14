/* What the process may use of the machine. A container's limits count, under either version of
 * cgroups. `root` goes before every path that is read, and is empty but in tests. */
#ifndef LDX_BASE_MACHINE_H
#define LDX_BASE_MACHINE_H

#include "base/context.h"

size_t ldx_usable_cores(const char *root);
uint64_t ldx_usable_memory(const char *root);

#endif
