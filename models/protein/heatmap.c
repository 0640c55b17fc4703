#include "heatmap.h"

#include "formats/names.h"

#include <inttypes.h>
#include <math.h>

/* By kind: charged, polar, small, aliphatic and aromatic */
static const char row_letters[] = "RKHDENQSTGPACVILMFYW";

enum {
    ROWS = sizeof row_letters - 1,
    CELL = 11,     /* pixels */
    COLUMNS = 100, /* of a band; a longer protein wraps */
    LEFT = 30,
    TOP = 84,
    BAND = (ROWS + 4) * CELL,
};

rt_status heatmap_start(heatmap *map, const sequence *wild_type, int64_t offset, rt_error *error) {
    const size_t count = (size_t)wild_type->count * ROWS;
    *map = (heatmap){wild_type, offset, malloc(count * sizeof(float))};
    for (size_t i = 0; map->scores != NULL && i < count; i++) {
        map->scores[i] = NAN;
    }
    return map->scores != NULL ? RT_OK : RT_FAIL_MEMORY(error);
}

void heatmap_add(heatmap *map, substitution site, float score) {
    const char *row = strchr(row_letters, esm_letter(site.to));
    if (row != NULL) {
        map->scores[(int64_t)site.index * ROWS + (row - row_letters)] = score;
    }
}

/* From red at −1 through white to blue at 1 */
static unsigned colour_of(float share) {
    static const float ends[2][3] = {{165, 15, 21}, {8, 81, 156}};
    unsigned colour = 0;
    for (int32_t channel = 0; channel < 3; channel++) {
        colour =
            colour << 8 | (unsigned)lroundf(255 + fabsf(share) * (ends[share > 0][channel] - 255));
    }
    return colour;
}

static void draw_legend(const heatmap *map, const char *method, float limit, buffer *text) {
    enum { STEPS = 10, Y = 38 };
    buffer_print(text, "<text x='%d' y='22' font-size='14' text-anchor='start'>", LEFT);
    buffer_add_escaped(text, map->wild_type->id);
    buffer_print(text, ": log p(mutant) − log p(wild type), %s</text>\n", method);
    for (int32_t step = -STEPS; step <= STEPS; step++) {
        const int32_t x = LEFT + (step + STEPS) * CELL;
        buffer_print(text, "<rect x='%d' y='%d' width='%d' height='%d' fill='#%06x'/>\n", x, Y,
                     CELL, CELL, colour_of((float)step / STEPS));
        if (step % STEPS == 0) {
            buffer_print(text, "<text x='%d.5' y='%d'>%g</text>\n", x + CELL / 2, Y + 2 * CELL,
                         (double)(limit * (float)step / STEPS));
        }
    }
    buffer_print(
        text, "<text x='%d' y='%d' text-anchor='start'>dot: wild type; grey: not scored</text>\n",
        LEFT + (2 * STEPS + 3) * CELL, Y + 9);
}

static void draw_column(const heatmap *map, int32_t index, float limit, buffer *text) {
    const int32_t x = LEFT + index % COLUMNS * CELL;
    const int32_t top = TOP + index / COLUMNS * BAND;
    const int64_t position = index + map->offset;
    const char from = esm_letter(map->wild_type->residues[index]);
    buffer_print(text, "<text x='%d.5' y='%d'>%c</text>\n", x + CELL / 2, top - 3, from);
    if (position % 10 == 0) {
        buffer_print(text, "<text x='%d.5' y='%d'>%" PRId64 "</text>\n", x + CELL / 2,
                     top + (ROWS + 1) * CELL, position);
    }
    for (int32_t row = 0; row < ROWS; row++) {
        const int32_t y = top + row * CELL;
        const float score = map->scores[(int64_t)index * ROWS + row];
        if (index % COLUMNS == 0) {
            buffer_print(text, "<text x='%d' y='%d'>%c</text>\n", LEFT - 8, y + 9,
                         row_letters[row]);
        }
        if (row_letters[row] == from) {
            buffer_print(text, "<circle cx='%d.5' cy='%d.5' r='1.5'/>\n", x + CELL / 2,
                         y + CELL / 2);
        } else if (isnan(score)) {
            buffer_print(text, "<rect x='%d' y='%d' width='%d' height='%d' fill='#ccc'/>\n", x, y,
                         CELL, CELL);
        } else {
            buffer_print(text,
                         "<rect x='%d' y='%d' width='%d' height='%d' fill='#%06x'><title>%c%" PRId64
                         "%c %.2f</title></rect>\n",
                         x, y, CELL, CELL, colour_of(score / limit), from, position,
                         row_letters[row], (double)score);
        }
    }
}

void heatmap_draw(const heatmap *map, const char *method, buffer *text) {
    enum { NARROWEST = 60 /* columns, for the title */ };
    const int32_t count = map->wild_type->count;
    float limit = 1;
    for (int64_t i = 0; i < (int64_t)count * ROWS; i++) {
        limit = fmaxf(limit, ceilf(fabsf(map->scores[i])));
    }
    const int32_t width = 2 * LEFT + CELL * (count > COLUMNS     ? COLUMNS
                                             : count < NARROWEST ? NARROWEST
                                                                 : count);
    const int32_t height = TOP + (count + COLUMNS - 1) / COLUMNS * BAND - CELL;
    buffer_print(
        text,
        "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' viewBox='0 0 %d %d' "
        "font-family='sans-serif' font-size='10' text-anchor='middle' "
        "shape-rendering='crispEdges'>\n"
        "<rect width='100%%' height='100%%' fill='white'/>\n",
        width, height, width, height);
    draw_legend(map, method, limit, text);
    for (int32_t index = 0; index < count; index++) {
        draw_column(map, index, limit, text);
    }
    buffer_print(text, "</svg>\n");
}
