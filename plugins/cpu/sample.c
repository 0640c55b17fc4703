/* Gumbel-max sampling with top-p, a row at a time. Noise is drawn only for the tokens that are
 * kept.
 */
#include "cpu.h"
#include "order.h"
#include "rt/philox.h"

#include <math.h>

typedef struct draw {
    const float *logits;
    int64_t tokens;
    float temperature, top_p;
    uint64_t seed;
    rt_philox_words counter;
} draw;

/* More than −log(−log u), which is under −log(1 − u). Few tokens then need the logarithms. */
static float most_gain(float noise) {
    const float rest = 1 - noise;
    uint32_t bits;
    memcpy(&bits, &rest, sizeof bits);
    return 0.7F * (float)(127 - (int32_t)(bits >> 23)) + 0.01F;
}

static int32_t draw_token(draw row, float largest, uint64_t *ranked) {
    const bool keeps_all = row.top_p >= 1;
    float total = 0;
    if (!keeps_all) {
        order_descending(row.logits, 1, row.tokens, ranked);
        for (int64_t i = 0; i < row.tokens; i++) {
            total += expf((row.logits[i] - largest) / row.temperature);
        }
    }
    int32_t best = INT32_MAX;
    float best_score = -INFINITY;
    float before = 0;
    for (int64_t rank = 0; rank < row.tokens && (rank == 0 || before <= row.top_p); rank++) {
        const int32_t token = (int32_t)(keeps_all ? (uint64_t)rank : ranked[rank] & UINT32_MAX);
        const float z = (row.logits[token] - largest) / row.temperature;
        row.counter.word[0] = (uint32_t)token;
        const float noise = rt_philox_uniform(row.seed, row.counter);
        const float score = z + most_gain(noise) < best_score ? -INFINITY : z - logf(-logf(noise));
        if (score > best_score || (score == best_score && token < best)) {
            best = token;
            best_score = score;
        }
        before += keeps_all ? 0 : expf(z) / total;
    }
    return best;
}

static int32_t sample_row(draw row, uint64_t *ranked) {
    int32_t top = 0;
    for (int32_t i = 0; i < row.tokens; i++) {
        if (isnan(row.logits[i])) {
            return -1;
        }
        top = row.logits[i] > row.logits[top] ? i : top;
    }
    if (isinf(row.logits[top])) {
        return -1;
    }
    return row.temperature > 0 ? draw_token(row, row.logits[top], ranked) : top;
}

void cpu_sample(const cpu_step *step, cpu_worker *worker) {
    const cpu_tensor *logits = &step->in[RT_SAMPLE_LOGITS];
    const cpu_tensor *records = &step->in[RT_SAMPLE_RECORDS];
    const float *settings = step->in[RT_SAMPLE_SETTINGS].data;
    const cpu_range rows = team_share(worker, logits->extent[0]);
    for (int64_t row = rows.begin; row < rows.end; row++) {
        const uint64_t record = wide_at(records, row * records->stride[0]);
        const uint32_t position = (uint32_t)index_at(&step->in[RT_SAMPLE_POSITIONS], row);
        const draw given = {.logits = row_of(logits, row),
                            .tokens = logits->extent[1],
                            .temperature = settings[0],
                            .top_p = settings[1],
                            .seed = wide_at(&step->in[RT_SAMPLE_SEED], 0),
                            .counter = {{0, position, (uint32_t)record, (uint32_t)(record >> 32)}}};
        ((int32_t *)step->out.data)[row] = sample_row(given, own_workspace(step, worker));
    }
}
