/* Every kind of distribution becomes a table of weights, so one way of drawing serves them all. */
#include "lengths.h"

#include "formats/histogram.h"
#include "rt/philox.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

typedef struct normal {
    double mean, deviation;
    int64_t least, most;
} normal;

/* The mixture of cfDNA-Gen's own example. */
static const normal maternal = {167, 12, 140, 220};
static const normal fetal = {144, 8, 100, 180};

static double *table_of(const lengths *from, origin source) {
    return from->tables + (int64_t)source * from->places;
}

/* A normal number, clipped to the bounds and then truncated. */
static void add_normal(normal shape, double *weights) {
    double below = 0;
    for (int64_t length = shape.least; length <= shape.most; length++) {
        const double above = (double)(length + 1) - shape.mean;
        double through = above > 0;
        if (shape.deviation > 0) {
            through = erfc(-above / shape.deviation * M_SQRT1_2) / 2;
        }
        through = length == shape.most ? 1 : through;
        /* Below the finest step of a draw, so the longest length is one that can come up. */
        weights[length] = through - below < 0x1p-53 ? 0 : through - below;
        below = through;
    }
}

/* Reads a decimal number that `after` follows, and returns what is past that; NULL if it cannot. */
static const char *read_number(const char *text, char after, double *number) {
    char *end;
    *number = strtod(text, &end);
    const bool is_decimal = end != text && strspn(text, " +-.0123456789eE") >= (size_t)(end - text);
    end += strspn(end, " ");
    return is_decimal && *end == after && isfinite(*number) ? end + (after != '\0') : NULL;
}

static rt_status weigh_normal(const rt_network *network, rt_setting setting, const char *numbers,
                              double *weights, rt_error *error) {
    normal shape = {.least = 1, .most = longest_fragment(network)};
    const char *rest = read_number(numbers, ',', &shape.mean);
    if (rest == NULL || read_number(rest, '\0', &shape.deviation) == NULL || shape.deviation < 0) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: expected normal:MEAN,DEVIATION, not '%.200s'",
                       setting.origin, setting.text);
    }
    RT_TRY(check_length(network, shape.mean, setting.origin, error));
    add_normal(shape, weights);
    return RT_OK;
}

static rt_status weigh(const rt_network *network, rt_setting setting, lengths *made,
                       rt_error *error) {
    static const char prefix[] = "normal:";
    double *weights = table_of(made, ORIGIN_NONE);
    double fixed;
    if (made->is_plasma) {
        if (longest_fragment(network) < maternal.most) {
            return RT_FAIL(error, RT_ERROR_INPUT,
                           "plasma has reads of up to %" PRId64
                           " bases, and this model makes at most %" PRId64
                           "; give another --length",
                           maternal.most, longest_fragment(network));
        }
        add_normal(maternal, table_of(made, ORIGIN_MATERNAL));
        add_normal(fetal, table_of(made, ORIGIN_FETAL));
        return RT_OK;
    }
    if (strncasecmp(setting.text, prefix, strlen(prefix)) == 0) {
        return weigh_normal(network, setting, setting.text + strlen(prefix), weights, error);
    }
    if (read_number(setting.text, '\0', &fixed) != NULL && fixed == floor(fixed)) {
        RT_TRY(check_length(network, fixed, setting.origin, error));
        weights[(int64_t)fixed] = 1;
        return RT_OK;
    }
    if (access(setting.text, F_OK) != 0) {
        return RT_FAIL(
            error, RT_ERROR_INPUT,
            "%s: expected a whole number, normal:MEAN,DEVIATION, plasma or a file that exists, "
            "not '%.200s'",
            setting.origin, setting.text);
    }
    made->is_file = true;
    return histogram_read(setting.text, "length", longest_fragment(network), weights, error);
}

rt_status lengths_make(const rt_network *network, rt_setting setting, double ff, lengths *made,
                       rt_error *error) {
    *made = (lengths){.is_plasma = strcasecmp(setting.text, "plasma") == 0,
                      .fetal_share = isnan(ff) ? 0 : ff,
                      .shortest = INT64_MAX,
                      .places = longest_fragment(network) + 1};
    made->tables = calloc((size_t)made->places, (ORIGIN_FETAL + 1) * sizeof *made->tables);
    if (made->tables == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    RT_TRY(weigh(network, setting, made, error));
    for (origin source = ORIGIN_NONE; source <= ORIGIN_FETAL; source++) {
        double *table = table_of(made, source);
        for (int64_t length = 1; length < made->places; length++) {
            if (table[length] > 0) {
                made->shortest = length < made->shortest ? length : made->shortest;
                made->longest = length > made->longest ? length : made->longest;
            }
            table[length] += table[length - 1];
        }
    }
    return RT_OK;
}

void lengths_free(lengths *made) { free(made->tables); }

double lengths_mean(const lengths *from) {
    const double *table = table_of(from, ORIGIN_NONE);
    double mean = 0;
    for (int64_t length = from->shortest; length <= from->longest; length++) {
        mean += (table[length] - table[length - 1]) / table[from->longest] * (double)length;
    }
    return mean;
}

/* In [0, 1), from 53 bits. */
static double fraction(uint32_t high, uint32_t low) {
    return (double)(((uint64_t)high << 32 | low) >> 11) * 0x1p-53;
}

int64_t lengths_draw(const lengths *from, uint64_t seed, uint64_t index, origin *source) {
    /* The sampler's counter, at a position that no read reaches. */
    const rt_philox_words counter = {{0, UINT32_MAX, (uint32_t)index, (uint32_t)(index >> 32)}};
    const rt_philox_words random = rt_philox(seed, counter);
    const bool is_fetal = fraction(random.word[0], random.word[1]) < from->fetal_share;
    *source = !from->is_plasma ? ORIGIN_NONE : is_fetal ? ORIGIN_FETAL : ORIGIN_MATERNAL;
    const double *table = table_of(from, *source);
    const double target = fraction(random.word[2], random.word[3]) * table[from->longest];
    int64_t length = from->shortest;
    while (length < from->longest && table[length] <= target) {
        length++;
    }
    return length;
}
