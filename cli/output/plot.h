/* Recall against speed, drawn with characters. */
#ifndef LAKEDEX_CLI_OUTPUT_PLOT_H
#define LAKEDEX_CLI_OUTPUT_PLOT_H

#include <stddef.h>

typedef struct plot_point {
    double recall;
    double speed; /* queries a second */
} plot_point;

/* Prints nothing for fewer than two points. */
void print_plot(const plot_point *points, size_t count);

#endif
