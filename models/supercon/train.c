/* rt train: the loss and its inputs, the data, the model's files, and the closing report. */
#include "context.h"
#include "driver/paths.h"
#include "formats/digest.h"
#include "layers/noise.h"
#include "report.h"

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
static const rt_option option_design = RT_OPTION(
    "design", .type = RT_OPTION_WORD, .fallback = "original", .words = "original|direct",
    .help = "for a new model; direct gives the latent each element, and spells in decimals");
static const rt_option option_token_loss =
    RT_OPTION("token_loss", .type = RT_OPTION_WORD, .fallback = "focal", .words = "focal|plain",
              .help = "plain is cross-entropy, with no smoothing");
static const rt_option option_substitute = RT_OPTION(
    "substitute", .type = RT_OPTION_NUMBER, .placeholder = "X", .fallback = "0", .most = 1,
    .help = "the share of examples in which one element is replaced at random");

/* rt 0.1.0 had none of these. */
#define LATER_OPTIONS &option_design, &option_token_loss, &option_substitute

#define LOSS_OPTIONS                                                                               \
    &option_forcing, &option_supervised, &option_policy, &option_entropy, &option_samples,         \
        &option_temperature

enum { LOSS_INPUTS = 7 };

typedef struct training {
    rt_network network;
    recipe given;
    statistics stats;
    buffer sets[SET_COUNT], inherited; /* of materials */
    buffer known;                      /* the text of KNOWN_FILE */
    int32_t longest;                   /* of the formulas, in tokens */

    double forcing; /* NaN for 1 − the last epoch's exact share */
    double supervised_weight, policy_weight, entropy_weight;
    bool is_plain;     /* the tokens' loss is cross-entropy */
    double substitute; /* the share of examples that get another element */
    palette seen;      /* in training */
    sampler policy;
    int64_t copies; /* REINFORCE's samples for each formula; 0 without it */

    runner model; /* for those samples, and the report */
    float *log_variances;
    material *examples; /* of the micro-batch */
    encoder_batch materials;
    decoder_batch sequences;
    buffer inputs[LOSS_INPUTS];
    double targets; /* in the whole batch */
} training;

/* The loss's graph */

enum { LOSS, TOKEN_LOSS, TC_LOSS, MAGPIE_LOSS, DIVERGENCE, STOICH_LOSS, EXACT, REWARD };
static const char *const loss_figures[] = {"loss",         "token_loss", "tc_loss",
                                           "magpie_loss",  "divergence", "stoich_loss",
                                           "forced_exact", "reward",     NULL};

/* The sizes of a micro-batch */
enum { MATERIALS, ROWS, COPIES, MIXES };

/* The inputs, and the columns of two of them */
enum { SCALARS, MATERIAL_IDS, NOISE, STOICH, ROW_IDS, ROW_OWNERS, ROW_NUMBERS };
enum { SHARE, SUPERVISED_WEIGHT, TC_WEIGHT, MAGPIE_WEIGHT, REWARD_SHARE, SCALAR_COUNT };
enum { TOKEN_WEIGHT, POLICY_WEIGHT, SHARPNESS, IS_GUESSED, ROW_NUMBER_COUNT };

static rt_value scaled(rt_graph *graph, rt_value x, float factor) {
    return rt_multiply(graph, x, rt_float(graph, factor));
}

static rt_value column_of(rt_graph *graph, rt_value x, int64_t column) {
    return rt_reshape(graph, rt_slice(graph, x, 1, column, 1), RT_SHAPE(rt_extent(graph, x, 0)));
}

static rt_value squared_gap(rt_graph *graph, rt_value a, rt_value b) {
    const rt_value gap = rt_subtract(graph, a, b);
    return rt_multiply(graph, gap, gap);
}

/* Over the columns, summed over the rows */
static rt_value total_of_means(rt_graph *graph, rt_value x) {
    return scaled(graph, layer_total(graph, x), 1 / (float)rt_extent(graph, x, 1));
}

/* (1 − p)² (−0.9 ln p − 0.1 × the mean of all ln p), for each row */
static rt_value focal(rt_graph *graph, rt_value log_probabilities, rt_value right) {
    const rt_value sum = column_of(graph, rt_reduce(graph, RT_BINARY_ADD, log_probabilities), 0);
    const rt_value smoothed =
        rt_add(graph, scaled(graph, right, -0.9F), scaled(graph, sum, -0.1F / TOKEN_COUNT));
    return rt_multiply(graph,
                       squared_gap(graph, rt_unary(graph, RT_UNARY_EXP, right), rt_float(graph, 1)),
                       smoothed);
}

