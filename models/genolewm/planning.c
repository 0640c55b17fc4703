/* rt plan and rt rollout, which predict the state of a window of DNA after edits. */
#include "carbon/dna.h"
#include "driver/seed.h"
#include "driver/single.h"
#include "driver/standard_input.h"
#include "formats/json_file.h"
#include "search.h"
#include "tokens/batch.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

/* Edits */

static const rt_option option_edits =
    RT_OPTION("edits", .placeholder = "POS:REF:ALT[,...]",
              .help = "edits of the window, whose first base is 1");

static bool take_allele(const char **cursor, char *bases) {
    const size_t count = **cursor == ':' ? strspn(++*cursor, "ACGTacgt") : 0;
    for (size_t i = 0; i < count && i < LONGEST_ALLELE; i++) {
        bases[i] = upper((*cursor)[i]);
    }
    *cursor += count;
    return count > 0 && count <= LONGEST_ALLELE;
}

/* `window` is NULL, or what each REF must match. */
static rt_status actions_read(rt_setting list, const char *window, buffer *actions,
                              rt_error *error) {
    for (const char *item = list.text; actions->size == 0 || item[strspn(item, ", ")] != '\0';) {
        item += strspn(item, ", ");
        const int size = (int)strcspn(item, ", ");
        char *end;
        const int64_t position = strtoll(item, &end, 10);
        const char *cursor = end;
        action next = {.locus =
                           position >= 1 && position <= WIDEST_WINDOW ? (int32_t)position - 1 : -1};
        if (next.locus < 0 || !take_allele(&cursor, next.ref) || !take_allele(&cursor, next.alt) ||
            cursor != item + size || strcmp(next.ref, next.alt) == 0) {
            return RT_FAIL(error, RT_ERROR_INPUT,
                           "%s: expected POS:REF:ALT, with POS from 1 to %d and two different "
                           "alleles of up to %d bases, not '%.*s'",
                           list.origin, WIDEST_WINDOW, LONGEST_ALLELE, size < 200 ? size : 200,
                           item);
        }
        if (window != NULL && ((size_t)next.locus >= strlen(window) ||
                               strncmp(window + next.locus, next.ref, strlen(next.ref)) != 0)) {
            return RT_FAIL(error, RT_ERROR_INPUT, "%s: the window has no %s at %d", list.origin,
                           next.ref, next.locus + 1);
        }
        buffer_add(actions, &next, sizeof next);
        if (actions->failed) {
            return RT_FAIL_MEMORY(error);
        }
        item = cursor;
    }
    return RT_OK;
}

/* As --edits takes it. */
enum { ACTION_TEXT = 48 };
static const char *action_text(const action *given, char text[ACTION_TEXT]) {
    snprintf(text, ACTION_TEXT, "%d:%s:%s", given->locus + 1, given->ref, given->alt);
    return text;
}

/* The states to start from and to aim at */

typedef struct given_state {
    dna window; /* with no letters if there is no FASTA file */
    float *values;
} given_state;

static const rt_option option_window_fasta = RT_OPTION(
    "window_fasta", .placeholder = "FILE", .help = "the DNA to edit, which gives the first state");
static const rt_option option_initial_state = RT_OPTION(
    "initial_state", .placeholder = "FILE", .help = "the first state, as a JSON list or .npy");

/* One vector, in NumPy's format 1.0. */
static bool read_numpy(FILE *file, int64_t count, float *values) {
    unsigned char start[10];
    char header[1024] = "";
    if (fread(start, sizeof start, 1, file) != 1 || memcmp(start, "\x93NUMPY\x01", 7) != 0) {
        return false;
    }
    const size_t size = start[8] + 256U * start[9];
    if (size >= sizeof header || fread(header, size, 1, file) != 1) {
        return false;
    }
    const bool is_wide = strstr(header, "'<f8'") != NULL;
    bool is_fine = is_wide || strstr(header, "'<f4'") != NULL;
    for (int64_t i = 0; is_fine && i < count; i++) {
        double wide = 0;
        is_fine = is_wide ? fread(&wide, sizeof wide, 1, file) == 1 && fabs(wide) <= (double)FLT_MAX
                          : fread(&values[i], sizeof *values, 1, file) == 1 && isfinite(values[i]);
        values[i] = is_wide && is_fine ? (float)wide : values[i];
    }
    return is_fine && fgetc(file) == EOF;
}

