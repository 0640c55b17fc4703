#include "windows.h"

#include <math.h>

const rt_option window_state = RT_OPTION(
    "state", .type = RT_OPTION_WORD, .words = "as_released|legacy_raw_v1|l2_normalized_v2",
    .help = "how rows become a state; by default as the model says, or legacy_raw_v1");
const rt_option window_radius = RT_OPTION(
    "radius", .type = RT_OPTION_INTEGER, .placeholder = "TOKENS", .fallback = "8", .least = 0,
    .most = 1 << 20, .help = "the state is the mean of this many on each side");

int64_t window_start(const edit *change, int32_t size) {
    const int64_t centred = change->start - size / 2;
    const int64_t latest = change->in.length - size;
    const int64_t start = centred < latest ? centred : latest;
    return start > change->in.first ? start : change->in.first;
}

rt_status window_read(const reference *genome, const edit *change, int32_t size, char *window,
                      rt_error *error) {
    const int64_t known = change->in.length - change->in.first;
    memset(window, 'A', (size_t)size);
    return reference_read(genome, &change->in, window_start(change, size),
                          size < known ? size : known, window, error);
}

/* Bases that the alleles share keep the reference's own letters, which may be ambiguous ones. */
void window_edit(const char *window, const edit *change, int32_t size, char *edited) {
    const int64_t locus = change->start - window_start(change, size);
    const int64_t refs = (int64_t)strlen(change->ref);
    const int64_t removed = refs < size - locus ? refs : size - locus;
    const int64_t added = (int64_t)strlen(change->alt);
    const int64_t shift = locus < size / 2 ? 0 : added - removed;
    for (int64_t i = 0; i < size; i++) {
        const int64_t within = i + shift - locus;
        const bool is_new = within >= 0 && within < added &&
                            (within >= removed || change->alt[within] != change->ref[within]);
        const int64_t from = locus + (within < added ? within : within - added + removed);
        edited[i] = (char)(is_new                     ? change->alt[within]
                           : from >= 0 && from < size ? window[from]
                                                      : 'N');
    }
}

int32_t window_words(const llama *network, const char *window, int32_t size, int32_t *tokens) {
    static const int8_t digits[UINT8_MAX + 1] = {
        ['A'] = 1, ['T'] = 2, ['C'] = 3, ['G'] = 4, ['a'] = 1, ['t'] = 2, ['c'] = 3, ['g'] = 4};
    int32_t count = 0;
    for (int32_t first = 0; first < size; first += WORD_SIZE) {
        int32_t word = 0;
        bool is_known = true;
        for (int32_t i = first; i < first + WORD_SIZE; i++) {
            const int32_t digit = i < size ? digits[(uint8_t)window[i]] - 1 : 0;
            word = 4 * word + digit;
            is_known &= digit >= 0;
        }
        tokens[count++] =
            (int32_t)network->dna_start + (is_known ? DNA_FIRST_WORD + word : DNA_UNKNOWN);
    }
    return count;
}

void window_tokens(const llama *network, const char *window, int32_t size, int32_t *tokens) {
    tokens[0] = network->tokens.start;
    tokens[1 + window_words(network, window, size, tokens + 1)] = network->tokens.end;
}

row_span window_pooled_rows(pooling how, int64_t locus, int32_t size) {
    const int32_t tokens = window_token_count(size);
    if (how.radius < 0 || locus < 0) {
        return (row_span){0, tokens};
    }
    const int32_t tags = how.mode != STATE_AS_RELEASED;
    const int32_t centre = tags + (int32_t)locus / WORD_SIZE;
    return (row_span){centre - how.radius > tags ? centre - how.radius : tags,
                      centre + how.radius < tokens - tags ? centre + how.radius + 1
                                                          : tokens - tags};
}

void sum_rows(const float *values, int32_t count, int64_t width, double *sum) {
    memset(sum, 0, (size_t)width * sizeof *sum);
    for (int32_t row = 0; row < count; row++, values += width) {
        for (int64_t i = 0; i < width; i++) {
            sum[i] += (double)values[i];
        }
    }
}

void state_from_sum(pooling how, int32_t count, int64_t width, double *sum) {
    double squares = 0;
    for (int64_t i = 0; i < width; i++) {
        squares += sum[i] * sum[i];
    }
    const double divisor = how.mode == STATE_NORMALISED && squares > 0 ? sqrt(squares) : count;
    for (int64_t i = 0; i < width; i++) {
        sum[i] /= divisor;
    }
}
