/* The task driver, with a task whose records take different numbers of steps. */
#include "driver/driver.h"
#include "support/rig.h"

#include <inttypes.h>

enum { SLOTS = 4, RECORDS = 200 };

typedef struct countdown {
    record *slots[SLOTS];
    uint64_t read, written;
    uint64_t widest;     /* the most records in flight or waiting */
    uint64_t idle_slots; /* summed over steps while input remained */
    uint64_t stop_at;
    size_t backlog;
    int32_t padding; /* of each record's text; with it, all records take equally long */
    uint64_t burst, longest_burst; /* records written between two steps while input remained */
    buffer output;
} countdown;

static rt_status read_record(void *context, record *next, bool *end, rt_error *error) {
    (void)error;
    countdown *task = context;
    assert_int_equal(next->index, task->read++);
    assert_int_equal(*(uint32_t *)next->data, 0);
    *(uint32_t *)next->data = task->padding > 0 ? 9 : 1 + random_below(9);
    *end = next->index == RECORDS;
    task->widest =
        task->read - task->written > task->widest ? task->read - task->written : task->widest;
    return RT_OK;
}

static bool admit(void *context, record *next) {
    countdown *task = context;
    for (int32_t i = 0; i < SLOTS; i++) {
        if (task->slots[i] == NULL) {
            task->slots[i] = next;
            return true;
        }
    }
    return false;
}

static rt_status advance(void *context, rt_error *error) {
    (void)error;
    countdown *task = context;
    task->burst = 0;
    for (int32_t i = 0; i < SLOTS; i++) {
        if (task->slots[i] == NULL) {
            task->idle_slots += task->read <= RECORDS;
        } else if (--*(uint32_t *)task->slots[i]->data == 0) {
            task->slots[i]->done = true;
            task->slots[i] = NULL;
        }
    }
    return RT_OK;
}

static void format(void *context, const record *finished, buffer *text) {
    countdown *task = context;
    task->written++;
    task->burst += task->read <= RECORDS;
    task->longest_burst = task->burst > task->longest_burst ? task->burst : task->longest_burst;
    buffer_print(text, "%*" PRIu64 "\n", task->padding, finished->index);
}

static rt_status collect(void *context, const void *data, size_t bytes, rt_error *error) {
    (void)error;
    buffer_add(&((countdown *)context)->output, data, bytes);
    return RT_OK;
}

static bool progress(void *context, uint64_t done, uint64_t total, const char *unit) {
    assert_int_equal(total, RECORDS);
    assert_string_equal(unit, "things");
    return done < ((countdown *)context)->stop_at;
}

/* Checks that the output is the header and then an unbroken run of records from the first. */
static rt_status run_countdown(countdown *state, size_t window) {
    const driver_task task = {.name = "count",
                              .unit = "things",
                              .total = RECORDS,
                              .header = "header\n",
                              .record_size = sizeof(uint32_t),
                              .window = window,
                              .context = state,
                              .read = read_record,
                              .admit = admit,
                              .advance = advance,
                              .format = format,
                              .backlog = state->backlog};
    const rt_observer observer = {
        .size = sizeof observer, .context = state, .write = collect, .progress = progress};
    rt_config *config = config_of((const char *const[]){NULL});
    rt_work work = {.size = sizeof work};
    const rt_job job = {.size = sizeof job, .config = config, .observer = &observer, .work = &work};
    const rt_status status = driver_run(&task, &job, &last_error);
    buffer expected = {0};
    buffer_print(&expected, "header\n");
    for (uint64_t i = 0; i < work.records; i++) {
        buffer_print(&expected, "%*" PRIu64 "\n", state->padding, i);
    }
    assert_int_equal(work.records, state->written);
    assert_int_equal(state->output.size, expected.size);
    assert_memory_equal(state->output.data, expected.data, expected.size);
    buffer_free(&expected);
    buffer_free(&state->output);
    rt_config_destroy(config);
    return status;
}

static void a_freed_slot_is_refilled_at_once_and_order_is_kept(void **state) {
    (void)state;
    countdown task = {.stop_at = UINT64_MAX};
    CHECK(run_countdown(&task, 64));
    assert_int_equal(task.written, RECORDS);
    assert_int_equal(task.idle_slots, 0);
}

static void a_narrow_window_bounds_the_records_held(void **state) {
    (void)state;
    for (size_t window = 1; window <= 6; window++) {
        countdown task = {.stop_at = UINT64_MAX};
        CHECK(run_countdown(&task, window));
        assert_int_equal(task.written, RECORDS);
        assert_int_equal(task.widest, window);
    }
}

static void a_backlog_spreads_a_batch_s_writing_over_the_next_steps(void **state) {
    (void)state;
    for (size_t backlog = 0; backlog <= SLOTS; backlog += SLOTS) {
        countdown task = {.stop_at = UINT64_MAX, .backlog = backlog, .padding = 70000};
        CHECK(run_countdown(&task, SLOTS + 1));
        assert_int_equal(task.idle_slots, 0);
        assert_int_equal(task.longest_burst, backlog > 0 ? 1 : SLOTS);
    }
}

static void the_observer_can_stop_a_task(void **state) {
    (void)state;
    countdown task = {.stop_at = 20};
    CHECK_FAILS(run_countdown(&task, 16), RT_ERROR_CANCELLED, "stopped");
    assert_in_range(task.written, 20, 36);
}

int main(int count, char **arguments) {
    (void)count;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_freed_slot_is_refilled_at_once_and_order_is_kept),
        cmocka_unit_test(a_narrow_window_bounds_the_records_held),
        cmocka_unit_test(a_backlog_spreads_a_batch_s_writing_over_the_next_steps),
        cmocka_unit_test(the_observer_can_stop_a_task),
    };
    return rig_main(arguments, tests, COUNT(tests));
}
