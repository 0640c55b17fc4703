/* A pass of training: the loss's graph, and its inputs. */
#ifndef RT_SUPERCON_LOSS_H
#define RT_SUPERCON_LOSS_H

#include "runner.h"
#include "training/trainer.h"

extern const char *const loss_figures[];

enum { LOSS_INPUTS = 7 };

/* Set the members down to `policy`, and leave the rest as zeros. */
typedef struct objective {
    const rt_network *network;
    const statistics *by;
    const material *sets[SET_COUNT];
    int32_t longest; /* of their formulas, in tokens */
    double forcing;  /* NaN for 1 − the last epoch's exact share */
    double supervised_weight, policy_weight, entropy_weight;
    sampling policy;

    runner model; /* for the policy's samples, and the report */
    const material **chosen;
    spelt *samples;
    float *log_variances;
    encoder_batch materials;
    decoder_batch sequences;
    buffer inputs[LOSS_INPUTS];
    double targets; /* in the whole batch */
} objective;

/* These are a training_task's. */
void loss_build(rt_graph *graph, const rt_shape *sizes, training_pass *pass, const void *context,
                rt_value *figures);
rt_shape loss_largest(const void *context, int64_t examples);
rt_status loss_reserve(void *context, rt_store *store, int64_t examples, uint64_t *scratch,
                       rt_error *error);
void loss_release(void *context);
rt_status loss_prepare(void *context, const training_batch *batch, pass_inputs *inputs,
                       rt_error *error);

#endif
