/* The cross-entropy method: draws candidates of several edits, predicts where each leads, and moves
 * the probabilities of each type and position towards those of the best. */
#ifndef RT_GENOLEWM_SEARCH_H
#define RT_GENOLEWM_SEARCH_H

#include "predictor.h"

/* Each is in the order of its option's words. */
typedef enum cost_rule { COST_COUNT, COST_BASES, COST_TYPES } cost_rule;
typedef enum distance_rule { DISTANCE_L2, DISTANCE_COSINE } distance_rule;

typedef struct search_settings {
    int64_t horizon, iterations, samples, elite, patience, margin, bin_width;
    double smoothing, stopping_distance, cost_weight;
    cost_rule cost;
    distance_rule distance;
    uint32_t types; /* a bit for each edit_type */
    uint64_t seed;
} search_settings;

typedef struct candidate_score {
    double objective, distance, cost;
    int64_t index;
} candidate_score;

typedef struct iteration {
    candidate_score best;
    double elite_distance, elite_objective; /* means */
} iteration;

/* Set the first five, and leave the rest zero. */
typedef struct search {
    predictor *model;
    search_settings settings;
    const char *window;
    const float *start, *target;

    const char *stop_reason; /* NULL until it stops */
    candidate_score best;
    action *best_actions;
    float *best_state;
    buffer log; /* of iterations */

    int64_t bins, rounds_without_gain;
    double type_probabilities[EDIT_TYPES], *bin_probabilities, *cumulative_bins;
    action *candidates;
    candidate_score *scores;
} search;

/* planning.c. The defaults are geno-lewm's. */
search_settings search_settings_of(const rt_config *config);

rt_status search_iterate(search *state, rt_error *error);

/* In place of a search, one candidate of `horizon` actions. */
rt_status search_evaluate(search *state, const action *actions, rt_error *error);
void search_free(search *state);

#endif
