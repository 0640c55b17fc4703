#include "draft.h"

#include <math.h>

/* How many lessons the context that is one base shorter counts for. */
static const double backoff = 10;

void draft_learn(draft *table, int32_t context, const float logits[BASE_COUNT]) {
    if (!isfinite(logits[0] + logits[1] + logits[2] + logits[3])) {
        return;
    }
    draft_tally *tally = &table->tallies[context];
    tally->count++;
    for (int32_t base = 0; base < BASE_COUNT; base++) {
        tally->sums[base] += logits[base];
    }
    table->lessons++;
}

/* Of every context that ends as `ending` does, among `count` endings. */
static draft_tally tally_of(const draft *table, int32_t ending, int32_t count) {
    draft_tally total = {0};
    for (int32_t context = ending; context < DRAFT_CONTEXTS; context += count) {
        total.count += table->tallies[context].count;
        for (int32_t base = 0; base < BASE_COUNT; base++) {
            total.sums[base] += table->tallies[context].sums[base];
        }
    }
    return total;
}

/* Each order's mean logits lean on those of the order below, so a context that is rare or unseen
 * has a fair guess from the first few bases on. Going down the rows lets one table hold both. */
void draft_refresh(draft *table) {
    if (table->lessons <= table->lessons_in_logits + table->lessons_in_logits / 16) {
        return;
    }
    table->lessons_in_logits = table->lessons;
    for (int32_t count = 1, shorter = 1; count <= DRAFT_CONTEXTS; count *= BASE_COUNT) {
        for (int32_t ending = count - 1; ending >= 0; ending--) {
            const draft_tally seen = tally_of(table, ending, count);
            for (int32_t base = 0; base < BASE_COUNT; base++) {
                const double prior = count > 1 ? table->logits[ending % shorter][base] : 0;
                table->logits[ending][base] =
                    (float)((seen.sums[base] + backoff * prior) / (seen.count + backoff));
            }
        }
        shorter = count;
    }
}
