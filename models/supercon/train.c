/* rt train: the data, the model's files, and the closing report. */
#include "driver/paths.h"
#include "formats/digest.h"
#include "loss.h"
#include "training/saved_run.h"
#include "workshop.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#define WEIGHT_OPTION(key, usual, what)                                                            \
    RT_OPTION(key, .type = RT_OPTION_NUMBER, .placeholder = "X", .fallback = (usual), .most = 1e6, \
              .help = (what))

static const rt_option option_forcing =
    RT_OPTION("forcing", .type = RT_OPTION_NUMBER, .placeholder = "X|auto", .fallback = "auto",
              .words = "auto", .most = 1,
              .help = "the share of the decoder's inputs that are true; auto is 1 - the last "
                      "epoch's exact share");
static const rt_option option_supervised =
    WEIGHT_OPTION("supervised_weight", "1", "of all the loss but REINFORCE's");
static const rt_option option_policy = WEIGHT_OPTION("policy_weight", "0", "of REINFORCE's loss");
static const rt_option option_entropy =
    WEIGHT_OPTION("entropy_weight", "0.2", "of a sample's entropy in its reward");
static const rt_option option_samples =
    RT_OPTION("samples", .type = RT_OPTION_INTEGER, .placeholder = "K", .fallback = "2", .least = 2,
              .most = 256, .help = "REINFORCE's samples for each formula");
static const rt_option option_temperature =
    RT_OPTION("temperature", .type = RT_OPTION_NUMBER, .placeholder = "T", .fallback = "0.8",
              .least = 0.01, .most = 100, .help = "of those samples");
static const rt_option option_width =
    RECIPE_SIZE("width", 512, 1 << 13, "the decoder's width, which the others follow");
static const rt_option option_layers = RECIPE_SIZE("layers", 12, 1024, "the blocks");
static const rt_option option_inner = RECIPE_SIZE("inner", 2048, 1 << 16, "the feed-forward width");
static const rt_option option_latent = RECIPE_SIZE("latent", 2048, 1 << 16, "the latent's width");

#define LOSS_OPTIONS                                                                               \
    &option_forcing, &option_supervised, &option_policy, &option_entropy, &option_samples,         \
        &option_temperature

typedef struct training {
    objective loss; /* first, since the trainer has one context */
    rt_network network;
    recipe given;
    statistics by;
    buffer all, sets[SET_COUNT], earlier; /* of materials */
    buffer known;                         /* the text of KNOWN_FILE */
} training;

static size_t count_of(const buffer *materials) { return materials->size / sizeof(material); }
static const material *materials_in(const buffer *materials) {
    return (const material *)(const void *)materials->data;
}

/* A line for each material, in the model's spelling */
static void add_known(buffer *text, const buffer *materials, const char *set) {
    for (size_t i = 0; i < count_of(materials); i++) {
        const material *each = &materials_in(materials)[i];
        formula_add_text(text, each->formula.tokens, each->formula.length);
        text->size -= !text->failed;
        buffer_print(text, "\t%.15g\t%s\n", each->tc, set);
    }
}

static json_t *config_of(const rt_network *network) {
    return json_pack("{si ss sI sI sI sI}", "format_version", TRAINING_FORMAT_VERSION, "model_type",
                     "supercon", "width", (json_int_t)network->sizes[SIZE_MODEL], "layers",
                     (json_int_t)network->depth, "inner", (json_int_t)network->sizes[SIZE_INNER],
                     "latent", (json_int_t)network->sizes[SIZE_LATENT]);
}

static rt_status describe(void *context, const training_folder *folder, rt_error *error) {
    const training *state = context;
    RT_TRY(folder_write_json(folder, "config.json", config_of(&state->network), 15, error));
    RT_TRY(folder_write_json(folder, STATISTICS_FILE, statistics_pack(&state->by), 17, error));
    return folder_write(folder, KNOWN_FILE, &state->known, error);
}

