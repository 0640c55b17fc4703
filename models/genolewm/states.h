/* The states that a plan or a rollout starts from and aims at. */
#ifndef RT_GENOLEWM_STATES_H
#define RT_GENOLEWM_STATES_H

#include "carbon/dna.h"
#include "network.h"

extern const rt_option option_window_fasta, option_initial_state;

typedef struct given_state {
    dna window; /* with no letters if there is no FASTA file */
    float *values;
} given_state;

/* The state is the `numbers` file's, or else the mean of all rows of the FASTA file's one record.
 * Free it whatever happens. */
rt_status state_read(const rt_network *network, const rt_job *job, const char *task,
                     const rt_option *fasta_option, const rt_option *numbers_option,
                     given_state *made, rt_error *error);
void state_free(given_state *gone);

#endif
