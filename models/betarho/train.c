/* rt train: learns from chains, short ones first. */
#include "batch.h"
#include "layers/noise.h"
#include "loss.h"
#include "warm_start.h"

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
#define MODEL_OPTIONS                                                                              \
    &option_crop, &option_short, &option_middle, &option_clamp, &option_far, &option_confidence

/* Cutting a batch into micro-batches of chains that are about as long as each other */

enum { TRAINING_INPUTS = FORWARD_INPUTS + 1 };

/* Set the first four members, and leave the rest as zeros. */
typedef struct micro_batcher {
    const rt_network *network;
    const examples *data;
    int32_t crop;    /* a longer chain gives a stretch of this length */
    uint64_t *order; /* room for a batch's examples, which are put longest first */
    chain_counts next;
    features found;
    batch inputs;
    buffer truth;
} micro_batcher;

typedef struct training {
    const rt_network *loaded;
    const rt_job *job;
    rt_network network;
    recipe given;
    loss_settings loss;
    examples data;
    micro_batcher batcher;
} training;

static void build(rt_graph *graph, const rt_shape *sizes, training_pass *pass, const void *context,
                  rt_value *figures) {
    const training *state = context;
    folded structure;
    build_structure(graph, &state->network, sizes, pass, &structure);
    build_loss(graph, &state->network, sizes, &structure, state->loss, figures);
}

static void micro_batcher_free(micro_batcher *batcher) {
    free(batcher->order);
    features_free(&batcher->found);
    buffers_free(batcher->inputs.inputs, FORWARD_INPUTS);
    buffer_free(&batcher->truth);
}

static int32_t length_of(const micro_batcher *batcher, example_set set, uint64_t index) {
    const int32_t length = example_at(batcher->data, set, index)->chain.length;
    return length < batcher->crop ? length : batcher->crop;
}

/* The original's guide has 8 chains of up to 50 residues, 4 of 100, 2 of 200, and else 1. */
static int64_t chains_in_a_micro_batch(int64_t most, int32_t length) {
    const int64_t count = most >> ((length > 50) + (length > 100) + (length > 200));
    return count > 1 ? count : 1;
}

/* `most` counts short chains; a micro-batch has fewer of longer ones. */
static rt_shape largest_micro_batch(const void *context, int64_t most) {
    const micro_batcher *batcher = &((const training *)context)->batcher;
    enum { PAIRS_LIKE_A_RESIDUE = 32 }; /* in memory */
    rt_shape largest = RT_SHAPE(0, 0, batcher->data->features != 0);
    int64_t size = 0;
    for (example_set set = 0; set < SET_COUNT; set++) {
        for (uint64_t index = 0; index < examples_count(batcher->data, set); index++) {
            const int32_t length = length_of(batcher, set, index);
            const int64_t allowed = chains_in_a_micro_batch(most, length);
            const int64_t count = allowed <= (int64_t)index ? allowed : (int64_t)index + 1;
            const int64_t padded = batch_padded(batcher->network->device, length);
            if (count * padded * (padded + PAIRS_LIKE_A_RESIDUE) > size) {
                size = count * padded * (padded + PAIRS_LIKE_A_RESIDUE);
                largest = RT_SHAPE(count, padded, largest.extent[2]);
            }
        }
    }
    return largest;
}

static int falling(const void *a, const void *b) {
    return (*(const uint64_t *)a < *(const uint64_t *)b) -
           (*(const uint64_t *)a > *(const uint64_t *)b);
}

/* On a processor a further micro-batch costs less than much padding does. */
static int64_t take_micro_batch(void *context, const training_batch *from, int64_t most) {
    micro_batcher *batcher = &((training *)context)->batcher;
    if (from->first == 0) {
        memcpy(batcher->order, from->examples, (size_t)from->count * sizeof *batcher->order);
        qsort(batcher->order, (size_t)from->count, sizeof *batcher->order, falling);
        batcher->next = (chain_counts){0};
    }
    const uint64_t *order = batcher->order + from->first;
    const int32_t longest = length_of(batcher, from->set, order[0]);
    const int32_t shortest =
        rt_device_queue_depth(batcher->network->device) > 0 ? 0 : longest - longest / 8 - 4;
    int64_t count = 1;
    while (count < from->taken && count < chains_in_a_micro_batch(most, longest) &&
           length_of(batcher, from->set, order[count]) >= shortest) {
        count++;
    }
    return count;
}

/* Validation takes the same stretch each time. */
static int32_t start_of(const training_batch *from, uint64_t index, int32_t spare) {
    const bool is_fixed = from->set == SET_VALIDATION;
    const rt_philox_words noise = noise_words(is_fixed ? 0 : from->seed, NOISE_EXAMPLES, index,
                                              index >> 32, is_fixed ? 0 : (uint64_t)from->epoch);
    return (int32_t)noise_below(noise.word, (uint64_t)spare + 1);
}