/* Adds a set's lines. A large one is judged by evenly spaced rows. */
static rt_status judge(training *state, example_set set, reconstruction *results, buffer *text,
                       rt_error *error) {
    enum { MOST_JUDGED = 2000 };
    runner *model = &state->loss.model;
    const int64_t total = (int64_t)count_of(&state->sets[set]);
    const int64_t judged = total < MOST_JUDGED ? total : MOST_JUDGED;
    double forced = 0;
    double decoded = 0;
    for (int64_t first = 0; first < judged; first += model->capacity) {
        const int64_t count = judged - first < model->capacity ? judged - first : model->capacity;
        for (int64_t i = 0; i < count; i++) {
            state->loss.chosen[i] = &state->loss.sets[set][(first + i) * total / judged];
        }
        RT_TRY(runner_reconstruct(model, state->loss.chosen, count, results, error));
        for (int64_t i = 0; i < count; i++) {
            forced += results[i].forced.is_exact;
            decoded += spelt_is(&results[i].decoded, &state->loss.chosen[i]->formula);
        }
    }
    const char *name = set == SET_TRAINING ? "training" : "validation";
    if (judged > 0) {
        buffer_print(text,
                     "%s_rows\t%" PRId64 "\n%s_forced_exact\t%.4f\n%s_autoregressive_exact\t%.4f\n",
                     name, judged, name, forced / (double)judged, name, decoded / (double)judged);
    }
    return RT_OK;
}

static rt_status report(void *context, buffer *text, rt_error *error) {
    training *state = context;
    reconstruction *results = calloc((size_t)state->loss.model.capacity, sizeof *results);
    rt_status status =
        results == NULL ? RT_FAIL_MEMORY(error) : judge(state, SET_TRAINING, results, text, error);
    status = status == RT_OK ? judge(state, SET_VALIDATION, results, text, error) : status;
    free(results);
    return status;
}

/* A model keeps the statistics that it was trained with, and the formulas that it knows. */
static rt_status inherit(training *state, const rt_job *job, skips skipped, rt_error *error) {
    const rt_network *network = &state->network;
    RT_TRY(read_known(network, recipe_setting(job, &option_known).text, skipped.rules,
                      skipped.observer, &state->earlier, error));
    add_known(&state->known, &state->earlier, "earlier");
    char path[PATH_MAX];
    if (model_file(network, STATISTICS_FILE, path) != NULL) {
        return statistics_read(path, &state->by, error);
    }
    if (network->path != NULL && state->earlier.size == 0) {
        rt_say(skipped.observer, RT_WARNING,
               "%s has no " STATISTICS_FILE
               " and there is no --known, so its inputs get the new data's scale",
               network->path);
    }
    const buffer *from = network->path != NULL && state->earlier.size > 0
                             ? &state->earlier
                             : &state->sets[SET_TRAINING];
    statistics_of(materials_in(from), count_of(from), &state->by);
    return RT_OK;
}

/* All spellings of a composition go to one set. */
static rt_status read_data(training *state, skips skipped, rt_error *error) {
    RT_TRY(materials_read_all(state->given.data, skipped, &state->all, error));
    for (size_t i = 0; i < count_of(&state->all); i++) {
        const material *each = &materials_in(&state->all)[i];
        buffer_add(&state->sets[trainer_holds_out(&state->given, formula_hash(&each->formula))],
                   each, sizeof *each);
        state->loss.longest =
            each->formula.length > state->loss.longest ? each->formula.length : state->loss.longest;
    }
    buffer_print(&state->known, "formula\ttc\tset\n");
    for (example_set set = SET_TRAINING; set < SET_COUNT; set++) {
        state->loss.sets[set] = materials_in(&state->sets[set]);
        add_known(&state->known, &state->sets[set],
                  set == SET_TRAINING ? "training" : "validation");
    }
    return state->sets[0].failed || state->sets[1].failed || state->known.failed
               ? RT_FAIL_MEMORY(error)
               : RT_OK;
}

static rt_status choose_sizes(rt_network *network, const rt_job *job, rt_error *error) {
    int64_t *sizes = network->sizes;
    recipe_take_sizes(job, network->path,
                      (const recipe_size[]){{&option_width, &sizes[SIZE_MODEL]},
                                            {&option_layers, &network->depth},
                                            {&option_inner, &sizes[SIZE_INNER]},
                                            {&option_latent, &sizes[SIZE_LATENT]},
                                            {NULL, NULL}});
    if (network->path == NULL && sizes[SIZE_MODEL] % 32 != 0) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: the width must be a multiple of 32",
                       recipe_setting(job, &option_width).origin);
    }
    if (network->path == NULL) {
        supercon_scale(network, sizes[SIZE_MODEL], sizes[SIZE_INNER], sizes[SIZE_LATENT]);
    }
    return RT_OK;
}

/* Sets the part of the run's identity that comes from its tables. */
static rt_status read_tables(training *state, const rt_job *job, skips skipped, json_t **identity,
                             rt_error *error) {
    RT_TRY(read_data(state, skipped, error));
    digest data;
    char text[RT_DIGEST_TEXT];
    RT_TRY(digest_of(&(digest_part){state->known.data, state->known.size}, 1, &data, error));
    RT_TRY(inherit(state, job, skipped, error));
    *identity = json_pack("{so ss so}", "model", config_of(&state->network), "data",
                          digest_text(&data, text), "statistics", statistics_pack(&state->by));
    return *identity != NULL ? RT_OK : RT_FAIL_MEMORY(error);
}

