/* rt bench compare. It works on logarithms of the time for a record, so a shift is a ratio. */
#include "bench.h"
#include "bench/quantile.h"
#include "shift.h"

#include <limits.h>

enum { MOST_SAMPLES = 1000, EXIT_SLOWER = 1, EXIT_UNCLEAR = 3 };

typedef struct side {
    const char *path;
    char program[PATH_MAX];
    json_t *report; /* a build's first */
    double times[MOST_SAMPLES];
    size_t count;
} side;

typedef struct comparison {
    const request *asked;
    side old, new;
    bool has_builds;
    double threshold_percent, drift;
    shift change;
} comparison;

static double percent_of(double logarithm) { return 100 * expm1(logarithm); }

static rt_status add_rate(side *to, double rate, rt_error *error) {
    if (!(rate > 0) || to->count == MOST_SAMPLES) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: expected 1 to %d samples, each a rate above 0",
                       to->path, MOST_SAMPLES);
    }
    to->times[to->count++] = -log(rate);
    return RT_OK;
}

/* Whether they are the same job */

static bool differ_in(const json_t *old, const json_t *new, const char *key) {
    const json_t *a = json_object_get(old, key);
    const json_t *b = json_object_get(new, key);
    return a != NULL && b != NULL && !json_is_null(a) && !json_is_null(b) && !json_equal(a, b);
}

static rt_status fail_job(const comparison *state, const char *key, rt_error *error) {
    return RT_FAIL(error, RT_ERROR_INPUT, "%s and %s timed different jobs: their '%.100s' differs",
                   state->old.path, state->new.path, key);
}

static rt_status check_jobs(const comparison *state, rt_error *error) {
    static const char *const job[] = {"task", "family", "unit", "model_id"};
    static const char *const settings[] = {"hardware", "backend", "precision", "cache_precision",
                                           "batch",    "records", "options"};
    json_t *old = state->old.report;
    json_t *new = state->new.report;
    for (size_t i = 0; i < sizeof job / sizeof job[0]; i++) {
        RT_TRY(differ_in(old, new, job[i]) ? fail_job(state, job[i], error) : RT_OK);
    }
    for (size_t i = 0; i < 2; i++) {
        const json_t *others = json_object_get(i == 0 ? new : old, "inputs");
        const char *name;
        json_t *input;
        json_object_foreach (json_object_get(i == 0 ? old : new, "inputs"), name, input) {
            const json_t *other = json_object_get(others, name);
            RT_TRY(other == NULL || differ_in(input, other, "sha256") ||
                           differ_in(input, other, "size_bytes")
                       ? fail_job(state, name, error)
                       : RT_OK);
        }
    }
    for (size_t i = 0; i < sizeof settings / sizeof settings[0]; i++) {
        if (differ_in(old, new, settings[i])) {
            rt_say(&state->asked->observer, RT_WARNING, "the two differ in their '%s'",
                   settings[i]);
        }
    }
    return RT_OK;
}

/* Two reports */

static rt_status read_side(side *build, rt_error *error) {
    RT_TRY(report_read(build->path, &build->report, error));
    const json_t *rates = json_object_get(build->report, "sample_records_per_second");
    for (size_t i = 0; i == 0 || i < json_array_size(rates); i++) {
        RT_TRY(add_rate(build, json_number_value(json_array_get(rates, i)), error));
    }
    return RT_OK;
}

/* How much the machine's speed changed between two reports, judged by the measured peak that bounds
 * the job. NaN if a report lacks that peak. */
static double drift_between(const json_t *old, const json_t *new) {
    const double arithmetic =
        report_number(old, "flops") / report_number(old, "ceiling_flops_per_second");
    const double memory = (report_number(old, "weight_bytes") + report_number(old, "cache_bytes")) /
                          report_number(old, "ceiling_bytes_per_second");
    const char *peak =
        memory > arithmetic ? "ceiling_bytes_per_second" : "ceiling_flops_per_second";
    return differ_in(old, new, "device") || differ_in(old, new, "device_detail") ||
                   differ_in(old, new, "precision")
               ? (double)NAN
               : fabs(log(report_number(new, peak) / report_number(old, peak)));
}

