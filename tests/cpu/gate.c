/* The CPU team's barrier, with more threads than most machines that test it have cores. */
#include "../../plugins/cpu/team.h"
#include "support/rig.h"

#include <pthread.h>
#include <unistd.h>

enum { THREADS = 9, ROUNDS = 2000, MOST_NAPS = 60000 };

typedef struct meeting {
    cpu_gate gate;
    int32_t threads, rounds;
    _Atomic int32_t arrivals, early;
} meeting;

static void *attend(void *context) {
    meeting *at = context;
    for (int32_t round = 1; round <= at->rounds; round++) {
        at->arrivals++;
        gate_pass(&at->gate, at->threads);
        at->early += at->arrivals < round * at->threads;
    }
    return NULL;
}

static void no_thread_passes_before_all_have_come(void **state) {
    (void)state;
    meeting at = {.threads = THREADS, .rounds = ROUNDS};
    pthread_t threads[THREADS];
    for (int32_t i = 0; i < THREADS; i++) {
        assert_int_equal(pthread_create(&threads[i], NULL, attend, &at), 0);
    }
    for (int32_t i = 0; i < THREADS; i++) {
        assert_int_equal(pthread_join(threads[i], NULL), 0);
    }
    assert_int_equal(at.early, 0);
    assert_int_equal(at.gate.round, ROUNDS);
}

static void a_thread_that_is_kept_waiting_sleeps_and_is_woken(void **state) {
    (void)state;
    meeting at = {.threads = 2, .rounds = 1};
    pthread_t other;
    assert_int_equal(pthread_create(&other, NULL, attend, &at), 0);
    for (int32_t nap = 0; nap < MOST_NAPS && at.gate.sleepers == 0; nap++) {
        usleep(1000);
    }
    const int32_t sleepers = at.gate.sleepers;
    attend(&at);
    assert_int_equal(pthread_join(other, NULL), 0);
    assert_int_equal(sleepers, 1);
    assert_int_equal(at.gate.sleepers, 0);
    assert_int_equal(at.early, 0);
}

int main(int count, char **arguments) {
    (void)count;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_thread_passes_before_all_have_come),
        cmocka_unit_test(a_thread_that_is_kept_waiting_sleeps_and_is_woken),
    };
    return rig_main(arguments, tests, COUNT(tests));
}
