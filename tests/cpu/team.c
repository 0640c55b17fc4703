/* The CPU backend's team, with more threads than most machines that test it have cores. */
#include "../../plugins/cpu/team.h"
#include "support/rig.h"

#include <sys/wait.h>
#include <unistd.h>

enum { SHARES = 9, STEPS = 600, PHASES = 3, ITEMS = 20, MOST_NAPS = 60000 };

typedef struct tally {
    _Atomic int32_t calls[STEPS][PHASES][SHARES], items[STEPS][PHASES][ITEMS];
    _Atomic int64_t ended, out_of_turn;
} tally;

static int32_t phases_of(size_t step) { return 1 + (int32_t)(step % PHASES); }

static void count_call(void *context, cpu_worker *worker) {
    tally *seen = context;
    int64_t rounds = worker->phase;
    for (size_t step = 0; step < worker->step; step++) {
        rounds += phases_of(step);
    }
    seen->out_of_turn += seen->ended / SHARES != rounds;
    seen->calls[worker->step][worker->phase][worker->index]++;
    cpu_queue queue = queue_open(worker, ITEMS);
    for (int64_t item; queue_take(&queue, &item);) {
        seen->items[worker->step][worker->phase][item]++;
    }
    worker->has_more = worker->phase + 1 < phases_of(worker->step);
    seen->ended++;
}

static bool does_everything_once_and_in_order(cpu_team *team) {
    static tally seen;
    memset(&seen, 0, sizeof seen);
    team_run(team, count_call, &seen, STEPS);
    bool is_right = seen.out_of_turn == 0;
    for (size_t step = 0; step < STEPS; step++) {
        for (int32_t phase = 0; phase < PHASES; phase++) {
            const int32_t expected = phase < phases_of(step);
            for (int32_t i = 0; i < ITEMS; i++) {
                is_right = is_right && seen.items[step][phase][i] == expected &&
                           seen.calls[step][phase][i % SHARES] == expected;
            }
        }
    }
    return is_right;
}

static void each_share_and_item_is_done_once_with_any_threads(void **state) {
    (void)state;
    for (int32_t threads = 1; threads <= SHARES; threads += 2) {
        cpu_team *team = team_open(SHARES, threads);
        for (int32_t job = 0; job < 5; job++) {
            assert_true(does_everything_once_and_in_order(team));
        }
        team_close(team);
    }
}

/* It ends early only if every share is in progress at once. */
static void meet(void *context, cpu_worker *worker) {
    _Atomic int32_t *counts = context;
    counts[0]++;
    for (int32_t nap = 0; nap < MOST_NAPS && counts[0] < worker->count; nap++) {
        usleep(1000);
    }
    counts[1] += counts[0] == worker->count;
}

static bool all_threads_meet(cpu_team *team) {
    _Atomic int32_t counts[2] = {0};
    team_run(team, meet, (void *)counts, 1);
    return counts[1] == SHARES;
}

static void threads_wake_for_a_job_in_a_forked_child_too(void **state) {
    (void)state;
    cpu_team *team = team_open(SHARES, SHARES);
    assert_true(all_threads_meet(team));
    usleep(20000);
    assert_true(all_threads_meet(team));
    const pid_t child = fork();
    if (child == 0) {
        const bool works = all_threads_meet(team) && does_everything_once_and_in_order(team);
        team_close(team);
        _exit(!works);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    team_close(team);
}

int main(int count, char **arguments) {
    (void)count;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_share_and_item_is_done_once_with_any_threads),
        cmocka_unit_test(threads_wake_for_a_job_in_a_forked_child_too),
    };
    return rig_main(arguments, tests, COUNT(tests));
}