/* Scheduled sampling: a first pass, with no gradient, guesses the tokens that some rows take. */
static rt_value mixed_tokens(rt_graph *graph, const rt_network *network, const decoder_rows *rows,
                             rt_value is_guessed, training_pass *pass) {
    training_pass first = *pass;
    first.recomputes = false;
    first.sites += 1 << 20;
    const rt_value guesses = build_likeliest(graph, build_decoder(graph, network, rows, &first));
    const rt_value before =
        rt_subtract(graph, rt_range(graph, rt_extent(graph, guesses, 0)), rt_integer(graph, 1));
    return rt_select(graph, rt_cast(graph, is_guessed, RT_I32),
                     rt_gather(graph, guesses, 0, before), rows->tokens);
}

/* How many materials have every token of their own right. `owners` is −1 in all other rows. */
static rt_value count_exact(rt_graph *graph, rt_value logits, const decoder_rows *rows,
                            rt_value owners) {
    const int64_t materials = rt_extent(graph, rows->material_offsets, 0) - 1;
    const rt_value is_right = rt_equal(graph, build_likeliest(graph, logits), rows->targets);
    const rt_value is_owned = rt_less(graph, rt_integer(graph, -1), owners);
    const rt_value so_far = rt_prefix_sum(graph, rt_less(graph, is_right, is_owned));
    const rt_value before = rt_gather(
        graph, so_far, 0, rt_subtract(graph, rows->material_offsets, rt_integer(graph, 1)));
    const rt_value misses = rt_subtract(graph, rt_slice(graph, before, 0, 1, materials),
                                        rt_slice(graph, before, 0, 0, materials));
    return layer_total(graph,
                       rt_cast(graph, rt_equal(graph, misses, rt_integer(graph, 0)), RT_F32));
}

