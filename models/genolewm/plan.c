/* rt plan: its options, and its report. */
#include "driver/seed.h"
#include "driver/single.h"
#include "json_text.h"
#include "search.h"
#include "states.h"

#include <inttypes.h>
#include <jansson.h>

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
    COUNT("position_bin_bp", "8", 1, WIDEST_WINDOW, "bases that share one chance");
static const rt_option option_smoothing =
    AMOUNT("smoothing", "0.1", 1, "the share of the old chances that stays");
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
    search_settings made = {.horizon = setting_of(config, &option_horizon).integer,
                            .iterations = setting_of(config, &option_iterations).integer,
                            .samples = setting_of(config, &option_samples).integer,
                            .elite = setting_of(config, &option_elite).integer,
                            .patience = setting_of(config, &option_patience).integer,
                            .margin = setting_of(config, &option_margin).integer,
                            .bin_width = setting_of(config, &option_bin).integer,
                            .smoothing = setting_of(config, &option_smoothing).number,
                            .close_enough = setting_of(config, &option_close).number,
                            .cost_weight = setting_of(config, &option_weight).number,
                            .cost = (cost_rule)setting_of(config, &option_cost).word,
                            .distance = (distance_rule)setting_of(config, &option_distance).word,
                            .types = (uint32_t)setting_of(config, &option_types).integer};
    made.elite = made.elite < made.samples ? made.elite : made.samples;
    return made;
}

typedef struct planner {
    const rt_config *config;
    predictor model;
    given_state start, target;
    buffer given;
    search state;
} planner;

static rt_status advance(void *context, uint64_t part, bool *done, rt_error *error) {
    (void)part;
    planner *run = context;
    RT_TRY(run->given.size > 0
               ? search_evaluate(&run->state, (const action *)(void *)run->given.data, error)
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
                     used->smoothing, "stopping_eps", used->close_enough, "cost_weight",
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

static void format(void *context, uint64_t part, buffer *text) {
    (void)part;
    const planner *run = context;
    json_t *report =
        json_pack("{s:i, s:s, s:{s:s+}, s:o, s:o}", "format_version", 1, "notice",
                  "The predictor's author has withdrawn its results. Not for clinical use.",
                  "runtime", "model_id", "sha256:", run->model.network->id, "config",
                  describe_settings(run), "result", describe_result(&run->state));
    char *dumped = json_text_of(report, JSON_INDENT(2) | JSON_REAL_PRECISION(9));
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
    RT_TRY(state_read(network, job, "plan", &option_window_fasta, &option_initial_state,
                      &run->start, error));
    RT_TRY(edits.given ? actions_read(edits, run->start.window.letters, &run->given, error)
                       : seed_choose(job, "plan", &settings.seed, error));
    settings.horizon = edits.given ? (int64_t)(run->given.size / sizeof(action)) : settings.horizon;
    if (settings.horizon > network->size.most_steps) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "%s: this predictor takes at most %" PRId64 " edits at once",
                       edits.given ? edits.origin : "--horizon", network->size.most_steps);
    }
    RT_TRY(state_read(network, job, "plan", &option_target_fasta, &option_target_state,
                      &run->target, error));
    run->state = (search){.model = &run->model,
                          .settings = settings,
                          .window = run->start.window.letters,
                          .start = run->start.values,
                          .target = run->target.values};
    const single_task task = {.name = "plan",
                              .unit = "plans",
                              .parts = 1,
                              .context = run,
                              .compute = advance,
                              .is_json = true,
                              .format = format,
                              .began = began};
    return single_run(&task, job, error);
}

static rt_status run(const rt_network *network, const rt_job *job, rt_error *error) {
    planner state = {.config = job->config, .model = {.network = network}};
    const rt_status status = plan(network, job, &state, error);
    search_free(&state.state);
    predictor_free(&state.model);
    state_free(&state.start);
    state_free(&state.target);
    buffer_free(&state.given);
    return status;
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
    .benchmark_input = genolewm_plan_input,
    .run = run,
};
