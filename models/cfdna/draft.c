#include "draft.h"

#include <math.h>

/* For each order, how many observations the order below is worth. A long context is trusted soon,
 * since one that recurs is mostly in a repeat that the model knows. */
static const double backoffs[DRAFT_ORDER + 1] = {1e-3, 40, 40, 40, 40, 40, 15, 6, 1};

/* Where the tallies of the order with `count` contexts start */
static int32_t first_tally(int32_t count) { return (count - 1) / (BASE_COUNT - 1); }

void draft_learn(draft *table, int32_t context, int64_t known, const float logits[BASE_COUNT]) {
    /* More than 64 for each context would mostly cost the host time. */
    enum { MOST_OBSERVATIONS = 64 * DRAFT_CONTEXTS };
    if (table->observations >= MOST_OBSERVATIONS ||
        !isfinite(logits[0] + logits[1] + logits[2] + logits[3])) {
        return;
    }
    for (int32_t order = 0; order <= DRAFT_ORDER && order <= known; order++) {
        const int32_t count = 1 << 2 * order;
        draft_tally *tally = &table->tallies[first_tally(count) + context % count];
        tally->count++;
        for (int32_t base = 0; base < BASE_COUNT; base++) {
            tally->sums[base] += logits[base];
        }
    }
    table->observations++;
}

/* Each order's mean logits are smoothed towards those of the order below, so a context that is rare
 * or unseen has a fair guess from the first few bases on. Going down the rows lets one table hold
 * both. */
static void raise_order(const draft *table, int32_t order, float (*logits)[BASE_COUNT]) {
    const int32_t count = 1 << 2 * order;
    for (int32_t context = count - 1; context >= 0; context--) {
        const draft_tally *seen = &table->tallies[first_tally(count) + context];
        float *row = logits[context];
        memmove(row, logits[context & (count - 1) / BASE_COUNT], sizeof *logits);
        for (int32_t base = 0; seen->count > 0 && base < BASE_COUNT; base++) {
            row[base] = (float)((seen->sums[base] + backoffs[order] * row[base]) /
                                (seen->count + backoffs[order]));
        }
    }
}

bool draft_refresh_near(draft *table) {
    if (table->observations <= table->observations_in_near + table->observations_in_near / 16) {
        return false;
    }
    table->observations_in_near = table->observations;
    memset(table->near[0], 0, sizeof table->near[0]);
    for (int32_t order = 0; order <= NEAR_ORDER; order++) {
        raise_order(table, order, table->near);
    }
    return true;
}

bool draft_refresh_far(draft *table) {
    enum { FEWEST = 1024 };
    if (table->observations <
        table->observations_in_far + table->observations_in_far / 32 + FEWEST) {
        return false;
    }
    table->observations_in_far = table->observations;
    memcpy(table->far, table->near, sizeof table->near);
    for (int32_t order = NEAR_ORDER + 1; order <= DRAFT_ORDER; order++) {
        raise_order(table, order, table->far);
    }
    for (int32_t context = 0; context < DRAFT_CONTEXTS; context++) {
        for (int32_t base = 0; base < BASE_COUNT; base++) {
            table->far[context][base] -= table->near[context % NEAR_CONTEXTS][base];
        }
    }
    return true;
}