static void loss_build(rt_graph *graph, const rt_shape *sizes, training_pass *pass,
                       const void *context, rt_value *figures) {
    const training *state = context;
    const rt_network *network = &state->network;
    const int64_t count = sizes->extent[MATERIALS];
    const int64_t length = sizes->extent[ROWS];
    const rt_value scalars = rt_graph_input(graph, RT_F32, RT_SHAPE(1, SCALAR_COUNT));
    pass->ids = rt_graph_input(graph, RT_I32, RT_SHAPE(count));
    const rt_value noise =
        rt_graph_input(graph, RT_F32, RT_SHAPE(count, network->sizes[SIZE_LATENT]));
    const rt_value stoich =
        rt_graph_input(graph, RT_F32, RT_SHAPE(count, 2 * (int64_t)STOICH_COUNT));
    const rt_value row_ids = rt_graph_input(graph, RT_I32, RT_SHAPE(length));
    const rt_value owners = rt_graph_input(graph, RT_I32, RT_SHAPE(length));
    const rt_value numbers = rt_graph_input(graph, RT_F32, RT_SHAPE(length, ROW_NUMBER_COUNT));

    const encoded latent = build_encoder(graph, network, count, pass);
    const rt_value deviation =
        rt_unary(graph, RT_UNARY_EXP, scaled(graph, latent.log_variance, 0.5F));
    const heads read = build_heads(graph, network,
                                   rt_add(graph, latent.mean, rt_multiply(graph, deviation, noise)),
                                   MEMORY_ROWS, pass);
    decoder_rows rows =
        build_whole_rows(graph, count, count * (1 + sizes->extent[COPIES]), length, read.memory);
    pass->ids = row_ids;
    if (sizes->extent[MIXES] != 0) {
        rows.tokens =
            mixed_tokens(graph, network, &rows, column_of(graph, numbers, IS_GUESSED), pass);
    }
    const rt_value logits = build_decoder(graph, network, &rows, pass);
    const rt_value log_probabilities = layer_log_softmax(
        graph, rt_multiply(graph, logits, rt_slice(graph, numbers, 1, SHARPNESS, 1)));
    const rt_value right = layer_pick(graph, log_probabilities, rows.targets);

    /* μ² + e^λ − λ − 1 */
    rt_value divergence = rt_add(graph, rt_multiply(graph, latent.mean, latent.mean),
                                 rt_multiply(graph, deviation, deviation));
    divergence =
        rt_subtract(graph, divergence, rt_add(graph, latent.log_variance, rt_float(graph, 1)));
    const rt_value amounts =
        squared_gap(graph, read.stoich, rt_slice(graph, stoich, 1, 0, STOICH_COUNT));
    figures[TC_LOSS] = total_of_means(
        graph, squared_gap(graph, read.tc, rt_slice(graph, latent.features, 1, FEATURE_TC, 1)));
    figures[MAGPIE_LOSS] =
        total_of_means(graph, squared_gap(graph, read.magpie,
                                          rt_slice(graph, latent.features, 1, 0, FEATURE_COUNT)));
    figures[DIVERGENCE] = scaled(graph, total_of_means(graph, divergence), 0.5F);
    figures[STOICH_LOSS] = layer_total(
        graph, rt_multiply(graph, amounts, rt_slice(graph, stoich, 1, STOICH_COUNT, STOICH_COUNT)));
    figures[EXACT] = count_exact(graph, logits, &rows, owners);
    for (int32_t i = TC_LOSS; i <= EXACT; i++) {
        figures[i] = rt_multiply(graph, figures[i], column_of(graph, scalars, SHARE));
    }
    const rt_value losses =
        state->is_plain ? scaled(graph, right, -1) : focal(graph, log_probabilities, right);
    figures[TOKEN_LOSS] =
        layer_total(graph, rt_multiply(graph, losses, column_of(graph, numbers, TOKEN_WEIGHT)));
    figures[REWARD] = column_of(graph, scalars, REWARD_SHARE);

    rt_value sum = rt_add(graph, figures[TOKEN_LOSS], figures[STOICH_LOSS]);
    sum = rt_add(graph, sum,
                 rt_multiply(graph, figures[TC_LOSS], column_of(graph, scalars, TC_WEIGHT)));
    sum =
        rt_add(graph, sum,
               rt_multiply(graph, figures[MAGPIE_LOSS], column_of(graph, scalars, MAGPIE_WEIGHT)));
    sum = rt_add(graph, sum, scaled(graph, figures[DIVERGENCE], 1e-4F));
    const rt_value policy =
        layer_total(graph, rt_multiply(graph, right, column_of(graph, numbers, POLICY_WEIGHT)));
    figures[LOSS] = rt_subtract(
        graph, rt_multiply(graph, sum, column_of(graph, scalars, SUPERVISED_WEIGHT)), policy);
}

static rt_shape loss_largest(const void *context, int64_t examples) {
    const training *state = context;
    const int64_t rows = rt_device_bucket(
        state->network.device, examples * (state->longest - 1 + state->copies * (POSITIONS - 1)));
    return RT_SHAPE(examples, rows, state->copies, state->forcing != 1);
}

static rt_status loss_reserve(void *context, rt_store *store, int64_t examples, uint64_t *scratch,
                              rt_error *error) {
    training *state = context;
    runner *model = &state->model;
    const int64_t slots = examples * (state->copies > 2 ? state->copies : 2);
    RT_TRY(runner_open(model, &state->network, &state->stats, MEMORY_ROWS, error));
    model->decoder.measures_entropy = state->copies > 0;
    RT_TRY(decode_declare(&model->decoder, store, slots, POSITIONS, scratch, error));
    state->log_variances =
        calloc((size_t)(examples * state->network.sizes[SIZE_LATENT]), sizeof(float));
    state->examples = calloc((size_t)examples, sizeof(material));
    return state->log_variances == NULL || state->examples == NULL ? RT_FAIL_MEMORY(error)
                                                                   : runner_allocate(model, error);
}

static void loss_release(void *context) {
    training *state = context;
    runner_close(&state->model);
    buffers_free(state->materials.inputs, ENCODER_INPUTS);
    buffers_free(state->sequences.inputs, DECODER_INPUTS);
    buffers_free(state->inputs, LOSS_INPUTS);
    free(state->log_variances);
    free(state->examples);
    state->log_variances = NULL;
    state->examples = NULL;
}

/* REINFORCE's reward */

