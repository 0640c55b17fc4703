/* The interface for programs. */
#include "formats/buffer.h"
#include "support/rig.h"

typedef struct request {
    rt_model *model;
    const char *task;
    rt_config *options;
    buffer output;
    rt_work work;
    rt_status status;
    rt_error error;
} request;

static void *perform(void *context) {
    request *at = context;
    const rt_observer observer = {
        .size = sizeof observer, .context = &at->output, .write = collect};
    at->work.size = sizeof at->work;
    at->status = rt_model_run(at->model, at->task, at->options, &observer, &at->work, &at->error);
    return NULL;
}

static rt_status finish(request *at) {
    last_error = at->error;
    rt_config_destroy(at->options);
    buffer_free(&at->output);
    return at->status;
}

static rt_model *load_tiny(void) {
    rt_model *model;
    CHECK(rt_model_load(shared.runtime, RT_TINY_MODEL, "generate", &model, &last_error));
    return model;
}

static void a_failed_run_leaves_the_model_usable(void **state) {
    (void)state;
    static const char *const cases[][3] = {
        {"generate", "generate.top_p=7", "generate.top_p: expected a number from 0 to 1"},
        {"generate", "generate.sead=1", "did you mean 'seed'?"},
        {"generate", "runtime.threads=1", "a run takes only options of [generate]"},
        {"fold", "fold.output=x", "this cfdna model has no task 'fold'"},
    };
    rt_model *model = load_tiny();
    for (size_t i = 0; i < COUNT(cases); i++) {
        request run = {
            .model = model, .task = cases[i][0], .options = config_of(SETTINGS(cases[i][1]))};
        CHECK_FAILS(finish((perform(&run), &run)), RT_ERROR_INPUT, cases[i][2]);
    }
    request other_task = {.model = model, .task = "logits"};
    perform(&other_task);
    assert_true(other_task.output.size > sizeof(char[4][64]));
    CHECK(finish(&other_task));
    rt_model_close(model);
}

static void a_shorter_struct_from_an_older_program_is_not_overrun(void **state) {
    (void)state;
    rt_model *model = load_tiny();
    rt_config *options = config_of(SETTINGS("generate.count=2", "generate.length=3"));
    rt_work work = {.size = offsetof(rt_work, batch), .batch = -5};
    const rt_observer observer = {.size = offsetof(rt_observer, write), .write = collect};
    CHECK(rt_model_run(model, "generate", options, &observer, &work, &last_error));
    assert_int_equal(work.records, 2);
    assert_int_equal(work.batch, -5);
    rt_config_destroy(options);
    rt_model_close(model);
}

#ifdef __SANITIZE_ADDRESS__
int __sanitizer_install_malloc_and_free_hooks(void (*on_malloc)(const volatile void *, size_t),
                                              void (*on_free)(const volatile void *));

static _Atomic uint64_t allocations;

static void count_allocation(const volatile void *memory, size_t size) {
    (void)memory;
    (void)size;
    allocations++;
}

static void ignore_release(const volatile void *memory) { (void)memory; }

/* Counts the allocations from the 20th read to the 200th, which span many steps and refills. */
static bool watch(void *context, uint64_t done, uint64_t total, const char *unit) {
    (void)total;
    (void)unit;
    uint64_t *marks = context;
    marks[done > 20] = done <= 200 ? allocations : marks[1];
    return true;
}
#endif

static void generating_allocates_nothing_once_under_way(void **state) {
    (void)state;
#ifdef __SANITIZE_ADDRESS__
    assert_true(__sanitizer_install_malloc_and_free_hooks(count_allocation, ignore_release));
    rt_model *model = load_tiny();
    /* Not `auto`, which compiles a depth when the clock says to try it. */
    static const char *const depths[] = {"generate.speculate=0", "generate.speculate=3"};
    for (size_t i = 0; i < COUNT(depths); i++) {
        rt_config *options = config_of(SETTINGS("generate.count=240", "generate.length=3",
                                                "generate.batch=4", "generate.seed=1", depths[i]));
        uint64_t marks[2] = {0};
        const rt_observer observer = {.size = sizeof observer, .context = marks, .progress = watch};
        CHECK(rt_model_run(model, "generate", options, &observer, NULL, &last_error));
        assert_true(marks[0] > 0);
        assert_int_equal(marks[1], marks[0]);
        rt_config_destroy(options);
    }

    rt_model_close(model);
#else
    skip(); /* it counts with ASan's hooks */
#endif
}

int main(int count, char **arguments) {
    (void)count;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(generating_allocates_nothing_once_under_way),
        cmocka_unit_test(a_failed_run_leaves_the_model_usable),
        cmocka_unit_test(a_shorter_struct_from_an_older_program_is_not_overrun),
    };
    return rig_main(arguments, tests, COUNT(tests));
}
