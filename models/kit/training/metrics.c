#include "training/metrics.h"

#include <math.h>

static double number_at(const json_t *history, size_t row, int32_t column) {
    const json_t *cell = json_array_get(json_array_get(history, row), (size_t)column);
    return cell != NULL ? json_number_value(cell) : NAN;
}

static int32_t width_of(const json_t *history) {
    return (int32_t)json_array_size(json_array_get(history, 0));
}

static void add_table(buffer *text, const json_t *history, const char *const *names,
                      int32_t count) {
    buffer_print(text, "step\tepoch\trate\tgradient_norm");
    for (int32_t i = 0; i < width_of(history) - METRIC_FIGURES; i++) {
        buffer_print(text, "\t%s%s", i < count ? "" : "validation_", names[i % count]);
    }
    for (size_t row = 0; row < json_array_size(history); row++) {
        for (int32_t column = 0; column < width_of(history); column++) {
            buffer_print(text, "%c%.9g", column == 0 ? '\n' : '\t',
                         number_at(history, row, column));
        }
    }
    buffer_add(text, "\n", 1);
}

enum {
    PANEL_WIDTH = 340,
    PANEL_HEIGHT = 220,
    LEFT = 70,
    TOP = 30,
    WIDTH = 250,
    HEIGHT = 150,
    ACROSS = 3
};
static const char *const colours[] = {"#0072b2", "#d55e00"};

typedef struct panel {
    const char *title;
    int32_t columns[2]; /* of training and validation; the second may be past the last */
} panel;

static void add_panel(buffer *text, const json_t *history, panel shown, int32_t place) {
    const size_t rows = json_array_size(history);
    const double steps = number_at(history, rows - 1, METRIC_STEP);
    double least = INFINITY;
    double most = -INFINITY;
    for (size_t i = 0; i < 2 * rows; i++) {
        least = fmin(least, number_at(history, i / 2, shown.columns[i % 2]));
        most = fmax(most, number_at(history, i / 2, shown.columns[i % 2]));
    }
    const bool is_logarithmic = least > 0 && most > 20 * least;
    buffer_print(
        text,
        "<g transform='translate(%d %d)'><text y='-8' font-weight='bold'>%s%s</text>"
        "<rect width='%d' height='%d' fill='none' stroke='#999'/>"
        "<g text-anchor='end'><text x='-5' y='10'>%.3g</text><text x='-5' y='%d'>%.3g</text>"
        "<text x='%d' y='%d'>step %.0f</text></g><text y='%d'>0</text>\n",
        place % ACROSS * PANEL_WIDTH + LEFT, place / ACROSS * PANEL_HEIGHT + 2 * TOP, shown.title,
        is_logarithmic ? " (log scale)" : "", WIDTH, HEIGHT, most, HEIGHT, least, WIDTH,
        HEIGHT + 16, steps, HEIGHT + 16);
    for (int32_t curve = 0; curve < 2 && shown.columns[curve] < width_of(history); curve++) {
        buffer_print(text,
                     "<path fill='none' stroke-width='2' stroke-linecap='round' "
                     "stroke-linejoin='round' stroke='%s' d='",
                     colours[curve]);
        for (size_t row = 0; row < rows; row++) {
            const double y = number_at(history, row, shown.columns[curve]);
            const double height = most == least    ? 0.5
                                  : is_logarithmic ? log(y / least) / log(most / least)
                                                   : (y - least) / (most - least);
            buffer_print(text, "%c%.1f %.1f", row == 0 ? 'M' : 'L',
                         WIDTH * number_at(history, row, METRIC_STEP) / steps,
                         HEIGHT * (1 - height));
        }
        buffer_print(text, "h0'/>\n");
    }
    buffer_print(text, "</g>\n");
}

static void add_curves(buffer *text, const json_t *history, const char *const *names,
                       int32_t count) {
    buffer_print(text,
                 "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' "
                 "font-family='sans-serif' font-size='12'>\n"
                 "<rect width='100%%' height='100%%' fill='white'/><text x='%d' y='20' "
                 "fill='%s'>training</text>"
                 "<text x='%d' y='20' fill='%s'>%s</text>\n",
                 ACROSS * PANEL_WIDTH, (count + 1 + ACROSS) / ACROSS * PANEL_HEIGHT + TOP, LEFT,
                 colours[0], 2 * LEFT, colours[1],
                 width_of(history) > METRIC_FIGURES + count ? "validation" : "");
    for (int32_t i = 0; i < count; i++) {
        add_panel(text, history,
                  (panel){names[i], {METRIC_FIGURES + i, METRIC_FIGURES + count + i}}, i);
    }
    add_panel(text, history, (panel){"rate", {METRIC_RATE, INT32_MAX}}, count);
    add_panel(text, history, (panel){"gradient_norm", {METRIC_NORM, INT32_MAX}}, count + 1);
    buffer_print(text, "</svg>\n");
}

rt_status metrics_write(const training_folder *folder, const json_t *history,
                        const char *const *names, int32_t count, rt_error *error) {
    rt_status status = RT_OK;
    for (int32_t i = 0; i < 2 && status == RT_OK && json_array_size(history) > 0; i++) {
        buffer text = {0};
        (i == 0 ? add_table : add_curves)(&text, history, names, count);
        status = folder_write(folder, i == 0 ? "metrics.tsv" : "curves.svg", &text, error);
        buffer_free(&text);
    }
    return status;
}
