/* The device's side of generation: the slots, as many as fit, and the programs that work on them.
 */
#ifndef RT_CFDNA_STEPPER_H
#define RT_CFDNA_STEPPER_H

#include "pass.h"
#include "rt/program.h"

typedef struct decoder_settings {
    uint64_t seed;
    float temperature, top_p;
    bool allow_short;
    int64_t capacity; /* the most tokens that a read is fed */
    uint64_t reads;
    rt_setting batch, depth; /* each a number, or the word "auto" */
    rt_setting acceptance;   /* if given, the share of guesses to accept */
    bool never_guesses;      /* though it has the memory for `depth` */
} decoder_settings;

/* It must stay at one address. The caller fills in the first rows of the arrays before each call.
 */
typedef struct stepper {
    const rt_network *network;
    decoder_settings settings;
    int64_t slots;
    int32_t most_depth;
    int32_t depth_limit; /* what memory allows `auto` */
    pass_state state;
    rt_program *start, *step;

    int32_t *new_slots;
    float (*features)[FEATURE_COUNT];
    feed *feeds;
    float keeping; /* the probability that a right guess is kept, if acceptance is held */
} stepper;

/* Chooses the number of slots and the most depth, and allocates everything. Free it even if this
 * fails. */
rt_status stepper_make(const rt_network *network, const decoder_settings *settings,
                       const rt_observer *observer, stepper *made, rt_error *error);
void stepper_free(stepper *steps);

/* Begins a read in each of `new_slots`, from its `features`. */
rt_status stepper_start(stepper *steps, int64_t count, rt_error *error);

/* The reads of the pass that serves `count`. Those past it are padding. */
int64_t stepper_padded(const stepper *steps, int64_t count, int32_t depth);

/* Posts a pass of `feeds`, whose pass_result will start at byte `place` of the inbox. */
rt_status stepper_post(stepper *steps, int64_t count, int32_t depth, draft *guesser,
                       rt_inbox *inbox, size_t place, rt_error *error);

#endif
