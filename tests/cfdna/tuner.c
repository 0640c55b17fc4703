/* The choice of depth, on made-up machines whose clocks are arithmetic. */
#include "../../models/cfdna/tuner.h"

#include "support/rig.h"

#include <math.h>

enum { LENGTH = 168, MOST_DEPTH = 15, AUTO = -1, RUNS = 40 };

/* A step takes the longer of reading the weights and its rows' arithmetic, and then reads the
 * cache. Times are in milliseconds. */
typedef struct machine {
    double weights, row, key;
    int64_t reads, rounds;
    double acceptance;
    int32_t queue;
    bool is_never_timed;
} machine;

static const machine processor = {.weights = 7, .row = 1.5, .key = 0.001, .acceptance = 0.85};

static double uniform(void) { return random_below(1000) / 1000.0; }

/* Within a tenth either way, and one group of steps in 25 is held up. */
static double noise(void) { return (0.9 + 0.2 * uniform()) * (random_below(25) == 0 ? 2 : 1); }

/* The reads move together, by their mean. */
static queue_report run_steps(const machine *on, int32_t depth, double *position) {
    queue_report report = {.depth = depth, .is_timed = !on->is_never_timed};
    report.steps = on->queue > depth ? on->queue / (depth + 1) : 1;
    report.reads = report.steps * on->reads;
    for (int64_t step = 0; step < report.steps; step++) {
        const double reads = (double)on->reads;
        report.seconds += fmax(on->weights, on->row * reads * (depth + 1)) +
                          on->key * reads * fmod(*position, LENGTH);
        int64_t accepted = 0;
        for (int64_t read = 0; read < on->reads; read++) {
            int32_t right = 0;
            while (right < depth && uniform() < on->acceptance) {
                right++;
            }
            accepted += right;
            report.guesses += right + (right < depth);
        }
        report.accepted += accepted;
        *position += 1 + (double)accepted / reads;
    }
    return report;
}

/* The mean time for a position, over runs from a cold start. Only the tuner sees the noise. */
static double cost_of(const machine *on, int32_t depth) {
    double total = 0;
    for (int32_t run = 0; run < RUNS; run++) {
        tuner tuning = tuner_make(MOST_DEPTH);
        queue_report queued = {0};
        double position = 0;
        double seconds = 0;
        while (position < (double)(on->rounds * LENGTH)) {
            queue_report posted =
                run_steps(on, depth == AUTO ? tuner_choose(&tuning) : depth, &position);
            seconds += posted.seconds;
            posted.seconds *= noise();
            if (on->queue == 0 || queued.steps > 0) {
                tuner_observe(&tuning, on->queue == 0 ? posted : queued);
            }
            queued = posted;
        }
        total += seconds / position;
    }
    return total / RUNS;
}

static void expect_cost(const machine *on, int32_t best_depth, double most_ratio) {
    const double ratio = cost_of(on, AUTO) / cost_of(on, best_depth);
    print_message("%.3f times depth %d\n", ratio, best_depth);
    assert_true(ratio < most_ratio);
}

static void six_single_reads_get_nearly_all_of_the_gain(void **state) {
    (void)state;
    machine on = processor;
    on.reads = 1;
    on.rounds = 6;
    assert_true(cost_of(&on, 0) > 3 * cost_of(&on, 3));
    expect_cost(&on, 3, 1.1);
    on.row = 0.4;
    on.acceptance = 0.98;
    expect_cost(&on, 15, 1.3);
}

static void one_round_that_arithmetic_bounds_loses_little_to_trials(void **state) {
    (void)state;
    machine on = processor;
    on.reads = 128;
    on.rounds = 1;
    on.key = 0;
    expect_cost(&on, 0, 1.03);
    on.acceptance = 0.3;
    expect_cost(&on, 0, 1.06);
    on.rounds = 20;
    expect_cost(&on, 0, 1.01);
}

static const machine card = {
    .weights = 0.4, .row = 0.02, .key = 0.0005, .reads = 128, .acceptance = 0.85, .queue = 8};

static void a_queue_and_times_that_rise_with_the_position_do_not_mislead(void **state) {
    (void)state;
    machine on = card;
    on.rounds = 30;
    assert_true(cost_of(&on, 0) > 1.6 * cost_of(&on, 3));
    expect_cost(&on, 3, 1.06);
}

static void steps_that_cannot_be_timed_keep_it_shallow(void **state) {
    (void)state;
    machine on = card;
    on.rounds = 30;
    on.is_never_timed = true;
    assert_true(cost_of(&on, AUTO) > 0.9 * cost_of(&on, 0));
}

/* The depth that it takes most often in 200 steps. */
static int32_t settle(tuner *tuning, const machine *on) {
    int32_t counts[MOST_DEPTH + 1] = {0};
    int32_t commonest = 0;
    double position = 0;
    for (int32_t step = 0; step < 200; step++) {
        const int32_t depth = tuner_choose(tuning);
        tuner_observe(tuning, run_steps(on, depth, &position));
        commonest = ++counts[depth] > counts[commonest] ? depth : commonest;
    }
    return commonest;
}

static void it_follows_the_batch_and_keeps_to_its_limit(void **state) {
    (void)state;
    tuner tuning = tuner_make(2);
    machine on = processor;
    on.key = 0;
    on.reads = 128;
    assert_int_equal(settle(&tuning, &on), 0);
    on.reads = 1;
    assert_int_equal(settle(&tuning, &on), 2);
}

int main(int count, char **arguments) {
    (void)count;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(six_single_reads_get_nearly_all_of_the_gain),
        cmocka_unit_test(one_round_that_arithmetic_bounds_loses_little_to_trials),
        cmocka_unit_test(a_queue_and_times_that_rise_with_the_position_do_not_mislead),
        cmocka_unit_test(steps_that_cannot_be_timed_keep_it_shallow),
        cmocka_unit_test(it_follows_the_batch_and_keeps_to_its_limit),
    };
    return rig_main(arguments, tests, COUNT(tests));
}
