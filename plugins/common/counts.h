#ifndef RT_PLUGINS_COUNTS_H
#define RT_PLUGINS_COUNTS_H

#include "rt/backend.h"

static inline int64_t divide_up(int64_t count, int64_t unit) { return (count + unit - 1) / unit; }
static inline int64_t round_up(int64_t count, int64_t unit) {
    return divide_up(count, unit) * unit;
}
static inline int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }

static inline int64_t power_at_least(int64_t count) {
    int64_t power = 1;
    while (power < count) {
        power *= 2;
    }
    return power;
}

/* Powers of two up to 64, and then two sizes an octave. */
static inline int64_t size_class(int64_t rows) {
    const int64_t power = power_at_least(rows);
    return power > 64 ? round_up(rows, power / 4) : power;
}

/* Each size costs a recording, and a padding row costs only its share of the products. With many
 * rows that share outweighs the recording, so there are eight sizes an octave. */
static inline int64_t gpu_bucket(rt_context *context, int64_t rows) {
    (void)context;
    return rows > 8192 ? round_up(rows, power_at_least(rows) / 16) : size_class(rows);
}

/* Cached attention takes its rows in tiles, and those of one slot in a tile share a pass over the
 * cache. If every slot has `longest_run` rows, the tiles fall on them. */
typedef struct decode_tile {
    int32_t rows;
    int32_t queries; /* that the kernel keeps in registers: 1, 4 or 8 */
} decode_tile;

static inline decode_tile decode_tile_for(int64_t longest_run, int64_t most_queries) {
    const int64_t run = longest_run > 0 ? longest_run : 8;
    const int32_t rows = (int32_t)divide_up(run, divide_up(run, most_queries));
    return (decode_tile){rows, rows == 1 ? 1 : rows <= 4 ? 4 : 8};
}

#endif
