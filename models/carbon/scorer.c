#include "scorer.h"

#include "windows.h"

#include <math.h>

/* A branch's keys are copied for it, so they count towards a batch too. */
enum { KEYS_PER_TOKEN = 16, LONGEST_USUAL_ALLELE = 16 };

/* An allele in the batch. Its sequence has tokens [0, end), of which [0, shared) are the trunk's.
 */
typedef struct branch {
    allele *of;
    int32_t shared, end;
    int32_t first_pooled;
    int32_t trunk_pick, own_pick, picks;
} branch;

void scorer_submit(scorer *scores, allele *next) {
    const edit *change = &next->change;
    const bool is_clamped =
        window_start(change, scores->size) != change->start - scores->size / 2 ||
        change->in.length < scores->size;
    const bool is_long =
        strlen(change->ref) > LONGEST_USUAL_ALLELE || strlen(change->alt) > LONGEST_USUAL_ALLELE;
    next->flags = (is_clamped ? FLAG_CLAMPED : 0U) | (is_long ? FLAG_LONG : 0U);
    *(scores->waiting != NULL ? &scores->last_waiting->next_waiting : &scores->waiting) = next;
    scores->last_waiting = next;
    scores->waiting_count++;
}

static bool is_likelihood(const scorer *scores) { return scores->packed.what == YIELD_CHANCES; }
static int32_t *edited_tokens(const scorer *scores) {
    return scores->tokens + window_token_count(scores->size);
}
static branch *branches_of(const scorer *scores) { return (branch *)(void *)scores->branches.data; }
static size_t count_branches(const scorer *scores) {
    return scores->branches.size / sizeof(branch);
}

/* Leaves the edited window's tokens in place. The closing tag is only ever a target. */
static branch plan_branch(const scorer *scores, allele *each) {
    const int32_t words = window_token_count(scores->size) - 2;
    char *edited = scores->letters + scores->size;
    window_edit(scores->letters, &each->change, scores->size, edited);
    window_tokens(scores->packed.network, edited, scores->size, edited_tokens(scores));
    const int32_t centre =
        1 + (int32_t)(each->change.start - window_start(&each->change, scores->size)) / WORD_SIZE;
    branch made = {.of = each,
                   .end = words + 1,
                   .first_pooled = centre > scores->radius ? centre - scores->radius : 1};
    made.end = !is_likelihood(scores) && centre + scores->radius < words
                   ? centre + scores->radius + 1
                   : made.end;
    while (made.shared < made.end &&
           scores->tokens[made.shared] == edited_tokens(scores)[made.shared]) {
        made.shared++;
    }
    return made;
}

/* Rows that the two windows share cancel, in a mean as in a sum. For a likelihood, the trunk's rows
 * from `picked_from` on have the picks from `trunk_picks` on. */
static void add_branch(scorer *scores, branch *made, int32_t trunk, int32_t picked_from,
                       int32_t trunk_picks) {
    batch *packed = &scores->packed;
    const int32_t *tokens = edited_tokens(scores);
    if (made->shared == made->end) {
        made->of->flags |= FLAG_UNSEEN;
        return;
    }
    const int32_t own = batch_add(packed, tokens, made->end, made->shared, trunk);
    const int32_t first = is_likelihood(scores)               ? made->shared - 1
                          : made->shared > made->first_pooled ? made->shared
                                                              : made->first_pooled;
    made->picks = made->end - first;
    made->own_pick = batch_count(packed, IN_PICKS);
    for (int32_t row = first; row < made->end; row++) {
        batch_pick(packed, (row < made->shared ? trunk : own) + row, tokens[row + 1]);
    }
    made->trunk_pick =
        is_likelihood(scores) ? trunk_picks + first - picked_from : batch_count(packed, IN_PICKS);
    for (int32_t row = first; !is_likelihood(scores) && row < made->end; row++) {
        batch_pick(packed, trunk + row, 0);
    }
}

static bool have_one_window(const scorer *scores, const edit *a, const edit *b) {
    return a->in.name == b->in.name &&
           window_start(a, scores->size) == window_start(b, scores->size);
}