static rt_status compare_reports(comparison *state, rt_error *error) {
    side *old = &state->old;
    side *new = &state->new;
    RT_TRY(read_side(old, error));
    RT_TRY(read_side(new, error));
    if (state->asked->list_count > 2) {
        return RT_FAIL(error, RT_ERROR_INPUT, "a task goes with two builds, not with reports");
    }
    RT_TRY(check_jobs(state, error));
    if (report_at(old->report, 1) != NULL || report_at(new->report, 1) != NULL) {
        rt_say(&state->asked->observer, RT_WARNING, "only each report's first backend is compared");
    }
    RT_TRY(shift_between(old->times, old->count, new->times, new->count, false, CONFIDENCE_95,
                         &state->change, error));
    state->drift = drift_between(old->report, new->report);
    state->change.least -= isnan(state->drift) ? 0 : state->drift;
    state->change.most += isnan(state->drift) ? 0 : state->drift;
    return RT_OK;
}

/* Two builds */

/* What else runs on a machine can only slow a run, so the fastest stands for the turn. */
static rt_status take_turn(const comparison *state, side *build, rt_error *error) {
    json_t *report;
    RT_TRY(build_take_turn(build->program, state->asked, &report, error));
    const json_t *rates = json_object_get(report, "sample_records_per_second");
    double rate = 0;
    for (size_t i = 0; i < json_array_size(rates); i++) {
        rate = fmax(rate, json_number_value(json_array_get(rates, i)));
    }
    if (build->report == NULL) {
        build->report = report;
    } else {
        json_decref(report);
    }
    return add_rate(build, rate, error);
}

static rt_status shift_so_far(comparison *state, double confidence, rt_error *error) {
    return shift_between(state->old.times, state->old.count, state->new.times, state->new.count,
                         true, confidence, &state->change, error);
}

/* Every turn is a new process, since where memory lands changes a whole process's speed. The order
 * is old, new, new, old, so that neither a steady drift nor going first favours one. */
static rt_status compare_builds(comparison *state, rt_error *error) {
    enum { ROUNDS_A_LOOK = 4 };
    const rt_observer *observer = &state->asked->observer;
    const int64_t rounds = core_setting(state->asked->config, "bench_compare", "rounds").integer;
    for (int64_t round = 1; round <= rounds; round++) {
        RT_TRY(take_turn(state, round % 2 == 1 ? &state->old : &state->new, error));
        RT_TRY(take_turn(state, round % 2 == 1 ? &state->new : &state->old, error));
        RT_TRY(round == 1 ? check_jobs(state, error) : RT_OK);
        if (!observer->progress(observer->context, (uint64_t)round, (uint64_t)rounds, "rounds")) {
            return RT_FAIL(error, RT_ERROR_CANCELLED, "stopped");
        }
        if (round % ROUNDS_A_LOOK == 0) {
            RT_TRY(shift_so_far(state, CONFIDENCE_99_9, error));
            if (percent_of(state->change.least) > state->threshold_percent ||
                percent_of(state->change.most) < state->threshold_percent) {
                break;
            }
        }
    }
    return shift_so_far(state, CONFIDENCE_95, error);
}

/* The answer */

static double median_rate(side *build) {
    quantile_sort(build->times, build->count);
    return exp(-quantile_of(build->times, build->count, 0.5));
}

static json_t *describe_side(side *build) {
    return json_pack("{s:o, s:O?, s:I, s:o}", "path", json_text(build->path), "commit",
                     json_object_get(build->report, "commit"), "samples", (json_int_t)build->count,
                     "records_per_second", json_figure(median_rate(build)));
}