static rt_status read_numbers(const char *path, int64_t count, float *values, rt_error *error) {
    bool is_fine;
    if (spool_has_suffix(path, ".npy")) {
        FILE *file = fopen(path, "rbe");
        if (file == NULL) {
            return rt_fail_opening(error, path);
        }
        is_fine = read_numpy(file, count, values);
        fclose(file);
    } else {
        json_t *whole;
        RT_TRY(json_file_read(path, &whole, error));
        const json_t *list = json_is_object(whole) ? json_object_get(whole, "state") : whole;
        list = json_array_size(list) == 1 && count > 1 ? json_array_get(list, 0) : list;
        is_fine = json_read_floats(list, (size_t)count, values);
        json_decref(whole);
    }
    return is_fine ? RT_OK
                   : RT_FAIL(error, RT_ERROR_INPUT,
                             "%s: expected one state of %" PRId64
                             " finite numbers, as a JSON list or as floats in .npy",
                             path, count);
}

static rt_status read_window(const rt_job *job, const char *path, dna *window, rt_error *error) {
    dna_file file = {.reader.from = source_file(path),
                     .reader.skipped = {.observer = job->observer, .strict = true},
                     .longest = WIDEST_WINDOW};
    dna more = {.id = NULL};
    rt_status status = dna_read(&file, window, error);
    if (status == RT_OK && window->id != NULL) {
        status = dna_read(&file, &more, error);
    }
    if (status == RT_OK && (window->id == NULL || more.id != NULL)) {
        status = RT_FAIL(error, RT_ERROR_INPUT, "%s: expected one record", path);
    }
    dna_free(&more);
    sequence_reader_close(&file.reader);
    return status;
}

static rt_status encode(const rt_network *network, pooling how, given_state *state,
                        rt_error *error) {
    RT_TRY(require_carbon(network, error));
    const llama *carbon = &network->carbon;
    const int32_t count = window_token_count(state->window.length);
    if (count > carbon->positions) {
        return RT_FAIL(error, RT_ERROR_INPUT, "this Carbon model takes at most %" PRId64 " bases",
                       (carbon->positions - 2) * WORD_SIZE);
    }
    int32_t tokens[2 + WIDEST_WINDOW / WORD_SIZE];
    window_tokens(carbon, state->window.letters, state->window.length, tokens);
    token_batch packed = {&carbon->tokens, .request = {network->depth, .picks = PICK_STATES}};
    token_batch_add(&packed, tokens, count, 0, 0);
    for (int32_t row = 0; row < count; row++) {
        token_batch_pick(&packed, row, 0);
    }
    double *sum = calloc((size_t)carbon->width, sizeof *sum);
    const rt_status status = sum == NULL ? RT_FAIL_MEMORY(error) : token_batch_run(&packed, error);
    if (status == RT_OK) {
        sum_rows(token_batch_picked(&packed, 0), count, carbon->width, sum);
        state_from_sum(how, count, carbon->width, sum);
        for (int64_t i = 0; i < carbon->width; i++) {
            state->values[i] = (float)sum[i];
        }
    }
    free(sum);
    token_batch_free(&packed);
    return status;
}

/* The state is the `numbers` file's, or else the mean of all rows of the FASTA file's one record.
 * Free it whatever happens. */
