/* The file of --labels: queries, each with the rows that are relevant to it. */
#ifndef LAKEDEX_CLI_INPUT_LABELS_H
#define LAKEDEX_CLI_INPUT_LABELS_H

#include "input/vectors.h"

/* Adds the keys "labels" and "text" to `options`, and gives the vectors, if the queries have any.
 */
vectors read_labels(const char *path, ldx_options *options);

#endif
