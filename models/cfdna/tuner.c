#include "tuner.h"

#include <math.h>
#include <string.h>

/* A read's rows then fill the CPU's tiles of 6, or the GPUs' groups of 4 and 8. */
static const int32_t ladder[TUNER_RUNGS] = {0, 1, 2, 3, 5, 7, 11, 15};

enum {
    MOST_TRIALS = 6,
    MOST_UNTIMED = 2, /* untimed trials; any more count for the shallower depth */
    MEMORY = 1000,    /* guesses, after which the older ones count half */
    FIRST_PATIENCE = 64,
    MOST_PATIENCE = 512,
};

/* Natural logarithms of gains: by how much the deeper of two depths must be faster, the most that
 * one trial counts for, and the sum that ends a contest early. */
static const double margin = 0.03, most_evidence = 0.2, proof = 0.3;

static int32_t depth_at(int32_t rung) { return rung > 0 && rung < TUNER_RUNGS ? ladder[rung] : 0; }

static int32_t rungs_up_to(int64_t depth) {
    int32_t rungs = 1;
    while (rungs < TUNER_RUNGS && ladder[rungs] <= depth) {
        rungs++;
    }
    return rungs;
}

int32_t tuner_deepest(int64_t limit) { return depth_at(rungs_up_to(limit) - 1); }

/* A draft of DNA is right about four times in five, which stands in until there are guesses. */
tuner tuner_make(int32_t most_depth) {
    return (tuner){.rungs = rungs_up_to(most_depth), .guesses = 10, .accepted = 8};
}

static double reads_per_step(const queue_report *report) {
    return report->steps > 0 ? (double)report->reads / (double)report->steps : 0;
}

/* Groups cannot be compared while the batch drains. */
static bool are_alike(const queue_report *a, const queue_report *b) {
    return fabs(reads_per_step(a) - reads_per_step(b)) < reads_per_step(a) / 10;
}

/* Going two rungs gets past a depth that fits the kernels badly. */
static int32_t find_challenger(const tuner *tuning) {
    const int32_t highest = tuning->best + 2 < tuning->rungs ? tuning->best + 2 : tuning->rungs - 1;
    for (int32_t rung = highest; rung >= 0 && rung >= tuning->best - 2; rung--) {
        if (rung != tuning->best && tuning->due[rung] <= tuning->clock) {
            return rung;
        }
    }
    return tuning->best;
}

int32_t tuner_choose(tuner *tuning) {
    if (tuning->challenger == tuning->best && are_alike(&tuning->recent[0], &tuning->recent[1])) {
        tuning->challenger = find_challenger(tuning);
    }
    const int32_t rung = tuning->last_chosen == tuning->best ? tuning->challenger : tuning->best;
    tuning->last_chosen = rung;
    return depth_at(rung);
}

/* It counts the positions that the mean acceptance rate predicts, since one group's own count is
 * noisy. */
static double seconds_per_position(const tuner *tuning, const queue_report *report) {
    double positions = 1;
    for (int32_t i = 0; i < report->depth; i++) {
        positions = 1 + positions * tuning->accepted / tuning->guesses;
    }
    return report->seconds / (double)report->reads * (1 / positions + report->waste);
}

static void end_contest(tuner *tuning, int32_t winner) {
    tuning->best = tuning->challenger = winner;
    tuning->trials = tuning->untimed = 0;
    tuning->evidence = 0;
}

static void decide(tuner *tuning) {
    const bool has_won = tuning->evidence > 0;
    const int32_t loser = has_won ? tuning->best : tuning->challenger;
    double *patience = &tuning->patience[loser];
    *patience = fmin(fmax(4 * *patience, FIRST_PATIENCE), MOST_PATIENCE);
    tuning->due[loser] = tuning->clock + *patience * tuning->trials * tuning->least_lost;
    end_contest(tuning, has_won ? tuning->challenger : tuning->best);
}

/* The challenger's speed over the best depth's, from the groups just before and after its own. If
 * one of those two is much slower, it was delayed, and counts for less. */
static double gain_of(const tuner *tuning) {
    const double after = seconds_per_position(tuning, &tuning->recent[0]);
    const double before = seconds_per_position(tuning, &tuning->recent[2]);
    return fmin((before + after) / 2, 1.1 * fmin(before, after)) /
           seconds_per_position(tuning, &tuning->recent[1]);
}

static void judge(tuner *tuning) {
    const queue_report *recent = tuning->recent;
    const bool is_timed = recent[0].is_timed && recent[1].is_timed && recent[2].is_timed;
    if (!is_timed && tuning->untimed++ < MOST_UNTIMED) {
        return;
    }
    const double gain = gain_of(tuning);
    const double deeper = tuning->challenger > tuning->best ? 1 : -1;
    const double evidence = is_timed ? log(gain) - deeper * margin : -deeper;
    tuning->evidence += fmax(-most_evidence, fmin(evidence, most_evidence));

    /* The challenger may have been held up too, so the trial nearest to a tie stands for all. */
    const double lost = recent[1].seconds * fmax(1 - fmin(gain, 1 / gain), 0.1);
    tuning->least_lost = tuning->trials++ > 0 ? fmin(tuning->least_lost, lost) : lost;
    if (fabs(tuning->evidence) >= proof || tuning->trials == MOST_TRIALS) {
        decide(tuning);
    }
}

void tuner_observe(tuner *tuning, queue_report finished) {
    const double kept = MEMORY / (MEMORY + (double)finished.guesses);
    tuning->guesses = kept * tuning->guesses + (double)finished.guesses;
    tuning->accepted = kept * tuning->accepted + (double)finished.accepted;
    tuning->clock += finished.seconds;
    /* What lost with twice as many reads may win now. */
    if (2 * reads_per_step(&finished) <= tuning->most_reads) {
        memset(tuning->due, 0, sizeof tuning->due);
        tuning->most_reads = 0;
    }
    tuning->most_reads = fmax(tuning->most_reads, reads_per_step(&finished));

    queue_report *recent = tuning->recent;
    recent[2] = recent[1];
    recent[1] = recent[0];
    recent[0] = finished;
    const int32_t best = depth_at(tuning->best);
    if (!are_alike(&recent[0], &recent[1]) || !are_alike(&recent[1], &recent[2])) {
        end_contest(tuning, tuning->best);
    } else if (tuning->challenger != tuning->best && recent[0].depth == best &&
               recent[1].depth == depth_at(tuning->challenger) && recent[2].depth == best) {
        judge(tuning);
    }
}