static rt_status state_read(const rt_network *network, const rt_job *job,
                            const rt_option *fasta_option, const rt_option *numbers_option,
                            given_state *state, rt_error *error) {
    const char *fasta_path = job_setting(job, fasta_option->key).text;
    const char *numbers_path = job_setting(job, numbers_option->key).text;
    const rt_setting mode = job_setting(job, window_state.key);
    state->values = calloc((size_t)network->size.state, sizeof *state->values);
    if (state->values == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    RT_TRY(fasta_path != NULL ? read_window(job, fasta_path, &state->window, error) : RT_OK);
    return numbers_path != NULL
               ? read_numbers(numbers_path, network->size.state, state->values, error)
               : encode(network,
                        (pooling){mode.given ? (state_mode)mode.word : network->how.mode, -1},
                        state, error);
}

static void state_free(given_state *state) {
    dna_free(&state->window);
    free(state->values);
}

/* rt plan */

#define COUNT(key, usual, smallest, largest, text)                                                 \
    RT_OPTION(key, .type = RT_OPTION_INTEGER, .placeholder = "N", .fallback = (usual),             \
              .least = (smallest), .most = (largest), .help = (text))
#define AMOUNT(key, usual, largest, text)                                                          \
    RT_OPTION(key, .type = RT_OPTION_NUMBER, .placeholder = "X", .fallback = (usual),              \
              .most = (largest), .help = (text))

static const rt_option option_target_fasta =
    RT_OPTION("target_fasta", .placeholder = "FILE", .help = "the DNA whose state to aim at");
static const rt_option option_target_state = RT_OPTION(
    "target_state", .placeholder = "FILE", .help = "or that state, as a JSON list or .npy");
static const rt_option option_horizon = COUNT("horizon", "5", 1, 1024, "edits in a candidate");
static const rt_option option_iterations = COUNT("iterations", "5", 1, 1e6, "the most rounds");
static const rt_option option_samples =
    COUNT("samples", "1024", 1, 1 << 16, "candidates in a round");
static const rt_option option_elite =
    COUNT("elite", "64", 1, 1 << 16, "the best of them, which guide the next");
static const rt_option option_patience =
    COUNT("patience", "2", 1, 1e6, "stop after this many rounds with no gain");
static const rt_option option_margin =
    COUNT("edge_margin", "64", 0, WIDEST_WINDOW, "bases at each end that stay");
static const rt_option option_bin =
    COUNT("position_bin_bp", "8", 1, WIDEST_WINDOW, "bases that share one probability");
static const rt_option option_smoothing =
    AMOUNT("smoothing", "0.1", 1, "the share of the old probabilities that stays");
static const rt_option option_close =
    AMOUNT("stopping_eps", "0.05", 1e30, "stop at a distance below this");
static const rt_option option_weight =
    AMOUNT("cost_weight", "0", 1e30, "the objective is distance + this times cost");
static const rt_option option_cost =
    RT_OPTION("cost", .type = RT_OPTION_WORD, .fallback = "count",
              .words = "count|bp|weighted_type", .help = "what an edit costs");
static const rt_option option_distance =
    RT_OPTION("distance", .type = RT_OPTION_WORD, .fallback = "l2", .words = "l2|cosine",
              .help = "from the predicted state to the target");
static const rt_option option_types =
    RT_OPTION("edit_types", .type = RT_OPTION_LIST, .fallback = "snv",
              .words = "snv|ins|del|mnv|indel", .help = "the kinds of edit to draw");

static rt_setting setting_of(const rt_config *config, const rt_option *option) {
    return rt_config_get(config, "plan", option);
}

search_settings search_settings_of(const rt_config *config) {
    search_settings settings = {.horizon = setting_of(config, &option_horizon).integer,
                                .iterations = setting_of(config, &option_iterations).integer,
                                .samples = setting_of(config, &option_samples).integer,
                                .elite = setting_of(config, &option_elite).integer,
                                .patience = setting_of(config, &option_patience).integer,
                                .margin = setting_of(config, &option_margin).integer,
                                .bin_width = setting_of(config, &option_bin).integer,
                                .smoothing = setting_of(config, &option_smoothing).number,
                                .stopping_distance = setting_of(config, &option_close).number,
                                .cost_weight = setting_of(config, &option_weight).number,
                                .cost = (cost_rule)setting_of(config, &option_cost).word,
                                .distance =
                                    (distance_rule)setting_of(config, &option_distance).word,
                                .types = (uint32_t)setting_of(config, &option_types).integer};
    settings.elite = settings.elite < settings.samples ? settings.elite : settings.samples;
    return settings;
}

/* A rollout uses no target and no search. */
typedef struct planner {
    const rt_config *config;
    predictor model;
    given_state start, target;
    buffer given; /* the actions of --edits */
    search state;
    const float *latest; /* the rollout's state */
} planner;

static const action *given_actions(const planner *run) {
    return (const action *)(void *)run->given.data;
}

static void planner_free(planner *run) {
    search_free(&run->state);
    predictor_free(&run->model);
    state_free(&run->start);
    state_free(&run->target);
    buffer_free(&run->given);
}

static rt_status advance_plan(void *context, uint64_t part, bool *done, rt_error *error) {
    (void)part;
    planner *run = context;
    RT_TRY(run->given.size > 0 ? search_evaluate(&run->state, given_actions(run), error)
                               : search_iterate(&run->state, error));
    *done = run->state.stop_reason != NULL;
    return RT_OK;
}

static json_t *describe_settings(const planner *run) {
    const search_settings *used = &run->state.settings;
    return json_pack("{s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:f, s:f, s:f, s:s, s:s, s:s}",
                     "horizon", (json_int_t)used->horizon, "n_iterations",
                     (json_int_t)used->iterations, "n_samples", (json_int_t)used->samples,
                     "n_elite", (json_int_t)used->elite, "patience", (json_int_t)used->patience,
                     "edge_margin", (json_int_t)used->margin, "position_bin_bp",
                     (json_int_t)used->bin_width, "seed", (json_int_t)used->seed, "smoothing",
                     used->smoothing, "stopping_eps", used->stopping_distance, "cost_weight",
                     used->cost_weight, "cost", setting_of(run->config, &option_cost).text,
                     "distance", setting_of(run->config, &option_distance).text, "edit_types",
                     setting_of(run->config, &option_types).text);
}

/* NULL if there is no memory for the list or the item. */
static json_t *append(json_t *list, json_t *item) {
    if (json_array_append_new(list, item) == 0) {
        return list;
    }
    json_decref(list);
    return NULL;
}

static json_t *describe_result(const search *state) {
    static const char *const types[EDIT_TYPES] = {"SNV", "INS", "DEL", "MNV", "INDEL"};
    const json_int_t count = (json_int_t)(state->log.size / sizeof(iteration));
    json_t *edits = json_array();
    json_t *rounds = json_array();
    json_t *predicted = json_array();
    for (const action *each = state->best_actions;
         each < state->best_actions + state->settings.horizon; each++) {
        char text[ACTION_TEXT];
        edits =
            append(edits, json_pack("{s:s, s:i, s:s, s:i, s:s, s:s}", "edit",
                                    action_text(each, text), "rel_pos", each->locus, "edit_type",
                                    types[type_of(each)], "edit_type_id", (int)type_of(each),
                                    "ref_bases", each->ref, "alt_bases", each->alt));
    }
    for (json_int_t i = 0; i < count; i++) {
        const iteration *each = (const iteration *)(void *)state->log.data + i;
        rounds = append(rounds, json_pack("{s:I, s:f, s:f, s:f, s:f, s:f, s:I}", "iteration", i + 1,
                                          "best_distance", each->best.distance, "best_cost",
                                          each->best.cost, "best_objective", each->best.objective,
                                          "elite_mean_distance", each->elite_distance,
                                          "elite_mean_objective", each->elite_objective,
                                          "n_candidates", (json_int_t)state->settings.samples));
    }
    for (int64_t i = 0; i < state->model->network->size.state; i++) {
        predicted = append(predicted, json_real((double)state->best_state[i]));
    }
    return json_pack("{s:o, s:f, s:f, s:f, s:s, s:I, s:o, s:o}", "best_edits", edits,
                     "best_distance", state->best.distance, "best_cost", state->best.cost,
                     "best_objective", state->best.objective, "stopped_reason", state->stop_reason,
                     "n_evaluations", count * state->settings.samples, "iterations", rounds,
                     "best_predicted_state", predicted);
}

static void write_report(void *context, const record *finished, buffer *text) {
    (void)finished;
    const planner *run = context;
    json_t *report =
        json_pack("{s:i, s:s, s:{s:s+}, s:o, s:o}", "format_version", 1, "notice",
                  "The predictor's author has withdrawn its results. Not for clinical use.",
                  "runtime", "model_id", "sha256:", run->model.network->id, "config",
                  describe_settings(run), "result", describe_result(&run->state));
    char *dumped = json_dumps(report, JSON_INDENT(2) | JSON_REAL_PRECISION(9));
    buffer_print(text, "%s\n", dumped != NULL ? dumped : "");
    text->failed = text->failed || dumped == NULL;
    free(dumped);
    json_decref(report);
}

static rt_status check_request(const rt_config *config, rt_error *error) {
    const bool has_start = setting_of(config, &option_window_fasta).given ||
                           (setting_of(config, &option_edits).given &&
                            setting_of(config, &option_initial_state).given);
    const rt_setting elite = setting_of(config, &option_elite);
    if (!has_start || setting_of(config, &option_target_fasta).given ==
                          setting_of(config, &option_target_state).given) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "plan needs --window-fasta, and either --target-fasta or --target-state");
    }
    return elite.given && elite.integer > setting_of(config, &option_samples).integer
               ? RT_FAIL(error, RT_ERROR_INPUT, "%s: this cannot be more than --samples",
                         elite.origin)
               : RT_OK;
}

