/* rt train: a training_task of chains, from short ones to long. */
#include "graft.h"
#include "loss.h"
#include "passes.h"

#include <unistd.h>

#define NUMBER(key, usual, largest, what)                                                          \
    RT_OPTION(key, .type = RT_OPTION_NUMBER, .placeholder = "X", .fallback = (usual),              \
              .most = (largest), .help = (what))
#define EPOCHS(key, usual, what)                                                                   \
    RT_OPTION(key, .type = RT_OPTION_INTEGER, .placeholder = "N", .fallback = (usual),             \
              .most = INT32_MAX, .help = (what))

enum { SIZE_AUTO, SIZE_SMALL, SIZE_LARGE };
static const rt_option option_size = RT_OPTION(
    "size", .type = RT_OPTION_WORD, .fallback = "auto", .words = "auto|small|large",
    .help = "auto keeps a checkpoint's, and for a new model is large on a device of over 35 GB");
static const rt_option option_crop =
    RT_OPTION("crop", .type = RT_OPTION_INTEGER, .placeholder = "N", .fallback = "1000", .least = 3,
              .most = CHAIN_MOST_RESIDUES,
              .help = "a longer chain gives a stretch of this length, another in each epoch");
static const rt_option option_short =
    EPOCHS("short_epochs", "0", "the first epochs, on chains of up to 100 residues");
static const rt_option option_middle =
    EPOCHS("middle_epochs", "0", "the next, on those of 101 to 200");
static const rt_option option_clamp =
    NUMBER("clamp", "10", 1e6, "ångströms of error that count in full");
static const rt_option option_far =
    NUMBER("far_weight", "0.1", 1, "the weight of the error beyond that");
static const rt_option option_confidence =
    NUMBER("confidence_weight", "0.1", 1e6, "the weight of the confidence's loss");
#define OWN_OPTIONS                                                                                \
    &option_crop, &option_short, &option_middle, &option_clamp, &option_far, &option_confidence

typedef struct training {
    const rt_network *loaded;
    const rt_job *job;
    rt_network network;
    recipe given;
    loss_settings loss;
    examples data;
    passes cut;
} training;

static void build(rt_graph *graph, const rt_shape *sizes, training_pass *pass, const void *context,
                  rt_value *figures) {
    const training *state = context;
    folded made;
    build_structure(graph, &state->network, sizes, pass, &made);
    build_loss(graph, &state->network, sizes, &made, state->loss, figures);
}

static rt_shape largest(const void *context, int64_t most) {
    return passes_largest(&((const training *)context)->cut, most);
}

static int64_t take(void *context, const training_batch *from, int64_t most) {
    return passes_take(&((training *)context)->cut, from, most);
}

static rt_status prepare(void *context, const training_batch *from, pass_inputs *inputs,
                         rt_error *error) {
    return passes_prepare(&((training *)context)->cut, from, inputs, error);
}

/* The table's row for other letters is zeros. */
static rt_status begin(void *context, rt_error *error) {
    const training *state = context;
    const float zeros[TABLE_WIDTH] = {0};
    RT_TRY(rt_store_write(state->network.weights.store, state->network.base_table,
                          BASE_COUNT * sizeof zeros, zeros, sizeof zeros, error));
    return state->loaded->path != NULL
               ? graft_from(state->loaded, &state->network, state->job->observer, error)
               : RT_OK;
}

static json_t *config_of(const void *context) {
    return betarho_config(&((const training *)context)->network);
}

/* A run that is resumed on another card keeps the size that it was given on the first. */
static rt_status choose_for_new_model(const training *state, int32_t *size, rt_error *error) {
    static const uint64_t large_device = 35000000000;
    char path[PATH_MAX];
    const training_folder folder = {.path = state->given.output};
    if (state->given.resumes && folder.path != NULL &&
        access(folder_path(&folder, STATE_FILE, path), F_OK) == 0) {
        rt_checkpoint *saved;
        RT_TRY(rt_checkpoint_open(path, &saved, error));
        const rt_shape *shape =
            rt_checkpoint_shape(saved, "embedding_module.residue_projection.bias");
        *size = shape != NULL && shape->extent[0] == betarho_large.width ? SIZE_LARGE : SIZE_SMALL;
        rt_checkpoint_close(saved);
        return RT_OK;
    }
    const uint64_t room = rt_device_room(state->network.device);
    char text[RT_SIZE_TEXT];
    *size = room > large_device ? SIZE_LARGE : SIZE_SMALL;
    rt_say(state->job->observer, RT_NOTE, "the device has %s free, so the model is the %s one",
           rt_size_text(room, text), *size == SIZE_LARGE ? "large" : "small");
    return RT_OK;
}