static double penalty_for(int32_t found, int32_t wanted, bool is_inside) {
    if (wanted >= TOKEN_ZERO && is_inside) {
        const double digit = fmin(fmax(found - TOKEN_ZERO, 0), 9);
        return 10 * (1 + 2 * fabs(digit - (wanted - TOKEN_ZERO)) / 9);
    }
    return wanted == TOKEN_OPEN || wanted == TOKEN_CLOSE || wanted == TOKEN_SLASH ? 5 : 0;
}

/* How near a sampled formula is to the right one, by position. It is 100 if they are the same. */
static double reward_for(const decoded_formula *sample, const formula *target) {
    static const double for_misses[] = {100, 50, 25, 10};
    const int32_t span = sample->sequence.length - 1;
    int32_t misses = 0;
    double penalty = 0;
    bool is_inside = false;
    for (int32_t at = 1; at <= span; at++) {
        const int32_t wanted = target->tokens[at];
        is_inside = wanted == TOKEN_OPEN || (is_inside && wanted != TOKEN_CLOSE);
        if (sample->tokens[at] != wanted) {
            misses++;
            penalty += penalty_for(sample->tokens[at], wanted, is_inside);
        }
    }
    if (misses < 4) {
        return for_misses[misses] - penalty;
    }
    /* An END that is not within the span counts as just past it. */
    const int32_t sample_end = span - (sample->tokens[span] == TOKEN_END);
    const int32_t right_end = target->length - 2 < span ? target->length - 2 : span;
    return fmin(fmax(span - 1.5 * misses - 2 * abs(sample_end - right_end) - penalty, -100), 5);
}

/* The loss's inputs */

/* With a few thousand formulas, the decoder can learn them by heart and need not read the elements
 * from the latent. Substitutes are too many for that. None has a held-out composition. */
static material example_at(const training *state, const training_batch *batch, int64_t place) {
    const material *given = &materials_in(&state->sets[batch->set])[batch->examples[place]];
    const rt_philox_words noise =
        noise_words(batch->seed, NOISE_EXAMPLES, 0, (uint64_t)place, (uint64_t)batch->step);
    const uint8_t number = state->seen.numbers[noise.word[1] % (uint32_t)state->seen.count];
    if (!batch->learns || noise_uniform(noise.word[0]) >= state->substitute ||
        formula_find(&given->formula, number) >= 0) {
        return *given;
    }
    material changed = *given;
    formula_replace(&changed.formula, (int32_t)(noise.word[2] % (uint32_t)given->formula.count),
                    number);
    supercon_spell(&state->network, &changed.formula);
    return trainer_holds_out(&state->given, formula_hash(&changed.formula)) ? *given : changed;
}

static void add_material(training *state, const training_batch *batch, int32_t id,
                         const material *next) {
    const formula *target = &next->formula;
    float stoich[2 * STOICH_COUNT] = {[SLOTS] = (float)target->count,
                                      [STOICH_COUNT + SLOTS] = 0.5F};
    for (int32_t i = 0; i < target->count; i++) {
        stoich[i] = (float)target->fractions[i];
        stoich[STOICH_COUNT + i] = 2 / (float)target->count;
    }
    encoder_batch_add(&state->materials, &state->network, next, &state->stats);
    buffer_add(&state->inputs[MATERIAL_IDS], &id, sizeof id);
    buffer_add(&state->inputs[STOICH], stoich, sizeof stoich);
    for (int64_t i = 0; i < state->network.sizes[SIZE_LATENT]; i++) {
        const rt_philox_words noise = noise_words(batch->seed, NOISE_LATENTS, (uint64_t)i,
                                                  (uint64_t)id, (uint64_t)batch->step);
        buffer_add(&state->inputs[NOISE],
                   &(float){batch->learns ? (float)noise_normal(noise.word) : 0}, sizeof(float));
    }
}

