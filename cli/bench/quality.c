/* rt bench quality TASK: runs the task in the chosen precision and then in f32, with one model in
 * memory at a time. */
#include "agreement.h"
#include "bench.h"
#include "rt/text.h"

#include <inttypes.h>
#include <math.h>

enum { LONGEST_LINE = 1 << 20 };

/* In the order of result_kind */
static const char *const tasks[] = {"logits", "embed", "score"};
static const char *const units[] = {"rows of logits", "embeddings", "scores"};

typedef struct comparison {
    const char *task;
    const char *budget; /* or NULL */
    rt_config *config;
    agreement results;
    rt_observer observer;
    const char *precision, *cache_precision;
    char backend[64];
} comparison;

/* The results must come to the observer. */
static rt_status redirect(comparison *state, const rt_task *task, rt_config *options,
                          rt_error *error) {
    const rt_option *output = rt_option_find(task->options, "output", NULL);
    const rt_option *include = rt_option_find(task->options, "include", NULL);
    if (output != NULL) {
        const char *path = rt_config_get(state->config, task->name, output).text;
        if (path != NULL) {
            rt_say(&state->observer, RT_NOTE, "a benchmark writes nothing to %s", path);
        }
        RT_TRY(rt_config_set(options, task->name, "output", "-", "bench quality", error));
    }
    const rt_option *heatmap = rt_option_find(task->options, "heatmap", NULL);
    if (heatmap != NULL && rt_config_get(state->config, task->name, heatmap).given) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "bench quality writes no results, so it takes no --heatmap");
    }
    const char *kinds =
        include != NULL ? rt_config_get(state->config, task->name, include).text : NULL;
    return kinds != NULL && strpbrk(kinds, ", ") != NULL
               ? RT_FAIL(error, RT_ERROR_INPUT,
                         "bench quality compares one kind of --include at a time")
               : RT_OK;
}

static rt_status refuse_text(void *context, const void *data, size_t bytes, rt_error *error) {
    (void)context, (void)data, (void)bytes;
    return RT_FAIL(error, RT_ERROR_INPUT,
                   "this model's task gives only text, and no fields to compare");
}

static rt_status run_lines(comparison *state, rt_model *model, const char *path, rt_text *text,
                           rt_config *options, rt_error *error) {
    for (;;) {
        char *line;
        RT_TRY(rt_text_read(text, &line, error));
        if (line == NULL) {
            return RT_OK;
        }
        line += strspn(line, " \t");
        if (*line != '\0' && *line != '#') {
            char origin[RT_MESSAGE_SIZE / 2];
            snprintf(origin, sizeof origin, "%s:%" PRIu64, path, rt_text_line_number(text));
            RT_TRY(rt_config_set(options, state->task, "tokens", line, origin, error));
            RT_TRY(rt_model_run(model, state->task, options, &state->observer, NULL, error));
        }
    }
}

static rt_status run_inputs(comparison *state, rt_model *model, rt_config *options,
                            rt_error *error) {
    RT_TRY(redirect(state, rt_model_task(model, state->task), options, error));
    RT_TRY(labels_request(&state->results.labelled, state->config,
                          rt_model_task(model, state->task), options, error));
    const char *path = core_setting(state->config, "bench_quality", "token_file").text;
    if (path == NULL) {
        return rt_model_run(model, state->task, options, &state->observer, NULL, error);
    }
    if (rt_option_find(rt_model_task(model, state->task)->options, "tokens", NULL) == NULL) {
        return RT_FAIL(error, RT_ERROR_INPUT, "this model's %s takes no tokens, so no --token-file",
                       state->task);
    }
    rt_text *text;
    RT_TRY(rt_text_open(path, LONGEST_LINE, &text, error));
    const rt_status status = run_lines(state, model, path, text, options, error);
    rt_text_close(text);
    return status;
}

/* In the precisions that the config now has */
static rt_status run_once(comparison *state, rt_error *error) {
    rt_runtime *runtime;
    rt_model *model = NULL;
    rt_config *options = NULL;
    RT_TRY(rt_runtime_open(state->config, &state->observer, &runtime, error));
    rt_status status = rt_model_load(runtime, NULL, state->task, &model, error);
    if (status == RT_OK && !state->results.is_reference) {
        rt_precision weights;
        rt_precision cache;
        rt_model_precisions(model, &weights, &cache);
        state->precision = rt_precision_name(weights);
        state->cache_precision = rt_precision_name(cache);
        snprintf(state->backend, sizeof state->backend, "%s", rt_model_backend(model));
    }
    status = status == RT_OK ? rt_config_create(&options, error) : status;
    status = status == RT_OK ? run_inputs(state, model, options, error) : status;
    rt_config_destroy(options);
    rt_model_close(model);
    rt_runtime_close(runtime);
    return status;
}