static void free_tables(training *state) {
    buffer_free(&state->all);
    buffer_free(&state->earlier);
    buffer_free(&state->known);
    buffers_free(state->sets, SET_COUNT);
}

/* A run goes on by the first rules if they give the data that it began with. */
static rt_status choose_rules(const training *state, const rt_job *job, rule_set *rules,
                              rt_error *error) {
    const char *known = recipe_setting(job, &option_known).text;
    json_t *saved;
    RT_TRY(saved_run_identity(&state->given, &saved, error));
    json_t *found = NULL;
    rt_status status = RT_OK;
    if (saved != NULL && path_is_regular(state->given.data) &&
        (known == NULL || path_is_regular(known))) {
        training trial = {.network = state->network, .given = state->given};
        const skips silent = {.observer = &driver_silence, .rules = &(rule_set){.are_first = true}};
        status = read_tables(&trial, job, silent, &found, error);
        free_tables(&trial);
    }
    rules->are_first =
        json_equal(json_object_get(found, "data"), json_object_get(saved, "data")) &&
        json_equal(json_object_get(found, "statistics"), json_object_get(saved, "statistics"));
    json_decref(found);
    json_decref(saved);
    return status == RT_ERROR_INPUT ? RT_OK : status;
}

static rt_status train(training *state, const rt_job *job, training_task *model, rt_error *error) {
    RT_TRY(recipe_read(job, state->network.precision, &state->given, error));
    RT_TRY(choose_sizes(&state->network, job, error));
    RT_TRY(supercon_declare(&state->network, error));
    rule_set rules = {.are_first = false};
    RT_TRY(choose_rules(state, job, &rules, error));
    skips skipped = skips_for(job, "train");
    skipped.rules = &rules;
    RT_TRY(read_tables(state, job, skipped, &model->identity, error));
    if (rules.are_first && rules.difference != NULL) {
        rt_say(job->observer, RT_WARNING,
               "this run keeps the reading of rt 0.1.0, which %s; to go on with today's, give its "
               "folder as --model",
               rules.difference);
    }
    for (example_set set = SET_TRAINING; set < SET_COUNT; set++) {
        model->examples[set] = count_of(&state->sets[set]);
    }
    return recipe_record(job, (const rt_option *const[]){LOSS_OPTIONS, NULL}, model->identity)
               ? trainer_run(model, &state->given, job, error)
               : RT_FAIL_MEMORY(error);
}

static rt_status run(const rt_network *loaded, const rt_job *job, rt_error *error) {
    const rt_setting forcing = recipe_setting(job, &option_forcing);
    training state = {.network = *loaded};
    state.network.weights = (weight_set){.is_trained = true};
    state.network.blocks = NULL;
    state.loss = (objective){
        .network = &state.network,
        .by = &state.by,
        .forcing = forcing.word < 0 ? forcing.number : NAN,
        .supervised_weight = recipe_setting(job, &option_supervised).number,
        .policy_weight = recipe_setting(job, &option_policy).number,
        .entropy_weight = recipe_setting(job, &option_entropy).number,
        .policy = {.temperature = (float)recipe_setting(job, &option_temperature).number,
                   .top_p = 1,
                   .copies = recipe_setting(job, &option_samples).integer}};
    training_task model = {.context = &state,
                           .device = loaded->device,
                           .trained = &state.network.weights,
                           .start = loaded->path,
                           .figures = loss_figures,
                           .example_rows = 30,
                           .build = loss_build,
                           .largest = loss_largest,
                           .reserve = loss_reserve,
                           .release = loss_release,
                           .prepare = loss_prepare,
                           .describe = describe,
                           .report = report};
    const rt_status status = train(&state, job, &model, error);
    json_decref(model.identity);
    weights_free(&state.network.weights);
    free(state.network.blocks);
    free_tables(&state);
    return status;
}

const rt_task supercon_train = {
    .size = sizeof(rt_task),
    .name = "train",
    .summary = "train the VAE on a table of formulas and their Tc",
    .options =
        (const rt_option *const[]){RECIPE_OPTIONS, LOSS_OPTIONS, &option_known, &option_width,
                                   &option_layers, &option_inner, &option_latent, NULL},
    .precision = RT_PRECISION_F32,
    .benchmark_model = "random:supercon",
    .benchmark_input = supercon_train_input,
    .run = run,
};
