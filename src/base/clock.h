/* Time, for measuring, for stamping files and for waiting. */
#ifndef LDX_BASE_CLOCK_H
#define LDX_BASE_CLOCK_H

#include <stdint.h>

/* From an arbitrary start; never goes back. */
double ldx_clock_seconds(void);
/* Since 1970. */
int64_t ldx_clock_unix_millis(void);
void ldx_clock_sleep(double seconds);

#endif