/* Adds the next alleles that have one window and fit; none if the first does not. */
static rt_status add_window(scorer *scores, bool *is_full, rt_error *error) {
    batch *packed = &scores->packed;
    const edit *leader = &scores->waiting->change;
    RT_TRY(window_read(scores->genome, leader, scores->size, scores->letters, error));
    window_tokens(packed->network, scores->letters, scores->size, scores->tokens);
    const size_t first = count_branches(scores);
    int64_t tokens = batch_count(packed, IN_TOKENS);
    int64_t keys = batch_count(packed, IN_KEY_ROWS);
    int32_t end = 0;
    int32_t shared = INT32_MAX;
    while (scores->waiting != NULL && have_one_window(scores, leader, &scores->waiting->change)) {
        const branch next = plan_branch(scores, scores->waiting);
        tokens += next.end - next.shared;
        keys += next.end;
        const int32_t longest = next.end > end ? next.end : end;
        /* A window's further alleles get room beyond its pass, which would else be run again. */
        const int64_t room =
            count_branches(scores) > first ? longest + scores->budget : scores->budget;
        *is_full =
            count_branches(scores) > 0 && (tokens + longest > room || keys > KEYS_PER_TOKEN * room);
        if (*is_full) {
            break;
        }
        buffer_add(&scores->branches, &next, sizeof next);
        end = longest;
        shared = next.shared < shared ? next.shared : shared;
        scores->waiting = scores->waiting->next_waiting;
        scores->waiting_count--;
    }
    if (scores->branches.failed || end == 0) {
        return scores->branches.failed ? RT_FAIL_MEMORY(error) : RT_OK;
    }
    const int32_t trunk = batch_add(packed, scores->tokens, end, 0, 0);
    const int32_t trunk_picks = batch_count(packed, IN_PICKS);
    for (int32_t row = shared - 1; is_likelihood(scores) && row < end; row++) {
        batch_pick(packed, trunk + row, scores->tokens[row + 1]);
    }
    for (size_t i = first; i < count_branches(scores); i++) {
        branch *each = &branches_of(scores)[i];
        *each = plan_branch(scores, each->of);
        add_branch(scores, each, trunk, shared - 1, trunk_picks);
    }
    return RT_OK;
}

/* Both sums are in f64. */
static double score_of(const scorer *scores, const branch *each, const float *values) {
    const int64_t width = is_likelihood(scores) ? 1 : scores->packed.network->width;
    double sum = 0;
    double squares = 0;
    for (int64_t channel = 0; channel < width; channel++) {
        sum = 0;
        for (int64_t i = 0; i < each->picks; i++) {
            sum += (double)values[(each->trunk_pick + i) * width + channel] -
                   (double)values[(each->own_pick + i) * width + channel];
        }
        squares += sum * sum;
    }
    return is_likelihood(scores) ? sum : sqrt(squares) / (each->end - each->first_pooled);
}

rt_status scorer_advance(scorer *scores, rt_error *error) {
    if (scores->letters == NULL) {
        scores->letters = malloc(2 * (size_t)scores->size);
        scores->tokens =
            calloc(2 * (size_t)window_token_count(scores->size), sizeof *scores->tokens);
    }
    if (scores->letters == NULL || scores->tokens == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    scores->branches.size = 0;
    for (bool is_full = false; scores->waiting != NULL && !is_full;) {
        RT_TRY(add_window(scores, &is_full, error));
    }
    const float *values = NULL;
    RT_TRY(batch_run(&scores->packed, &values, error));
    for (size_t i = 0; i < count_branches(scores); i++) {
        const branch *each = &branches_of(scores)[i];
        each->of->score = values != NULL ? score_of(scores, each, values) : 0;
        each->of->is_scored = true;
    }
    return RT_OK;
}

void scorer_free(scorer *scores) {
    batch_free(&scores->packed);
    buffer_free(&scores->branches);
    free(scores->letters);
    free(scores->tokens);
}
