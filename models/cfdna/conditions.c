#include "conditions.h"

#include <inttypes.h>
#include <math.h>

const rt_option option_gc =
    RT_OPTION("gc", .type = RT_OPTION_NUMBER, .placeholder = "X|none", .fallback = "0.42",
              .words = "none", .most = 1, .help = "the target GC fraction");
const rt_option option_ff =
    RT_OPTION("ff", .type = RT_OPTION_NUMBER, .placeholder = "X|none", .fallback = "0.10",
              .words = "none", .most = 1, .help = "the fetal fraction");

enum { FIRST_LENGTH_TOKEN = 7, FIRST_GC_TOKEN = 27, FIRST_FF_TOKEN = 47, LAST_BIN = 19 };

conditions conditions_from(const rt_config *config, const char *section) {
    const rt_setting gc = rt_config_get(config, section, &option_gc);
    const rt_setting ff = rt_config_get(config, section, &option_ff);
    return (conditions){0, gc.word < 0 ? gc.number : NAN, ff.word < 0 ? ff.number : NAN};
}

rt_status check_length(const rt_network *network, double length, const char *origin,
                       rt_error *error) {
    if (length >= 1 && length <= (double)longest_fragment(network)) {
        return RT_OK;
    }
    return RT_FAIL(error, RT_ERROR_INPUT,
                   "%s: this model makes reads of 1 to %" PRId64 " bases, not %.15g", origin,
                   longest_fragment(network), length);
}

static int32_t bin(double place) { return (int32_t)fmin(fmax(place, 0), LAST_BIN); }

/* The weights were trained on bins worked out in double, with a true division. That puts 0.41 and a
 * few other edges one bin low, so the arithmetic must stay as it is. */
int32_t conditions_prompt(const conditions *given, int32_t tokens[LONGEST_PROMPT]) {
    static const double ff_edges[] = {0.02, 0.04, 0.06, 0.08, 0.10, 0.12, 0.14, 0.16,
                                      0.18, 0.20, 0.22, 0.25, 0.28, 0.32, 0.36, 0.40};
    int32_t count = 0;
    tokens[count++] = FIRST_LENGTH_TOKEN + bin((double)(given->length - 50) / 10);
    if (!isnan(given->gc)) {
        tokens[count++] = FIRST_GC_TOKEN + bin((given->gc - 0.25) / 0.02);
    }
    if (!isnan(given->ff)) {
        tokens[count] = FIRST_FF_TOKEN;
        for (size_t i = 0; i < sizeof ff_edges / sizeof ff_edges[0]; i++) {
            tokens[count] += ff_edges[i] <= given->ff;
        }
        count++;
    }
    tokens[count++] = TOKEN_BOS;
    return count;
}

void conditions_features(const rt_network *network, const conditions *given,
                         float features[FEATURE_COUNT]) {
    features[FEATURE_LENGTH] = (float)given->length / (float)network->length_scale;
    features[FEATURE_GC] = isnan(given->gc) ? 0 : 5 * ((float)given->gc - 0.42F);
    features[FEATURE_FF] = isnan(given->ff) ? 0 : 10 * ((float)given->ff - 0.10F);
    features[FEATURE_HAS_GC] = isnan(given->gc) ? 0.0F : 1.0F;
    features[FEATURE_HAS_FF] = isnan(given->ff) ? 0.0F : 1.0F;
}
