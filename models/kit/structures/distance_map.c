#include "structures/distance_map.h"

#include "formats/names.h"

enum { MOST_CELLS = 250, SIDE = 500, LEFT = 50, TOP = 60, SHADES = 9, SHADE_STEP = 5 /* Å */ };

static const char *const colours[SHADES] = {"08306b", "08519c", "2171b5", "4292c6", "6baed6",
                                            "9ecae1", "c6dbef", "deebf7", "f7fbff"};

static uint8_t shade_of(const point *points, int32_t count, int32_t span, int32_t row,
                        int32_t column) {
    double least = (SHADES - 1) * SHADE_STEP;
    for (int32_t i = row * span; i < count && i < (row + 1) * span; i++) {
        for (int32_t j = column * span; j < count && j < (column + 1) * span; j++) {
            least = fmin(least, point_distance(points[i], points[j]));
        }
    }
    return (uint8_t)(least / SHADE_STEP);
}

/* A path for each shade, of a line for each run of cells. The palest is the background. */
static void draw_cells(buffer *text, const point *points, int32_t count) {
    const int32_t span = (count - 1) / MOST_CELLS + 1;
    const int32_t cells = (count - 1) / span + 1;
    uint8_t shades[MOST_CELLS][MOST_CELLS];
    for (int32_t row = 0; row < cells; row++) {
        for (int32_t column = 0; column <= row; column++) {
            shades[row][column] = shades[column][row] = shade_of(points, count, span, row, column);
        }
    }
    const double shown = (double)count / span;
    buffer_print(text,
                 "<svg x='%d' y='%d' width='%d' height='%d' viewBox='0 -0.5 %g %g' "
                 "shape-rendering='crispEdges'>\n"
                 "<rect y='-0.5' width='%d' height='%d' fill='#%s'/>\n",
                 LEFT, TOP, SIDE, SIDE, shown, shown, cells, cells, colours[SHADES - 1]);
    for (int32_t shade = 0; shade < SHADES - 1; shade++) {
        buffer_print(text, "<path stroke='#%s' d='M0 0", colours[shade]);
        for (int32_t row = 0; row < cells; row++) {
            for (int32_t first = 0, end = 0; first < cells; first = end) {
                while (end < cells && shades[row][end] == shades[row][first]) {
                    end++;
                }
                if (shades[row][first] == shade) {
                    buffer_print(text, "M%d %dh%d", first, row, end - first);
                }
            }
        }
        buffer_print(text, "'/>\n");
    }
    buffer_print(text,
                 "</svg>\n<rect x='%d' y='%d' width='%d' height='%d' fill='none' stroke='#888'/>\n",
                 LEFT, TOP, SIDE, SIDE);
}

static void draw_scales(buffer *text, int32_t count) {
    enum { SWATCH = 24, MOST_TICKS = 10 };
    int32_t step = 1;
    for (int32_t i = 0; count / step > MOST_TICKS; i++) {
        step = i % 3 == 1 ? step / 2 * 5 : step * 2;
    }
    for (int32_t number = step; number <= count; number += step) {
        const double place = (number - 0.5) * SIDE / count;
        buffer_print(text,
                     "<text x='%.1f' y='%d' text-anchor='middle'>%d</text>\n<text x='%d' y='%.1f' "
                     "text-anchor='end'>%d</text>\n",
                     LEFT + place, TOP - 6, number, LEFT - 6, TOP + place + 4, number);
    }
    for (int32_t shade = 0; shade < SHADES; shade++) {
        const int32_t top = TOP + shade * SWATCH;
        buffer_print(text,
                     "<rect x='%d' y='%d' width='14' height='%d' fill='#%s'/>\n<text x='%d' "
                     "y='%d'>%d Å</text>\n",
                     LEFT + SIDE + 14, top, SWATCH, colours[shade], LEFT + SIDE + 32, top + 4,
                     shade * SHADE_STEP);
    }
}

void distance_map_draw(buffer *text, const char *id, const point *points, int32_t count) {
    buffer_print(
        text,
        "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' font-family='sans-serif' "
        "font-size='11'>\n"
        "<rect width='100%%' height='100%%' fill='white'/>\n<text x='%d' y='26' font-size='14'>",
        LEFT + SIDE + 75, TOP + SIDE + 20, LEFT);
    buffer_add_escaped(text, id);
    buffer_print(text, ": predicted distances between C1′ atoms, by residue</text>\n");
    draw_cells(text, points, count);
    draw_scales(text, count);
    buffer_print(text, "</svg>\n");
}
