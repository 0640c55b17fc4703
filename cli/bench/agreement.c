#include "agreement.h"

#include <math.h>

static rt_status append(growing *list, const void *items, size_t count, size_t size,
                        rt_error *error) {
    if (list->data == NULL || list->count + count > list->room) {
        const size_t room = (list->count + count) / 2 * 3 + 16;
        void *data = realloc(list->data, room * size);
        if (data == NULL) {
            return RT_FAIL_MEMORY(error);
        }
        *list = (growing){data, list->count, room};
    }
    memcpy((char *)list->data + list->count * size, items, count * size);
    list->count += count;
    return RT_OK;
}

static rt_status fail_unequal(rt_error *error) {
    return RT_FAIL(error, RT_ERROR_INPUT, "the two runs gave different numbers of results");
}

/* Rows */

static size_t top_of(const float *logits, size_t count) {
    size_t top = 0;
    for (size_t i = 1; i < count; i++) {
        top = logits[i] > logits[top] ? i : top;
    }
    return top;
}

static double log_total(const float *logits, size_t count) {
    const double peak = logits[top_of(logits, count)];
    double total = 0;
    for (size_t i = 0; i < count; i++) {
        total += exp(logits[i] - peak);
    }
    return peak + log(total);
}

/* KL(reference ‖ found), in nats */
static double divergence(const float *reference, const float *found, size_t count) {
    const double shifts[] = {log_total(reference, count), log_total(found, count)};
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        const double log_chance = reference[i] - shifts[0];
        sum += exp(log_chance) * (log_chance - (found[i] - shifts[1]));
    }
    return sum;
}

/* NaN if either is all zeros. */
static double cosine(const float *a, const float *b, size_t count) {
    double sums[3] = {0};
    for (size_t i = 0; i < count; i++) {
        sums[0] += (double)a[i] * b[i];
        sums[1] += (double)a[i] * a[i];
        sums[2] += (double)b[i] * b[i];
    }
    return sums[0] / sqrt(sums[1] * sums[2]);
}

static rt_status compare_row(agreement *state, rt_error *error) {
    const size_t count = state->reference.count;
    if (count > state->held.count - state->used) {
        return fail_unequal(error);
    }
    const float *reference = state->reference.data;
    const float *found = (const float *)state->held.data + state->used;
    const double distance = state->kind == RESULT_LOGITS ? divergence(reference, found, count)
                                                         : 1 - cosine(reference, found, count);
    state->sum += distance;
    state->worst = fmax(state->worst, distance);
    state->same_tops += top_of(reference, count) == top_of(found, count);
    state->rows++;
    state->used += count;
    state->reference.count = 0;
    return RT_OK;
}

/* Reading */

/* A line of labels has no number, and nor has a row that was skipped. */
static rt_status take_line(agreement *state, const char *line, rt_error *error) {
    if (state->kind == RESULT_SCORES) {
        /* A quoted cell may go on in the next line. A quote within a plain cell opens none. */
        for (const char *at = line; (at = strchr(at, '"')) != NULL; at++) {
            state->is_in_quotes =
                !state->is_in_quotes && (at == line || strchr("\t,;\"", at[-1]) != NULL);
        }
        if (state->is_in_quotes) {
            return RT_OK;
        }
        for (const char *next; (next = strpbrk(line, "\t,;")) != NULL;) {
            line = next + 1;
        }
        if (!state->is_past_header) {
            state->is_past_header = strcmp(line, "rt_score") == 0;
            return RT_OK;
        }
    }
    for (int32_t i = 0; i < state->labels; i++) {
        line += strcspn(line, "\t");
        line += *line == '\t';
    }
    growing *list = state->is_reference ? &state->reference : &state->held;
    for (char *end;; line = end) {
        const float number = strtof(line, &end);
        if (end == line) {
            break;
        }
        RT_TRY(append(list, &number, 1, sizeof number, error));
    }
    const bool is_row = state->kind != RESULT_SCORES && state->reference.count > 0;
    return is_row ? compare_row(state, error) : RT_OK;
}

rt_status agreement_write(void *context, const void *data, size_t bytes, rt_error *error) {
    agreement *state = context;
    for (const char *at = data, *end = at + bytes; at < end;) {
        const char *newline = memchr(at, '\n', (size_t)(end - at));
        const char *next = newline != NULL ? newline + 1 : end;
        RT_TRY(append(&state->line, at, (size_t)(next - at), 1, error));
        at = next;
        if (newline != NULL) {
            ((char *)state->line.data)[state->line.count - 1] = '\0';
            state->line.count = 0;
            RT_TRY(take_line(state, state->line.data, error));
        }
    }
    return RT_OK;
}

/* Scores */

static int by_value(const void *a, const void *b) {
    const float first = **(float *const *)a;
    const float second = **(float *const *)b;
    return (first > second) - (first < second);
}

/* Replaces each by its rank less the mean rank. Ties share the mean of theirs. */
static rt_status rank(float *scores, size_t count, rt_error *error) {
    float **order = calloc(count + 1, sizeof *order);
    if (order == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    for (size_t i = 0; i < count; i++) {
        order[i] = &scores[i];
    }
    qsort(order, count, sizeof *order, by_value);
    for (size_t first = 0, end = 1; first < count; first = end++) {
        while (end < count && *order[end] == *order[first]) {
            end++;
        }
        for (size_t i = first; i < end; i++) {
            *order[i] = (float)(((double)(first + end) - (double)count) / 2);
        }
    }
    free(order);
    return RT_OK;
}

static rt_status conclude_scores(agreement *state, figure *figures, rt_error *error) {
    float *reference = state->reference.data;
    float *found = state->held.data;
    const size_t count = state->held.count;
    state->rows = count;
    for (size_t i = 0; i < count; i++) {
        const double change = fabs((double)reference[i] - found[i]);
        state->worst = change > state->worst ? change : state->worst;
    }
    RT_TRY(rank(reference, count, error));
    RT_TRY(rank(found, count, error));
    figures[0] = (figure){"spearman", "Spearman", cosine(reference, found, count)};
    figures[1] = (figure){"largest_change", "largest change", state->worst};
    return RT_OK;
}

rt_status agreement_conclude(agreement *state, figure figures[MOST_FIGURES], rt_error *error) {
    if (state->used + state->reference.count != state->held.count) {
        return fail_unequal(error);
    }
    if (state->kind == RESULT_SCORES) {
        return conclude_scores(state, figures, error);
    }
    const double rows = (double)state->rows;
    if (state->kind == RESULT_LOGITS) {
        figures[0] = (figure){"mean_kl", "mean KL, nats", state->sum / rows};
        figures[1] = (figure){"largest_kl", "largest KL", state->worst};
        figures[2] = (figure){"top_1_agreement", "same top token", (double)state->same_tops / rows};
    } else {
        figures[0] = (figure){"mean_cosine", "mean cosine", 1 - state->sum / rows};
        figures[1] = (figure){"least_cosine", "least cosine", 1 - state->worst};
    }
    return RT_OK;
}

void agreement_free(agreement *state) {
    free(state->line.data);
    free(state->held.data);
    free(state->reference.data);
}