static rt_status plan(const rt_network *network, const rt_job *job, planner *run, rt_error *error) {
    const rt_setting edits = setting_of(job->config, &option_edits);
    const double began = rt_clock_seconds();
    search_settings settings = search_settings_of(job->config);
    RT_TRY(check_request(job->config, error));
    RT_TRY(
        state_read(network, job, &option_window_fasta, &option_initial_state, &run->start, error));
    RT_TRY(edits.given ? actions_read(edits, run->start.window.letters, &run->given, error)
                       : seed_choose(job, "plan", &settings.seed, error));
    settings.horizon = edits.given ? (int64_t)(run->given.size / sizeof(action)) : settings.horizon;
    if (settings.horizon > network->size.most_steps) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "%s: this predictor takes at most %" PRId64 " edits at once",
                       edits.given ? edits.origin : "--horizon", network->size.most_steps);
    }
    RT_TRY(
        state_read(network, job, &option_target_fasta, &option_target_state, &run->target, error));
    run->state = (search){.model = &run->model,
                          .settings = settings,
                          .window = run->start.window.letters,
                          .start = run->start.values,
                          .target = run->target.values};
    const single_task task = {
        .name = "plan",
        .unit = "plans",
        .parts = 1,
        .context = run,
        .compute = advance_plan,
        .file = {.usual = "json",
                 .writers = (const result_writer[]){{"json", .write = write_report}, {0}}},
        .began = began};
    return single_run(&task, job, error);
}

