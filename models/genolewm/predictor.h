/* Runs the action encoder and the predictor. */
#ifndef RT_GENOLEWM_PREDICTOR_H
#define RT_GENOLEWM_PREDICTOR_H

#include "actions.h"
#include "rt/program.h"

/* Set the first, and leave the rest zero. */
typedef struct predictor {
    const rt_network *network;
    rt_program *encoding, *predicting;
    int64_t action_count;
    buffer alleles, waves, choices, words, encoded, states, predicted;
} predictor;

/* Sets the actions for predictor_run. An allele that several of them have is encoded once. */
rt_status predictor_encode(predictor *model, const action *actions, int64_t count, rt_error *error);

/* Each candidate takes `steps` of the actions in one joint pass. It starts from its own of the
 * `states`, or from the only one. The results last until the next run, and are finite. */
rt_status predictor_run(predictor *model, const float *states, bool is_one_state, int64_t steps,
                        const float **predicted, rt_error *error);

void predictor_free(predictor *model);

#endif