static void print_side(const char *label, side *build) {
    printf("%-10s%s: %.4g %s a second, the median of %zu\n", label, build->path, median_rate(build),
           report_text(build->report, "unit"), build->count);
}

static void print_text(comparison *state, int exit_status) {
    const shift change = state->change;
    print_side("old", &state->old);
    print_side("new", &state->new);
    printf("time      %+.1f%%", percent_of(change.estimate));
    if (isinf(change.most)) {
        printf(", from too few samples for an interval\n");
    } else {
        printf(", with 95%% confidence between %+.1f%% and %+.1f%%\n", percent_of(change.least),
               percent_of(change.most));
    }
    if (!isnan(state->drift)) {
        printf("drift     the machine's own speed changed by %.1f%%, which the interval includes\n",
               percent_of(state->drift));
    }
    if (exit_status == EXIT_UNCLEAR) {
        printf("verdict   unclear: the noise could hide a slowdown of %g%%; %s\n",
               state->threshold_percent,
               state->has_builds ? "give more --rounds"
                                 : "give more --runs, or compare two builds");
    } else {
        printf(exit_status == 0 ? "verdict   passed: no slowdown over %g%%\n"
                                : "verdict   slower: by over %g%%, and by more than the noise\n",
               state->threshold_percent);
    }
}

static rt_status conclude(comparison *state, rt_error *error) {
    const shift change = state->change;
    const bool is_slower =
        percent_of(change.estimate) > state->threshold_percent && change.least > 0;
    const bool has_passed = percent_of(change.most) <= state->threshold_percent;
    const int exit_status = is_slower ? EXIT_SLOWER : has_passed ? 0 : EXIT_UNCLEAR;
    terminal_set_exit_status(exit_status);
    terminal_clear_progress();
    if (!state->asked->as_json) {
        print_text(state, exit_status);
        return RT_OK;
    }
    const bool is_bounded = isfinite(change.most);
    return print_json(json_pack("{s:i, s:s, s:f, s:o, s:o, s:o, s:o, s:s, s:o, s:o}",
                                "format_version", 1, "verdict",
                                is_slower    ? "slower"
                                : has_passed ? "passed"
                                             : "unclear",
                                "threshold_percent", state->threshold_percent, "slowdown_percent",
                                json_figure(percent_of(change.estimate)), "least_percent",
                                is_bounded ? json_figure(percent_of(change.least)) : json_null(),
                                "most_percent", json_figure(percent_of(change.most)),
                                "drift_percent", json_figure(percent_of(state->drift)), "unit",
                                report_text(state->old.report, "unit"), "old",
                                describe_side(&state->old), "new", describe_side(&state->new)),
                      error);
}

static rt_status compare(comparison *state, rt_error *error) {
    side *old = &state->old;
    side *new = &state->new;
    state->has_builds = build_find(old->path, old->program, sizeof old->program);
    if (build_find(new->path, new->program, sizeof new->program) != state->has_builds) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "%s is a build of rt, but %s is not; give two builds or two reports",
                       state->has_builds ? old->path : new->path,
                       state->has_builds ? new->path : old->path);
    }
    RT_TRY(state->has_builds ? compare_builds(state, error) : compare_reports(state, error));
    return conclude(state, error);
}

static rt_status run(const request *asked, rt_error *error) {
    if (asked->list_count < 2) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "bench compare needs two reports or two builds, as in 'rt bench compare "
                       "old.json new.json'");
    }
    comparison state = {.asked = asked,
                        .old.path = asked->list[0],
                        .new.path = asked->list[1],
                        .threshold_percent =
                            core_setting(asked->config, "bench_compare", "threshold").number,
                        .drift = NAN};
    const rt_status status = compare(&state, error);
    json_decref(state.old.report);
    json_decref(state.new.report);
    return status;
}

const core_command compare_command = {
    "bench compare",  "bench_compare",
    "OLD NEW [TASK]", "flag a slowdown between two reports or two builds",
    TAKES_LIST,       .task_follows = 2,
    .run = run};
