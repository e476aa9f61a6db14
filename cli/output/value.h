/* Values of every type as text. */
#ifndef LAKEDEX_CLI_OUTPUT_VALUE_H
#define LAKEDEX_CLI_OUTPUT_VALUE_H

#include "arrow.h"

#include <stdio.h>

void put_json(FILE *stream, cell value);
/* The same without quotes or escapes, and nothing for a null. Nested values are JSON. */
void put_plain(FILE *stream, cell value);

#endif
