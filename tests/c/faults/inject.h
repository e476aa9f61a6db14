/* Stands between the library and the system, through the linker's --wrap, and makes one call go
 * wrong. It prints each change to the file system, for a model of what a power cut would lose. */
#ifndef LDX_TESTS_INJECT_H
#define LDX_TESTS_INJECT_H

#include <stdbool.h>

/* Counts from 0 the calls that the fault can strike, and strikes at `point`. A negative `point`
 * strikes none, and prints a hash of each one's call stack. False for an unknown fault. */
bool inject_fault(const char *name, long point);
/* Stops, so that a coverage build can write its counts at exit. Gives the number of blocks,
 * mappings, descriptors and listings that have not been given back. */
long inject_finish(void);

#endif