static rt_status choose_sizes(training *state, training_task *model, rt_error *error) {
    const rt_network *loaded = state->loaded;
    int32_t size = recipe_setting(state->job, &option_size).word;
    const bool is_open = loaded->path == NULL && loaded->sizes.width == betarho_large.width;
    RT_TRY(size == SIZE_AUTO && is_open ? choose_for_new_model(state, &size, error) : RT_OK);
    state->network.sizes = size == SIZE_AUTO    ? loaded->sizes
                           : size == SIZE_SMALL ? betarho_small
                                                : betarho_large;
    model->start = memcmp(&state->network.sizes, &loaded->sizes, sizeof(dimensions)) == 0
                       ? loaded->path
                       : NULL;
    return RT_OK;
}

static void plan_stages(const training *state, training_task *model) {
    static const int32_t longest[MOST_STAGES] = {100, 200};
    const rt_option *const epochs[MOST_STAGES] = {&option_short, &option_middle};
    uint64_t end = 0;
    for (int32_t i = 0; i < MOST_STAGES; i++) {
        const uint64_t first = end;
        while (end < model->examples[SET_TRAINING] &&
               example_at(&state->data, SET_TRAINING, end)->chain.length <= longest[i]) {
            end++;
        }
        model->stages[i] =
            (stage){first, end - first, recipe_setting(state->job, epochs[i]).integer};
    }
}

static rt_status train(training *state, training_task *model, rt_error *error) {
    const rt_job *job = state->job;
    RT_TRY(recipe_read(job, state->network.precision, &state->given, error));
    RT_TRY(examples_read(&state->data, &state->given, job, error));
    RT_TRY(choose_sizes(state, model, error));
    state->network.features = state->data.features;
    RT_TRY(betarho_declare(&state->network, error));
    for (example_set set = 0; set < SET_COUNT; set++) {
        model->examples[set] = examples_count(&state->data, set);
    }
    plan_stages(state, model);
    state->cut = (passes){&state->network, &state->data,
                          .crop = (int32_t)recipe_setting(job, &option_crop).integer};
    state->cut.order =
        calloc(model->examples[SET_TRAINING] + model->examples[SET_VALIDATION], sizeof(uint64_t));
    model->identity =
        json_pack("{so ss}", "model", betarho_config(&state->network), "data", state->data.digest);
    if (state->cut.order == NULL || model->identity == NULL ||
        !recipe_record(job, (const rt_option *const[]){OWN_OPTIONS, NULL}, model->identity)) {
        return RT_FAIL_MEMORY(error);
    }
    return trainer_run(model, &state->given, job, error);
}

static rt_status run(const rt_network *loaded, const rt_job *job, rt_error *error) {
    training state = {.loaded = loaded,
                      .job = job,
                      .network = {loaded->device, loaded->precision, .scale = loaded->scale,
                                  .weights.is_trained = true},
                      .loss = {(float)recipe_setting(job, &option_clamp).number,
                               (float)recipe_setting(job, &option_far).number,
                               (float)recipe_setting(job, &option_confidence).number}};
    training_task model = {.context = &state,
                           .device = loaded->device,
                           .trained = &state.network.weights,
                           .figures = loss_figures,
                           .example_rows = 500,
                           .build = build,
                           .largest = largest,
                           .begin = begin,
                           .take = take,
                           .prepare = prepare,
                           .config = config_of};
    const rt_status status = train(&state, &model, error);
    json_decref(model.identity);
    passes_free(&state.cut);
    examples_free(&state.data);
    weights_free(&state.network.weights);
    free(state.network.blocks);
    return status;
}

const rt_task betarho_train = {
    .size = sizeof(rt_task),
    .name = "train",
    .summary = "train a model on RNA structures",
    .options = (const rt_option *const[]){RECIPE_OPTIONS, &option_frame_atoms, &option_pairs,
                                          &option_features, &option_size, OWN_OPTIONS, NULL},
    .precision = RT_PRECISION_F32,
    .benchmark_input = betarho_train_input,
    .run = run,
};