static rt_status run_plan(const rt_network *network, const rt_job *job, rt_error *error) {
    planner run = {.config = job->config, .model = {.network = network}};
    const rt_status status = plan(network, job, &run, error);
    planner_free(&run);
    return status;
}

/* rt rollout: the state after each edit in turn, each fed back as the next start */

/* Step 0 gives the first state, and step k the state after edit k. */
static rt_status advance_rollout(void *context, uint64_t step, bool *done, rt_error *error) {
    planner *run = context;
    *done = true;
    if (step == 0) {
        run->latest = run->start.values;
        return RT_OK;
    }
    RT_TRY(predictor_encode(&run->model, given_actions(run) + step - 1, 1, error));
    return predictor_run(&run->model, run->latest, true, 1, &run->latest, error);
}

static void emit_state(void *context, const record *finished, result_sink *out) {
    const planner *run = context;
    char text[ACTION_TEXT];
    const char *name =
        finished->index > 0 ? action_text(given_actions(run) + finished->index - 1, text) : "start";
    results_add(out, (result_value[]){{.text = name}, {.array = run->latest}});
}

static rt_status roll_out(const rt_network *network, const rt_job *job, planner *run,
                          rt_error *error) {
    const double began = rt_clock_seconds();
    const rt_setting edits = job_setting(job, option_edits.key);
    if (!edits.given || (!job_setting(job, option_window_fasta.key).given &&
                         !job_setting(job, option_initial_state.key).given)) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "rollout needs --edits, and --window-fasta or --initial-state");
    }
    RT_TRY(
        state_read(network, job, &option_window_fasta, &option_initial_state, &run->start, error));
    RT_TRY(actions_read(edits, run->start.window.letters, &run->given, error));
    const result_field fields[] = {{"edit", .type = RT_FIELD_TEXT},
                                   {"state", RT_FIELD_F32, .width = network->size.state},
                                   {0}};
    const single_task task = {.name = "rollout",
                              .unit = "states",
                              .parts = 1 + run->given.size / sizeof(action),
                              .file = {.fields = fields},
                              .context = run,
                              .compute = advance_rollout,
                              .emit = emit_state,
                              .began = began};
    return single_run(&task, job, error);
}

