/* The task driver, with a task whose records take different numbers of steps; and its shards and
 * its compression. */
#include "driver/driver.h"
#include "driver/compressor.h"
#include "driver/shard.h"
#include "support/rig.h"

#include <inttypes.h>
#include <zlib.h>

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

static void emit(void *context, const record *finished, result_sink *out) {
    countdown *task = context;
    task->written++;
    task->burst += task->read <= RECORDS;
    task->longest_burst = task->burst > task->longest_burst ? task->burst : task->longest_burst;
    buffer line = {0};
    buffer_print(&line, "%*" PRIu64, task->padding, finished->index);
    results_add(out, &(result_value){.text = line.data});
    buffer_free(&line);
}

static rt_status take_output(void *context, const void *data, size_t bytes, rt_error *error) {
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
    static const result_field fields[] = {{"header", .type = RT_FIELD_TEXT}, {0}};
    const driver_task task = {.name = "count",
                              .unit = "things",
                              .total = RECORDS,
                              .files = {{.fields = fields}},
                              .record_size = sizeof(uint32_t),
                              .window = window,
                              .context = state,
                              .read = read_record,
                              .admit = admit,
                              .advance = advance,
                              .emit = emit,
                              .backlog = state->backlog};
    const rt_observer observer = {
        .size = sizeof observer, .context = state, .write = take_output, .progress = progress};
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

static shard placed(const survey *costs, uint64_t index, uint64_t count) {
    shard part = {.index = index, .count = count};
    shard_place(&part, costs);
    return part;
}

/* The longest job makes the survey sum runs of four records. */
static void shards_cover_a_job_evenly_and_nest(void **state) {
    (void)state;
    enum { MOST_COST = 1000, LANES = 3 };
    const uint64_t sizes[] = {0, 1, 2, 7, 500, 600001};
    for (size_t size = 0; size < COUNT(sizes); size++) {
        const uint64_t records = sizes[size];
        uint64_t *before = calloc(records + 1, sizeof *before);
        survey costs = {.sums = NULL};
        for (uint64_t i = 0; i < records; i++) {
            const uint64_t cost = random_below(i < records / 2 ? 10 : MOST_COST);
            CHECK(survey_add(&costs, cost, &last_error));
            before[i + 1] = before[i] + cost;
        }
        for (uint64_t count = 1; count <= 9; count += 2) {
            uint64_t next = 0;
            for (uint64_t i = 0; i < count; i++) {
                const shard part = placed(&costs, i, count);
                assert_int_equal(part.first, next);
                assert_in_range(part.end, part.first, records);
                assert_int_equal(placed(&costs, i * LANES, count * LANES).first, part.first);
                const int64_t excess = (int64_t)(before[part.end] - before[part.first]) -
                                       (int64_t)(before[records] / count);
                assert_in_range(llabs(excess), 0, (records > 1000 ? 4 : 1) * MOST_COST);
                next = part.end;
            }
            assert_int_equal(next, records);
        }
        free(costs.sums);
        free(before);
    }
    const shard last = placed(&(survey){.records = 999999999999999}, 999999, 1000000);
    assert_int_equal(last.first, 999998999999999);
    assert_int_equal(last.end, 999999999999999);
}

static rt_status keep_packed(void *context, const void *data, size_t size, rt_error *error) {
    (void)error;
    buffer_add(context, data, size);
    return RT_OK;
}

static void bgzf_is_the_same_however_its_text_arrives(void **state) {
    (void)state;
    buffer text = {0};
    buffer packed[2] = {{0}, {0}};
    while (text.size < (size_t)70 * COMPRESSOR_BLOCK) {
        buffer_repeat(&text, (char)random_below(256), 1 + random_below(40));
    }
    for (size_t way = 0; way < 2; way++) {
        compressor *blocks = compressor_create(1, keep_packed, &packed[way]);
        for (size_t at = 0, size; at < text.size; at += size) {
            size = way == 0 ? text.size : random_below(200000);
            size = size < text.size - at ? size : text.size - at;
            CHECK(compressor_add(blocks, text.data + at, size, &last_error));
            const void *tail;
            size_t tail_size;
            if (way == 1 && random_below(4) == 0) {
                CHECK(compressor_drain(blocks, &tail, &tail_size, &last_error));
                assert_int_equal(tail_size, (at + size) % COMPRESSOR_BLOCK);
                assert_memory_equal(tail, text.data + at + size - tail_size, tail_size);
            }
        }
        CHECK(compressor_end(blocks, &last_error));
        compressor_destroy(blocks);
    }
    assert_int_equal(packed[0].size, packed[1].size);
    assert_memory_equal(packed[0].data, packed[1].data, packed[0].size);

    unsigned char *unpacked = malloc(text.size + 1);
    z_stream stream = {.next_in = (unsigned char *)packed[0].data,
                       .avail_in = (uInt)packed[0].size,
                       .next_out = unpacked,
                       .avail_out = (uInt)text.size + 1};
    assert_int_equal(inflateInit2(&stream, 16 + MAX_WBITS), Z_OK);
    while (stream.avail_in > 0) {
        assert_int_equal(inflate(&stream, Z_FINISH), Z_STREAM_END);
        inflateReset(&stream);
    }
    inflateEnd(&stream);
    assert_int_equal(stream.avail_out, 1);
    assert_memory_equal(unpacked, text.data, text.size);
    free(unpacked);
    buffer_free(&text);
    buffers_free(packed, 2);
}

int main(int count, char **arguments) {
    (void)count;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_freed_slot_is_refilled_at_once_and_order_is_kept),
        cmocka_unit_test(a_narrow_window_bounds_the_records_held),
        cmocka_unit_test(a_backlog_spreads_a_batch_s_writing_over_the_next_steps),
        cmocka_unit_test(the_observer_can_stop_a_task),
        cmocka_unit_test(shards_cover_a_job_evenly_and_nest),
        cmocka_unit_test(bgzf_is_the_same_however_its_text_arrives),
    };
    return rig_main(arguments, tests, COUNT(tests));
}
