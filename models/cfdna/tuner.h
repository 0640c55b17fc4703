/* Chooses the depth of speculation as the run goes, by timing groups of queued steps.
 *
 * A step's time drifts with the reads' positions and the machine's load, so no time is kept for
 * long. A challenger, a depth near the best one, takes turns with it instead, and each of its
 * groups is judged against the two beside it. A clear case takes two such trials and a close one
 * more. The loser waits for many times as long as they cost, and longer each time. */
#ifndef RT_CFDNA_TUNER_H
#define RT_CFDNA_TUNER_H

#include <stdbool.h>
#include <stdint.h>

enum { TUNER_RUNGS = 8 };

/* What one group of queued steps did, all at one depth. */
typedef struct queue_report {
    int32_t depth;
    double seconds;
    bool is_timed;             /* false if the seconds may belong partly to a neighbour */
    int64_t steps, reads;      /* the reads are summed over the steps */
    int64_t guesses, accepted; /* no guess counts after a wrong one */
    double waste;              /* steps that a read loses at its end, for each of its positions */
} queue_report;

/* It names depths by their rungs on a ladder. */
typedef struct tuner {
    int32_t rungs;
    int32_t best, challenger; /* the same between contests */
    int32_t last_chosen;
    int32_t trials, untimed;
    double evidence;   /* for the challenger */
    double least_lost; /* seconds, by the slower depth in one trial */

    queue_report recent[3]; /* the newest first */
    double clock;
    double due[TUNER_RUNGS], patience[TUNER_RUNGS];
    double most_reads;        /* in a step, since `due` was cleared */
    double guesses, accepted; /* the old ones fade */
} tuner;

/* The deepest that a tuner would try, up to `limit`. */
int32_t tuner_deepest(int64_t limit);

tuner tuner_make(int32_t most_depth);

/* The depth of the next group. Groups may be chosen before earlier ones are reported. */
int32_t tuner_choose(tuner *tuning);

void tuner_observe(tuner *tuning, queue_report finished);

#endif
