/* The device's side of generation: the slots, as many as fit, and the programs that work on them.
 * A slot keeps its last token on the device, so a step can be posted before the one before it ends.
 */
#ifndef RT_CFDNA_STEPPER_H
#define RT_CFDNA_STEPPER_H

#include "conditions.h"
#include "rt/program.h"

typedef struct decoder_settings {
    uint64_t seed;
    float temperature, top_p;
    bool allow_short;
    int64_t capacity; /* the most tokens that a read is fed */
    uint64_t reads;
    rt_setting batch; /* a number, or the word "auto" */
} decoder_settings;

/* One row of a step. */
typedef struct feed {
    int32_t slot, position;
    int32_t is_prompt, token; /* past the prompt, the slot's last token is fed instead */
    uint64_t record;
} feed;

/* It must stay at one address. The caller fills in the first rows of the arrays before each call.
 */
typedef struct stepper {
    const rt_network *network;
    decoder_settings settings;
    int64_t slots;
    sequence_state state;
    const rt_stored *last_tokens; /* i32 [slots] */
    rt_program *start, *step;

    int32_t *new_slots;
    float (*features)[FEATURE_COUNT];
    feed *feeds;
} stepper;

/* Chooses the number of slots and allocates everything. Free it even if this fails. */
rt_status stepper_make(const rt_network *network, const decoder_settings *settings,
                       const rt_observer *observer, stepper *made, rt_error *error);
void stepper_free(stepper *steps);

/* Begins a read in each of `new_slots`, from its `features`. */
rt_status stepper_start(stepper *steps, int64_t count, rt_error *error);

/* Posts a step of `feeds`. The tokens drawn take up to `slots` i32 from byte `place` of the inbox.
 */
rt_status stepper_post(stepper *steps, int64_t count, rt_inbox *inbox, size_t place,
                       rt_error *error);

#endif