/* Samples from the latents that the micro-batch will have, apart from the encoder's dropout. */
static rt_status draw_samples(training *state, const training_batch *batch, rt_error *error) {
    RT_TRY(state->inputs[NOISE].failed ? RT_FAIL_MEMORY(error) : RT_OK);
    RT_TRY(runner_encode(&state->model, batch->taken, PART_MEAN, state->model.vectors, error));
    RT_TRY(
        runner_encode(&state->model, batch->taken, PART_LOG_VARIANCE, state->log_variances, error));
    const float *noise = (const float *)(const void *)state->inputs[NOISE].data;
    for (int64_t i = 0; i < batch->taken * state->network.sizes[SIZE_LATENT]; i++) {
        state->model.vectors[i] += expf(state->log_variances[i] / 2) * noise[i];
    }
    sampler how = state->policy;
    const rt_philox_words key = noise_words(batch->seed, NOISE_POLICY, 0, 0, (uint64_t)batch->step);
    how.seed = key.word[0] | (uint64_t)key.word[1] << 32;
    return runner_decode(&state->model, batch->taken, state->copies, how,
                         (uint64_t)(batch->first * state->copies), error);
}

static void add_row(training *state, int32_t id, int32_t owner,
                    const float numbers[ROW_NUMBER_COUNT]) {
    buffer_add(&state->inputs[ROW_IDS], &id, sizeof id);
    buffer_add(&state->inputs[ROW_OWNERS], &owner, sizeof owner);
    buffer_add(&state->inputs[ROW_NUMBERS], numbers, ROW_NUMBER_COUNT * sizeof *numbers);
}

static void add_true_rows(training *state, const training_batch *batch, int32_t index,
                          double forcing) {
    const formula *target = &state->model.batch[index]->formula;
    decoder_batch_add(&state->sequences, target->tokens, target->length, true);
    for (int32_t at = 0; at + 1 < target->length; at++) {
        const int32_t id = ((int32_t)batch->first + index) * POSITIONS + at;
        const rt_philox_words noise =
            noise_words(batch->seed, NOISE_TEACHER, 0, (uint64_t)id, (uint64_t)batch->step);
        const bool is_guessed = at > 0 && noise_uniform(noise.word[0]) >= forcing;
        add_row(state, id, index, (const float[]){(float)(1 / state->targets), 0, 1, is_guessed});
    }
}

/* Each sample's advantage is over the mean of the others'. It returns the mean reward. */
static double add_sampled_rows(training *state, const training_batch *batch, int32_t index) {
    const int64_t copies = state->copies;
    const reconstruction *samples = state->model.results + index * copies;
    double rewards = 0;
    double entropies = 0;
    for (int64_t k = 0; k < copies; k++) {
        rewards += reward_for(&samples[k].decoded, &state->model.batch[index]->formula);
        entropies += samples[k].decoded.sequence.entropy;
    }
    for (int64_t k = 0; k < copies; k++) {
        const double value = reward_for(&samples[k].decoded, &state->model.batch[index]->formula) +
                             state->entropy_weight * samples[k].decoded.sequence.entropy;
        const double advantage =
            value - (rewards + state->entropy_weight * entropies - value) / (double)(copies - 1);
        decoder_batch_add(&state->sequences, samples[k].decoded.tokens,
                          samples[k].decoded.sequence.length, false);
        for (int32_t at = 1; at < samples[k].decoded.sequence.length; at++) {
            add_row(
                state, -1, -1,
                (const float[]){0, (float)(state->policy_weight * advantage / (double)batch->count),
                                1 / state->policy.temperature, 0});
        }
    }
    return rewards / (double)copies;
}

