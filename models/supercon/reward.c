#include "reward.h"

#include <math.h>
#include <stdlib.h>

static double penalty_for(int32_t found, int32_t wanted, bool is_inside) {
    if (wanted >= TOKEN_ZERO && is_inside) {
        const double digit = fmin(fmax(found - TOKEN_ZERO, 0), 9);
        return 10 * (1 + 2 * fabs(digit - (wanted - TOKEN_ZERO)) / 9);
    }
    return wanted == TOKEN_OPEN || wanted == TOKEN_CLOSE || wanted == TOKEN_SLASH ? 5 : 0;
}

double reward_for(const spelt *sample, const formula *target) {
    static const double for_misses[] = {100, 50, 25, 10};
    const int32_t span = sample->length - 1;
    int32_t misses = 0;
    double penalty = 0;
    bool is_inside = false;
    for (int32_t at = 1; at <= span; at++) {
        const int32_t wanted = target->tokens[at];
        is_inside = wanted == TOKEN_OPEN || (is_inside && wanted != TOKEN_CLOSE);
        if (sample->tokens[at] != wanted) {
            misses++;
            penalty += penalty_for(sample->tokens[at], wanted, is_inside);
        }
    }
    if (misses < 4) {
        return for_misses[misses] - penalty;
    }
    /* An END that is not within the span counts as just past it. */
    const int32_t own_end = span - (sample->tokens[span] == TOKEN_END);
    const int32_t right_end = target->length - 2 < span ? target->length - 2 : span;
    return fmin(fmax(span - 1.5 * misses - 2 * abs(own_end - right_end) - penalty, -100), 5);
}
