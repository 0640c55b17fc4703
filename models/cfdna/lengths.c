/* Every kind of distribution becomes a table of weights, so one way of drawing serves them all. */
#include "lengths.h"

#include "draws.h"
#include "formats/histogram.h"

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

static rt_status weigh_normal(const rt_network *network, rt_setting setting, const char *numbers,
                              double *weights, rt_error *error) {
    normal shape = {.least = 1, .most = longest_fragment(network)};
    if (!parse_pair(numbers, &shape.mean, &shape.deviation) || shape.deviation < 0) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: expected normal:MEAN,DEVIATION, not '%.200s'",
                       setting.origin, setting.text);
    }
    RT_TRY(check_length(network, shape.mean, setting.origin, error));
    add_normal(shape, weights);
    return RT_OK;
}

static rt_status weigh_file(const char *path, length_rules rules, histogram *found,
                            rt_error *error) {
    RT_TRY(histogram_read(path, found, rules.observer, error));
    if (found->outside_line == 0) {
        return RT_OK;
    }
    const double total = found->inside + found->outside;
    char share[96];
    if (found->outside == floor(found->outside) && total == floor(total)) {
        snprintf(share, sizeof share, "%.15g of %.15g fragments", found->outside, total);
    } else {
        snprintf(share, sizeof share, "%.3g%% of the fragments", 100 * found->outside / total);
    }
    if (rules.drops_out_of_range && found->inside > 0) {
        rt_say(rules.observer, RT_WARNING,
               "%s: left out %s, which are not 1 to %" PRId64 " bases long", path, share,
               found->most);
        return RT_OK;
    }
    return RT_FAIL(error, RT_ERROR_INPUT,
                   "%s:%" PRIu64 ": the length must be from 1 to %" PRId64 ", not %.15g; %s%s",
                   path, found->outside_line, found->most, found->first_outside,
                   found->inside > 0 ? "--drop-out-of-range would leave out " : "none is in range",
                   found->inside > 0 ? share : "");
}

static rt_status weigh(const rt_network *network, rt_setting setting, length_rules rules,
                       lengths *distribution, rt_error *error) {
    double *weights = table_of(distribution, ORIGIN_NONE);
    double fixed;
    if (distribution->is_plasma) {
        if (longest_fragment(network) < maternal.most) {
            return RT_FAIL(error, RT_ERROR_INPUT,
                           "plasma has reads of up to %" PRId64
                           " bases, and this model makes at most %" PRId64
                           "; give another --length",
                           maternal.most, longest_fragment(network));
        }
        add_normal(maternal, table_of(distribution, ORIGIN_MATERNAL));
        add_normal(fetal, table_of(distribution, ORIGIN_FETAL));
        return RT_OK;
    }
    const char *numbers = parse_name(setting.text, "normal");
    if (numbers != NULL) {
        return weigh_normal(network, setting, numbers, weights, error);
    }
    if (parse_number(setting.text, &fixed) && fixed == floor(fixed)) {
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
    distribution->is_file = true;
    return weigh_file(
        setting.text, rules,
        &(histogram){.most = longest_fragment(network), .weights = weights, .rules = rules.reading},
        error);
}

rt_status lengths_make(const rt_network *network, rt_setting setting, length_rules rules,
                       lengths *distribution, rt_error *error) {
    *distribution = (lengths){.is_plasma = strcasecmp(setting.text, "plasma") == 0,
                              .shortest = INT64_MAX,
                              .places = longest_fragment(network) + 1};
    distribution->tables =
        calloc((size_t)distribution->places, ORIGIN_COUNT * sizeof *distribution->tables);
    if (distribution->tables == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    RT_TRY(weigh(network, setting, rules, distribution, error));
    for (origin source = ORIGIN_NONE; source < ORIGIN_COUNT; source++) {
        double *table = table_of(distribution, source);
        for (int64_t length = 1; length < distribution->places; length++) {
            if (table[length] > 0) {
                distribution->shortest =
                    length < distribution->shortest ? length : distribution->shortest;
                distribution->longest =
                    length > distribution->longest ? length : distribution->longest;
            }
            table[length] += table[length - 1];
        }
    }
    return RT_OK;
}

void lengths_free(lengths *distribution) { free(distribution->tables); }

double lengths_mean(const lengths *from) {
    const double *table = table_of(from, ORIGIN_NONE);
    double mean = 0;
    for (int64_t length = from->shortest; length <= from->longest; length++) {
        mean += (table[length] - table[length - 1]) / table[from->longest] * (double)length;
    }
    return mean;
}

int64_t lengths_draw(const lengths *from, uint64_t seed, uint64_t index, double ff,
                     origin *source) {
    const rt_philox_words random = draw_words(seed, index, DRAW_LENGTH, 0);
    if (from->is_plasma && *source == ORIGIN_NONE) {
        *source = !isnan(ff) && draw_fraction(random.word) < ff ? ORIGIN_FETAL : ORIGIN_MATERNAL;
    }
    const double *table = table_of(from, from->is_plasma ? *source : ORIGIN_NONE);
    const double target = draw_fraction(random.word + 2) * table[from->longest];
    int64_t length = from->shortest;
    while (length < from->longest && table[length] <= target) {
        length++;
    }
    return length;
}
