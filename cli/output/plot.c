/* A scatter plot whose speed axis is logarithmic. */
#include "output/plot.h"

#include "console.h"
#include "output/text.h"

#include <math.h>
#include <string.h>

enum { WIDTH = 60, HEIGHT = 11, LABEL_WIDTH = 10 };

static double log_speed(const plot_point *point) { return log(fmax(point->speed, 1)); }

void print_plot(const plot_point *points, size_t count) {
    if (count < 2)
        return;
    double left = 0.9, low = INFINITY, high = 0;
    for (size_t i = 0; i < count; i++) {
        left = fmin(left, floor(points[i].recall * 10) / 10);
        low = fmin(low, log_speed(&points[i]));
        high = fmax(high, log_speed(&points[i]));
    }
    double span = fmax(high - low, 0.1);
    char canvas[HEIGHT][WIDTH];
    int used[HEIGHT] = {0};
    memset(canvas, ' ', sizeof canvas);
    for (size_t i = 0; i < count; i++) {
        int x = (int)lround((fmin(points[i].recall, 1) - left) / (1 - left) * (WIDTH - 1));
        int y = (int)lround((log_speed(&points[i]) - low) / span * (HEIGHT - 1));
        canvas[y][x] = '*';
        used[y] = x < used[y] ? used[y] : x + 1;
    }

    fprintf(results, "\n%*s\n", LABEL_WIDTH, "queries/s");
    for (int y = HEIGHT - 1; y >= 0; y--) {
        short_text label = count_text(llround(exp(low + span * y / (HEIGHT - 1))));
        fprintf(results, "%*s |%.*s\n", LABEL_WIDTH, y % (HEIGHT / 2) ? "" : label.text, used[y],
                canvas[y]);
    }
    memset(canvas[0], '-', WIDTH);
    fprintf(results, "%*s +%.*s\n", LABEL_WIDTH, "", WIDTH, canvas[0]);
    fprintf(results, "%*s  %-*.1f%-*s1.0\n", LABEL_WIDTH, "", WIDTH / 2 - 3, left, WIDTH / 2,
            "recall");
}