static rt_status loss_prepare(void *context, const training_batch *batch, pass_inputs *inputs,
                              rt_error *error) {
    training *state = context;
    const int64_t copies = batch->learns ? state->copies : 0;
    const double forcing = !batch->learns              ? 1
                           : !isnan(state->forcing)    ? state->forcing
                           : batch->last_epoch != NULL ? 1 - batch->last_epoch[EXACT]
                                                       : 1;
    state->targets = 0;
    for (int64_t i = 0; i < batch->count; i++) {
        state->targets +=
            materials_in(&state->sets[batch->set])[batch->examples[i]].formula.length - 1;
    }
    for (int32_t i = 0; i < batch->taken; i++) {
        state->examples[i] = example_at(state, batch, batch->first + i);
        state->model.batch[i] = &state->examples[i];
        add_material(state, batch, (int32_t)batch->first + i, state->model.batch[i]);
    }
    RT_TRY(copies > 0 ? draw_samples(state, batch, error) : RT_OK);
    double rewards = 0;
    for (int32_t i = 0; i < batch->taken; i++) {
        add_true_rows(state, batch, i, forcing);
        rewards += copies > 0 ? add_sampled_rows(state, batch, i) : 0;
    }
    /* Two weights double over the first 30 epochs. Validation has their last values, so that its
     * losses can be compared. */
    const float ramp = batch->learns && batch->epoch < 30 ? 1 + (float)batch->epoch / 30 : 2;
    const float scalars[SCALAR_COUNT] = {1 / (float)batch->count,
                                         batch->learns ? (float)state->supervised_weight : 1,
                                         5 * ramp, ramp, (float)(rewards / (double)batch->count)};
    buffer_add(&state->inputs[SCALARS], scalars, sizeof scalars);

    int64_t used = state->sequences.rows;
    inputs->sizes = RT_SHAPE(batch->taken, 0, copies, forcing < 1);
    inputs->count = LOSS_INPUTS + ENCODER_INPUTS + DECODER_INPUTS;
    inputs->flops = supercon_flops(&state->network, batch->taken, used);
    RT_TRY(encoder_batch_seal(&state->materials, inputs->items + LOSS_INPUTS, error));
    RT_TRY(decoder_batch_seal(&state->sequences, state->network.device, &inputs->sizes.extent[ROWS],
                              inputs->items + LOSS_INPUTS + ENCODER_INPUTS, error));
    for (; used < inputs->sizes.extent[ROWS]; used++) {
        add_row(state, -1, -1, (const float[ROW_NUMBER_COUNT]){0});
    }
    return buffers_hand_over(state->inputs, LOSS_INPUTS, inputs->items, error);
}

/* The data, the model's files and the report */