static rt_status run_rollout(const rt_network *network, const rt_job *job, rt_error *error) {
    planner run = {.model = {.network = network}};
    const rt_status status = roll_out(network, job, &run, error);
    planner_free(&run);
    return status;
}

/* The standard inputs of rt bench. The states are given as numbers, so that only the predictor is
 * timed. */

static rt_status give_state(const rt_network *network, const rt_benchmark_input *to,
                            const char *key, uint64_t stream, rt_error *error) {
    buffer text = {0};
    for (int64_t i = 0; i < network->size.state; i++) {
        buffer_print(&text, "%c%d", i > 0 ? ',' : '[',
                     (int)standard_draw(stream, (uint64_t)i, 5) - 2);
    }
    buffer_print(&text, "]\n");
    return standard_give(to, key, true, &text, error);
}

static rt_status give_start(const rt_network *network, const rt_benchmark_input *to,
                            rt_error *error) {
    return to->is_given(to, "window_fasta") ? RT_OK
                                            : give_state(network, to, "initial_state", 1, error);
}

/* The search runs all its iterations. */
static rt_status give_plan_input(const rt_network *network, const rt_benchmark_input *to,
                                 rt_error *error) {
    if (to->is_given(to, "window_fasta") || to->is_given(to, "edits")) {
        return RT_OK;
    }
    RT_TRY(give_start(network, to, error));
    RT_TRY(to->is_given(to, "target_fasta") ? RT_OK
                                            : give_state(network, to, "target_state", 2, error));
    RT_TRY(standard_give_number(to, "patience", 1000000, error));
    RT_TRY(standard_give_number(to, "stopping_eps", 0, error));
    return standard_give_dna(to, "window_fasta", 1, WIDEST_WINDOW, error);
}

static rt_status give_rollout_input(const rt_network *network, const rt_benchmark_input *to,
                                    rt_error *error) {
    if (to->is_given(to, "window_fasta")) {
        return RT_OK;
    }
    RT_TRY(give_start(network, to, error));
    buffer edits = {0};
    for (int i = 1; i <= 63; i++) {
        buffer_print(&edits, "%s%d:A:%c", i > 1 ? "," : "", 100 * i, "CGT"[i % 3]);
    }
    return standard_give(to, "edits", false, &edits, error);
}

const rt_task genolewm_plan = {
    .size = sizeof(rt_task),
    .name = "plan",
    .summary = "search for edits of DNA whose predicted state is near a target",
    .options = (const rt_option *const[]){&option_carbon,
                                          &option_window_fasta,
                                          &option_target_fasta,
                                          &option_initial_state,
                                          &option_target_state,
                                          &window_state,
                                          &driver_output,
                                          &option_horizon,
                                          &option_iterations,
                                          &option_samples,
                                          &option_elite,
                                          &option_smoothing,
                                          &option_close,
                                          &option_patience,
                                          &option_weight,
                                          &option_cost,
                                          &option_distance,
                                          &option_types,
                                          &option_margin,
                                          &option_bin,
                                          &seed_option,
                                          &option_edits,
                                          NULL},
    .precision = RT_PRECISION_F32,
    .benchmark_model = "random:genolewm",
    .benchmark_input = give_plan_input,
    .run = run_plan,
};

const rt_task genolewm_rollout = {
    .size = sizeof(rt_task),
    .name = "rollout",
    .summary = "predict the state of DNA after each of some edits",
    .options =
        (const rt_option *const[]){&option_carbon, &option_window_fasta, &option_initial_state,
                                   &option_edits, &window_state, &driver_output, NULL},
    .precision = RT_PRECISION_F32,
    .benchmark_model = "random:genolewm",
    .benchmark_input = give_rollout_input,
    .run = run_rollout,
};