static rt_status run_both(comparison *state, figure *figures, rt_error *error) {
    if (!core_setting(state->config, "runtime", "precision").given) {
        RT_TRY(rt_config_set(state->config, "runtime", "precision", "int8", "--precision", error));
    }
    RT_TRY(state->budget != NULL
               ? budgets_try(state->budget, state->task,
                             core_setting(state->config, "runtime", "precision").text, error)
               : RT_OK);
    RT_TRY(run_once(state, error));
    if (state->results.held.count == 0) {
        return RT_FAIL(error, RT_ERROR_INPUT, "there were no results to compare");
    }
    RT_TRY(labels_conclude(&state->results.labelled, &state->observer, error));
    state->results.is_reference = true;
    state->observer.message = NULL; /* the first run has said it all */
    RT_TRY(rt_config_set(state->config, "runtime", "backend", state->backend, NULL, error));
    RT_TRY(rt_config_set(state->config, "runtime", "precision", "f32", NULL, error));
    RT_TRY(rt_config_set(state->config, "runtime", "cache_precision", "f32", NULL, error));
    rt_status status = run_once(state, error);
    status = status == RT_OK ? agreement_conclude(&state->results, figures, error) : status;
    return status == RT_ERROR_INPUT
               ? RT_FAIL(
                     error, status,
                     "in the second run, which reads the input again and so cannot take a pipe: %s",
                     error->message)
               : status;
}

static void print_figures(const comparison *state, const figure *figures) {
    printf("%-16s%s, with any KV cache in %s, against f32\n", "precision", state->precision,
           state->cache_precision);
    printf("%-16s%s\n", "backend", state->backend);
    printf("%-16s%" PRIu64 " %s\n", "compared", state->results.rows, units[state->results.kind]);
    for (size_t i = 0; i < MOST_FIGURES && figures[i].key != NULL; i++) {
        if (isnan(figures[i].value)) {
            printf("%-16snone; it takes results that differ\n", figures[i].label);
        } else {
            printf("%-16s%.6g\n", figures[i].label, figures[i].value);
        }
    }
}

/* NULL if memory ran out. */
static json_t *make_report(const comparison *state, const figure *figures) {
    json_t *report = json_pack("{s:i, s:s, s:s, s:s, s:s, s:s, s:I}", "format_version", 1,
                               "rt_version", rt_version(), "task", state->task, "backend",
                               state->backend, "precision", state->precision, "cache_precision",
                               state->cache_precision, "compared", (json_int_t)state->results.rows);
    for (size_t i = 0; i < MOST_FIGURES && figures[i].key != NULL; i++) {
        json_set_figure(report, figures[i].key, figures[i].value);
    }
    return report;
}

static void warn_of_doubts(const json_t *report, const rt_observer *observer) {
    if (report_number(report, "auroc_f32") < 0.5) {
        rt_say(observer, RT_WARNING,
               "in f32 the positives score below the negatives, so the drop means little; the "
               "positives must be the harmful variants");
    }
    const json_t *budgets = json_object_get(report, "budgets");
    for (size_t i = 0; i < json_array_size(budgets); i++) {
        const json_t *budget = json_array_get(budgets, i);
        const double limit = report_number(budget, "at_most");
        if (strcmp(report_text(budget, "name"), "auroc_drop_points") == 0 &&
            report_number(report, "auroc_drop_least_points") <= limit &&
            report_number(report, "auroc_drop_most_points") > limit) {
            rt_say(
                observer, RT_WARNING,
                "the budget lies within the drop's 95%% interval, so other variants could give the "
                "other verdict; label more");
        }
    }
}

/* The figures are printed even if the budgets do not suit them. */
static rt_status deliver(const comparison *state, const figure *figures, const request *asked,
                         rt_error *error) {
    json_t *report = make_report(state, figures);
    if (report == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    rt_error verdict = {.status = RT_OK};
    rt_status judged =
        state->budget != NULL ? budgets_apply(report, state->budget, &verdict) : RT_OK;
    judged = judged == RT_OK ? budgets_conclude(report, &verdict) : judged;
    warn_of_doubts(report, &asked->observer);
    if (core_setting(state->config, "bench_quality", "json").integer != 0) {
        RT_TRY(print_json(report, error));
    } else {
        print_figures(state, figures);
        print_budgets(report);
        json_decref(report);
    }
    fflush(stdout);
    *error = verdict;
    return judged;
}

static rt_status run(const request *asked, rt_error *error) {
    const char *task = asked->task;
    comparison state = {.task = task,
                        .budget = core_setting(asked->config, "bench_quality", "budget").text,
                        .config = asked->config,
                        .observer = asked->observer};
    state.results.labelled =
        labels_choose(core_setting(asked->config, "bench_quality", "label"),
                      core_setting(asked->config, "bench_quality", "positive"),
                      core_setting(asked->config, "bench_quality", "negative"));
    state.observer.context = &state.results;
    state.observer.write = refuse_text;
    state.observer.results = agreement_take;
    while (task == NULL || strcmp(task, tasks[state.results.kind]) != 0) {
        if (state.results.kind++ == RESULT_SCORES) {
            return RT_FAIL(error, RT_ERROR_INPUT,
                           "bench quality needs logits, embed or score, as in 'rt bench quality "
                           "logits --tokens 18,35,52,4,0,1'");
        }
    }
    figure figures[MOST_FIGURES] = {{NULL, NULL, 0}};
    rt_status status = run_both(&state, figures, error);
    terminal_clear_progress();
    status = status == RT_OK ? deliver(&state, figures, asked, error) : status;
    agreement_free(&state.results);
    return status;
}

const core_command quality_command = {
    "bench quality", "bench_quality",
    "TASK",          "compare a precision's logits, embeddings or scores with f32's",
    TAKES_TASK,      .opens_runtimes = true,
    .run = run};