static rt_status prepare_micro_batch(void *context, const training_batch *from, pass_inputs *inputs,
                                     rt_error *error) {
    /* Dropout's ids wrap here, which leaves room above for the longest chain's. */
    enum { PAIR_IDS = 1 << 30 };
    micro_batcher *batcher = &((training *)context)->batcher;
    const int64_t padded = batch_padded(batcher->network->device,
                                        length_of(batcher, from->set, batcher->order[from->first]));
    batch_start(&batcher->inputs, padded);
    for (int64_t i = from->first; i < from->first + from->taken; i++) {
        const example *each = example_at(batcher->data, from->set, batcher->order[i]);
        const int32_t length = batcher->next.length =
            length_of(batcher, from->set, batcher->order[i]);
        const int32_t first = start_of(from, batcher->order[i], each->chain.length - length);
        RT_TRY(features_read(&batcher->data->sources, &each->chain, &batcher->found, error));
        batch_add(&batcher->inputs, &each->chain, &batcher->found, first, batcher->next);
        loss_add_truth(&batcher->truth, each, first, length, padded, 1 / (double)from->count);
        inputs->flops += betarho_flops(batcher->network, length);
        batcher->next.first_residue =
            (batcher->next.first_residue + length) % (PAIR_IDS / BLOCK_HEADS);
        batcher->next.first_pair = (batcher->next.first_pair + length * length) % PAIR_IDS;
    }
    inputs->count = TRAINING_INPUTS;
    RT_TRY(buffers_hand_over(&batcher->truth, 1, &inputs->items[FORWARD_INPUTS], error));
    return batch_seal(&batcher->inputs, batcher->network, &inputs->sizes, inputs->items, error);
}

/* The task */

/* The table's row for other letters is zeros. */
static rt_status begin(void *context, rt_error *error) {
    const training *state = context;
    const float zeros[TABLE_WIDTH] = {0};
    RT_TRY(rt_store_write(state->network.weights->store, state->network.base_table->weight,
                          BASE_COUNT * sizeof zeros, zeros, sizeof zeros, error));
    return state->loaded->weights->path != NULL
               ? warm_start(state->loaded, &state->network, state->job->observer, error)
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
    const bool is_open =
        loaded->weights->path == NULL && loaded->sizes.width == betarho_large.width;
    RT_TRY(size == SIZE_AUTO && is_open ? choose_for_new_model(state, &size, error) : RT_OK);
    state->network.sizes = size == SIZE_AUTO    ? loaded->sizes
                           : size == SIZE_SMALL ? betarho_small
                                                : betarho_large;
    model->start = memcmp(&state->network.sizes, &loaded->sizes, sizeof(dimensions)) == 0
                       ? loaded->weights->path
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
    RT_TRY(weights_open_trained(state->network.device, state->network.precision,
                                &state->network.weights, error));
    model->trained = state->network.weights;
    betarho_declare_layers(&state->network);
    RT_TRY(weights_check(model->trained, error));
    for (example_set set = 0; set < SET_COUNT; set++) {
        model->examples[set] = examples_count(&state->data, set);
    }
    plan_stages(state, model);
    state->batcher = (micro_batcher){&state->network, &state->data,
                                     .crop = (int32_t)recipe_setting(job, &option_crop).integer};
    state->batcher.order =
        calloc(model->examples[SET_TRAINING] + model->examples[SET_VALIDATION], sizeof(uint64_t));
    model->identity =
        json_pack("{so ss}", "model", betarho_config(&state->network), "data", state->data.digest);
    if (state->batcher.order == NULL || model->identity == NULL ||
        !recipe_record(job, (const rt_option *const[]){MODEL_OPTIONS, NULL}, model->identity)) {
        return RT_FAIL_MEMORY(error);
    }
    return trainer_run(model, &state->given, job, error);
}

static rt_status run(const rt_network *loaded, const rt_job *job, rt_error *error) {
    training state = {
        .loaded = loaded,
        .job = job,
        .network = {.device = loaded->device, loaded->precision, .scale = loaded->scale},
        .loss = {(float)recipe_setting(job, &option_clamp).number,
                 (float)recipe_setting(job, &option_far).number,
                 (float)recipe_setting(job, &option_confidence).number}};
    training_task model = {.context = &state,
                           .device = loaded->device,

                           .figures = loss_figures,
                           .example_rows = 500,
                           .build = build,
                           .largest = largest_micro_batch,
                           .begin = begin,
                           .take = take_micro_batch,
                           .prepare = prepare_micro_batch,
                           .config = config_of};
    const rt_status status = train(&state, &model, error);
    json_decref(model.identity);
    micro_batcher_free(&state.batcher);
    examples_free(&state.data);
    weights_destroy(state.network.weights);
    return status;
}

const rt_task betarho_train = {
    .size = sizeof(rt_task),
    .name = "train",
    .summary = "train a model on RNA structures",
    .options = (const rt_option *const[]){RECIPE_OPTIONS, &option_frame_atoms, &option_pairs,
                                          &option_features, &option_size, MODEL_OPTIONS, NULL},
    .precision = RT_PRECISION_F32,
    .benchmark_input = betarho_train_input,
    .run = run,
};