/* A line for each material, in the model's spelling */
static void add_known(buffer *text, const buffer *materials, const char *set) {
    for (size_t i = 0; i < count_of(materials); i++) {
        const material *each = &materials_in(materials)[i];
        buffer_print(text, "%s\t%.15g\t%s\n", formula_text_of(each->formula.tokens).text, each->tc,
                     set);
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
    RT_TRY(folder_write_json(folder, STATISTICS_FILE, statistics_pack(&state->stats), 17, error));
    return folder_write(folder, KNOWN_FILE, &state->known, error);
}

static rt_status report(void *context, buffer *text, rt_error *error) {
    training *state = context;
    return report_sets(&state->model, state->sets, &state->inherited, text, error);
}

/* A model keeps the statistics that it was trained with, and the formulas that it knows. */
static rt_status inherit(training *state, const rt_job *job, skips skipped, rt_error *error) {
    const rt_network *network = &state->network;
    RT_TRY(read_known(network, job, skipped.rules, skipped.observer, &state->inherited, error));
    add_known(&state->known, &state->inherited, "earlier");
    char path[PATH_MAX];
    if (model_file(network, STATISTICS_FILE, path) != NULL) {
        return statistics_read(path, &state->stats, error);
    }
    if (network->path != NULL && state->inherited.size == 0) {
        rt_say(skipped.observer, RT_WARNING,
               "%s has no " STATISTICS_FILE
               " and there is no --known, so its inputs get the new data's scale",
               network->path);
    }
    const bool is_foreign = network->path != NULL && state->inherited.size > 0;
    statistics_of(is_foreign ? &state->inherited : &state->sets[SET_TRAINING], is_foreign,
                  &state->stats);
    return RT_OK;
}

/* All spellings of a composition go to one set. */
static rt_status read_data(training *state, skips skipped, rt_error *error) {
    buffer list = {0};
    const rt_status status = materials_read_all(state->given.data, skipped, &list, error);
    for (size_t i = 0; status == RT_OK && i < count_of(&list); i++) {
        material each = materials_in(&list)[i];
        supercon_spell(&state->network, &each.formula);
        buffer_add(&state->sets[trainer_holds_out(&state->given, formula_hash(&each.formula))],
                   &each, sizeof each);
        state->longest =
            each.formula.length > state->longest ? each.formula.length : state->longest;
    }
    buffer_free(&list);
    RT_TRY(status);
    state->seen = palette_of(&state->sets[SET_TRAINING]);
    buffer_print(&state->known, "formula\ttc\tset\n");
    for (example_set set = SET_TRAINING; set < SET_COUNT; set++) {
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
                          digest_text(&data, text), "statistics", statistics_pack(&state->stats));
    return *identity != NULL ? RT_OK : RT_FAIL_MEMORY(error);
}

static void free_tables(training *state) {
    buffer_free(&state->inherited);
    buffer_free(&state->known);
    buffers_free(state->sets, SET_COUNT);
}

/* A resumed run keeps rt 0.1.0's rules if they give the data that it began with. */
static rt_status choose_rules(const training *state, const rt_job *job, const json_t *saved,
                              rule_set *rules, rt_error *error) {
    const char *known = recipe_setting(job, &option_known).text;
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
    return status == RT_ERROR_INPUT ? RT_OK : status;
}

/* A run that began before there were these options goes on without them, even if its recipe now has
 * them. */
static void take_later_options(training *state, const rt_job *job, bool is_older) {
    const rt_setting design = recipe_setting(job, &option_design);
    const bool is_plain = recipe_setting(job, &option_token_loss).word == 1;
    const double substitute = recipe_setting(job, &option_substitute).number;
    if (is_older) {
        if (design.word == 1 || is_plain || substitute > 0) {
            rt_say(job->observer, RT_WARNING,
                   "this run began without --design, --token-loss and --substitute, so it goes on "
                   "without them");
        }
        return;
    }
    state->is_plain = is_plain;
    state->substitute = substitute;
    if (state->network.path == NULL) {
        state->network.is_direct = design.word == 1;
    } else if (design.given && state->network.is_direct != (design.word == 1)) {
        rt_say(job->observer, RT_WARNING, "%s: ignored, since %s has its own design", design.origin,
               state->network.path);
    }
}

/* `saved` is the identity of the run that it resumes, or NULL. */
static rt_status train(training *state, const rt_job *job, const json_t *saved,
                       training_task *model, rt_error *error) {
    rt_network *network = &state->network;
    const bool is_older = saved != NULL && json_object_get(saved, option_design.key) == NULL;
    take_later_options(state, job, is_older);
    RT_TRY(choose_sizes(network, job, error));
    RT_TRY(weights_open_trained(network->device, network->precision, &network->weights, error));
    supercon_declare(network->weights, network);
    RT_TRY(weights_check(network->weights, error));
    model->trained = network->weights;
    rule_set rules = {.are_first = false};
    RT_TRY(choose_rules(state, job, saved, &rules, error));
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
    return recipe_record(job, (const rt_option *const[]){LOSS_OPTIONS, NULL}, model->identity) &&
                   (is_older || recipe_record(job, (const rt_option *const[]){LATER_OPTIONS, NULL},
                                              model->identity))
               ? trainer_run(model, &state->given, job, error)
               : RT_FAIL_MEMORY(error);
}

static rt_status run(const rt_network *loaded, const rt_job *job, rt_error *error) {
    const rt_setting forcing = recipe_setting(job, &option_forcing);
    const double policy_weight = recipe_setting(job, &option_policy).number;
    training state = {.network = *loaded,
                      .forcing = forcing.word < 0 ? forcing.number : NAN,
                      .supervised_weight = recipe_setting(job, &option_supervised).number,
                      .policy_weight = policy_weight,
                      .entropy_weight = recipe_setting(job, &option_entropy).number,
                      .policy = sampler_of(job),
                      .copies =
                          policy_weight > 0 ? recipe_setting(job, &option_samples).integer : 0};
    state.network.weights = NULL;
    training_task model = {.context = &state,
                           .device = loaded->device,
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
    RT_TRY(recipe_read(job, loaded->precision, &state.given, error));
    json_t *saved;
    RT_TRY(saved_run_identity(&state.given, &saved, error));
    const rt_status status = train(&state, job, saved, &model, error);
    json_decref(saved);
    json_decref(model.identity);
    weights_destroy(state.network.weights);
    free_tables(&state);
    return status;
}

static rt_status benchmark_input(const rt_network *network, const rt_benchmark_input *to,
                                 rt_error *error) {
    (void)network;
    return give_table(to, "data", 1024, error);
}

const rt_task supercon_train = {
    .size = sizeof(rt_task),
    .name = "train",
    .summary = "train the VAE on a table of formulas and their Tc",
    .options = (const rt_option *const[]){RECIPE_OPTIONS, LOSS_OPTIONS, LATER_OPTIONS,
                                          &option_known, &option_width, &option_layers,
                                          &option_inner, &option_latent, NULL},
    .precision = RT_PRECISION_F32,
    .benchmark_model = "random:supercon",
    .benchmark_input = benchmark_input,
    .run = run,
};
