#include "loss.h"

#include "layers/noise.h"
#include "reward.h"

#include <stdlib.h>

enum { LOSS, TOKEN_LOSS, TC_LOSS, MAGPIE_LOSS, DIVERGENCE, STOICH_LOSS, EXACT, REWARD };
const char *const loss_figures[] = {"loss",         "token_loss", "tc_loss",
                                    "magpie_loss",  "divergence", "stoich_loss",
                                    "forced_exact", "reward",     NULL};

/* The sizes of a pass */
enum { MATERIALS, ROWS, COPIES, MIXES };

/* The inputs, and the columns of two of them */
enum { SCALARS, MATERIAL_IDS, NOISE, STOICH, ROW_IDS, ROW_OWNERS, ROW_NUMBERS };
enum { SHARE, SUPERVISED_WEIGHT, TC_WEIGHT, MAGPIE_WEIGHT, REWARD_SHARE, SCALAR_COUNT };
enum { FOCAL_WEIGHT, POLICY_WEIGHT, SHARPNESS, IS_GUESSED, ROW_NUMBER_COUNT };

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
static rt_value focal(rt_graph *graph, rt_value chances, rt_value right) {
    const rt_value all = column_of(graph, rt_reduce(graph, RT_BINARY_ADD, chances), 0);
    const rt_value smoothed =
        rt_add(graph, scaled(graph, right, -0.9F), scaled(graph, all, -0.1F / TOKEN_COUNT));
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

void loss_build(rt_graph *graph, const rt_shape *sizes, training_pass *pass, const void *context,
                rt_value *figures) {
    const rt_network *network = ((const objective *)context)->network;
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

    const encoded made = build_encoder(graph, network, count, pass);
    const rt_value deviation =
        rt_unary(graph, RT_UNARY_EXP, scaled(graph, made.log_variance, 0.5F));
    const heads read =
        build_heads(graph, network, rt_add(graph, made.mean, rt_multiply(graph, deviation, noise)),
                    MEMORY_ROWS, pass);
    decoder_rows rows =
        build_whole_rows(graph, count, count * (1 + sizes->extent[COPIES]), length, read.memory);
    pass->ids = row_ids;
    if (sizes->extent[MIXES] != 0) {
        rows.tokens =
            mixed_tokens(graph, network, &rows, column_of(graph, numbers, IS_GUESSED), pass);
    }
    const rt_value logits = build_decoder(graph, network, &rows, pass);
    const rt_value chances = layer_log_softmax(
        graph, rt_multiply(graph, logits, rt_slice(graph, numbers, 1, SHARPNESS, 1)));
    const rt_value right = layer_pick(graph, chances, rows.targets);

    /* μ² + e^λ − λ − 1 */
    rt_value divergence = rt_add(graph, rt_multiply(graph, made.mean, made.mean),
                                 rt_multiply(graph, deviation, deviation));
    divergence =
        rt_subtract(graph, divergence, rt_add(graph, made.log_variance, rt_float(graph, 1)));
    const rt_value amounts =
        squared_gap(graph, read.stoich, rt_slice(graph, stoich, 1, 0, STOICH_COUNT));
    figures[TC_LOSS] = total_of_means(
        graph, squared_gap(graph, read.tc, rt_slice(graph, made.features, 1, FEATURE_TC, 1)));
    figures[MAGPIE_LOSS] =
        total_of_means(graph, squared_gap(graph, read.magpie,
                                          rt_slice(graph, made.features, 1, 0, FEATURE_COUNT)));
    figures[DIVERGENCE] = scaled(graph, total_of_means(graph, divergence), 0.5F);
    figures[STOICH_LOSS] = layer_total(
        graph, rt_multiply(graph, amounts, rt_slice(graph, stoich, 1, STOICH_COUNT, STOICH_COUNT)));
    figures[EXACT] = count_exact(graph, logits, &rows, owners);
    for (int32_t i = TC_LOSS; i <= EXACT; i++) {
        figures[i] = rt_multiply(graph, figures[i], column_of(graph, scalars, SHARE));
    }
    figures[TOKEN_LOSS] = layer_total(graph, rt_multiply(graph, focal(graph, chances, right),
                                                         column_of(graph, numbers, FOCAL_WEIGHT)));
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

static int64_t copies_for(const objective *all) {
    return all->policy_weight > 0 ? all->policy.copies : 0;
}

rt_shape loss_largest(const void *context, int64_t examples) {
    const objective *all = context;
    const int64_t rows = rt_device_bucket(
        all->network->device, examples * (all->longest - 1 + copies_for(all) * (POSITIONS - 1)));
    return RT_SHAPE(examples, rows, copies_for(all), all->forcing != 1);
}

rt_status loss_reserve(void *context, rt_store *store, int64_t examples, uint64_t *scratch,
                       rt_error *error) {
    objective *all = context;
    const int64_t capacity = examples * (copies_for(all) > 2 ? copies_for(all) : 2);
    all->model = (runner){
        .network = all->network, .by = all->by, .capacity = capacity, .memory_rows = MEMORY_ROWS};
    if (capacity < 1) {
        return RT_FAIL(error, RT_ERROR_INTERNAL, "a pass has no examples");
    }
    all->chosen = calloc((size_t)capacity, sizeof(const material *));
    all->samples = calloc((size_t)capacity, sizeof *all->samples);
    all->log_variances =
        calloc((size_t)(examples * all->network->sizes[SIZE_LATENT]), sizeof(float));
    if (all->chosen == NULL || all->samples == NULL || all->log_variances == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    return runner_open(&all->model, store, scratch, error);
}

void loss_release(void *context) {
    objective *all = context;
    runner_close(&all->model);
    buffers_free(all->materials.inputs, ENCODER_INPUTS);
    buffers_free(all->sequences.inputs, DECODER_INPUTS);
    buffers_free(all->inputs, LOSS_INPUTS);
    free(all->chosen);
    free(all->samples);
    free(all->log_variances);
    all->chosen = NULL;
    all->samples = NULL;
    all->log_variances = NULL;
}

/* The inputs */

static void add_material(objective *all, const training_batch *batch, int32_t id,
                         const material *next) {
    const formula *own = &next->formula;
    float stoich[2 * STOICH_COUNT] = {[SLOTS] = (float)own->count, [STOICH_COUNT + SLOTS] = 0.5F};
    for (int32_t i = 0; i < own->count; i++) {
        stoich[i] = (float)own->fractions[i];
        stoich[STOICH_COUNT + i] = 2 / (float)own->count;
    }
    encoder_batch_add(&all->materials, next, all->by);
    buffer_add(&all->inputs[MATERIAL_IDS], &id, sizeof id);
    buffer_add(&all->inputs[STOICH], stoich, sizeof stoich);
    for (int64_t i = 0; i < all->network->sizes[SIZE_LATENT]; i++) {
        const rt_philox_words noise = noise_words(batch->seed, NOISE_LATENTS, (uint64_t)i,
                                                  (uint64_t)id, (uint64_t)batch->step);
        buffer_add(&all->inputs[NOISE],
                   &(float){batch->learns ? (float)noise_normal(noise.word) : 0}, sizeof(float));
    }
}

/* From the latents that the pass will have, but for the encoder's dropout */
static rt_status draw_samples(objective *all, const training_batch *batch, rt_error *error) {
    RT_TRY(all->inputs[NOISE].failed ? RT_FAIL_MEMORY(error) : RT_OK);
    RT_TRY(runner_encode(&all->model, all->chosen, batch->taken, PART_MEAN, all->model.latents,
                         error));
    RT_TRY(runner_encode(&all->model, all->chosen, batch->taken, PART_LOG_VARIANCE,
                         all->log_variances, error));
    const float *noise = (const float *)(const void *)all->inputs[NOISE].data;
    for (int64_t i = 0; i < batch->taken * all->network->sizes[SIZE_LATENT]; i++) {
        all->model.latents[i] += expf(all->log_variances[i] / 2) * noise[i];
    }
    sampling how = all->policy;
    const rt_philox_words key = noise_words(batch->seed, NOISE_POLICY, 0, 0, (uint64_t)batch->step);
    how.seed = key.word[0] | (uint64_t)key.word[1] << 32;
    how.first_record = (uint64_t)(batch->first * how.copies);
    return runner_spell(&all->model, batch->taken, how, all->samples, error);
}

static void add_row(objective *all, int32_t id, int32_t owner,
                    const float numbers[ROW_NUMBER_COUNT]) {
    buffer_add(&all->inputs[ROW_IDS], &id, sizeof id);
    buffer_add(&all->inputs[ROW_OWNERS], &owner, sizeof owner);
    buffer_add(&all->inputs[ROW_NUMBERS], numbers, ROW_NUMBER_COUNT * sizeof *numbers);
}

static void add_own_rows(objective *all, const training_batch *batch, int32_t index,
                         double forcing) {
    const formula *own = &all->chosen[index]->formula;
    decoder_batch_add(&all->sequences, own->tokens, own->length, true);
    for (int32_t at = 0; at + 1 < own->length; at++) {
        const int32_t id = ((int32_t)batch->first + index) * POSITIONS + at;
        const rt_philox_words noise =
            noise_words(batch->seed, NOISE_TEACHER, 0, (uint64_t)id, (uint64_t)batch->step);
        const bool is_guessed = at > 0 && noise_uniform(noise.word[0]) >= forcing;
        add_row(all, id, index, (const float[]){(float)(1 / all->targets), 0, 1, is_guessed});
    }
}

/* Each sample's advantage is over the mean of the others'. It returns the mean reward. */
static double add_sampled_rows(objective *all, const training_batch *batch, int32_t index) {
    const int64_t copies = all->policy.copies;
    const spelt *samples = all->samples + index * copies;
    double rewards = 0;
    double entropies = 0;
    for (int64_t k = 0; k < copies; k++) {
        rewards += reward_for(&samples[k], &all->chosen[index]->formula);
        entropies += samples[k].entropy;
    }
    for (int64_t k = 0; k < copies; k++) {
        const double own = reward_for(&samples[k], &all->chosen[index]->formula) +
                           all->entropy_weight * samples[k].entropy;
        const double advantage =
            own - (rewards + all->entropy_weight * entropies - own) / (double)(copies - 1);
        decoder_batch_add(&all->sequences, samples[k].tokens, samples[k].length, false);
        for (int32_t at = 1; at < samples[k].length; at++) {
            add_row(all, -1, -1,
                    (const float[]){0,
                                    (float)(all->policy_weight * advantage / (double)batch->count),
                                    1 / all->policy.temperature, 0});
        }
    }
    return rewards / (double)copies;
}

rt_status loss_prepare(void *context, const training_batch *batch, pass_inputs *inputs,
                       rt_error *error) {
    objective *all = context;
    const int64_t copies = batch->learns ? copies_for(all) : 0;
    const double forcing = !batch->learns              ? 1
                           : !isnan(all->forcing)      ? all->forcing
                           : batch->last_epoch != NULL ? 1 - batch->last_epoch[EXACT]
                                                       : 1;
    all->targets = 0;
    for (int64_t i = 0; i < batch->count; i++) {
        all->targets += all->sets[batch->set][batch->examples[i]].formula.length - 1;
    }
    for (int32_t i = 0; i < batch->taken; i++) {
        all->chosen[i] = &all->sets[batch->set][batch->examples[batch->first + i]];
        add_material(all, batch, (int32_t)batch->first + i, all->chosen[i]);
    }
    RT_TRY(copies > 0 ? draw_samples(all, batch, error) : RT_OK);
    double rewards = 0;
    for (int32_t i = 0; i < batch->taken; i++) {
        add_own_rows(all, batch, i, forcing);
        rewards += copies > 0 ? add_sampled_rows(all, batch, i) : 0;
    }
    /* Two weights double over the first 30 epochs. Validation has their last values, so that its
     * losses can be compared. */
    const float ramp = batch->learns && batch->epoch < 30 ? 1 + (float)batch->epoch / 30 : 2;
    const float scalars[SCALAR_COUNT] = {1 / (float)batch->count,
                                         batch->learns ? (float)all->supervised_weight : 1,
                                         5 * ramp, ramp, (float)(rewards / (double)batch->count)};
    buffer_add(&all->inputs[SCALARS], scalars, sizeof scalars);

    int64_t used = all->sequences.rows;
    inputs->sizes = RT_SHAPE(batch->taken, 0, copies, forcing < 1);
    inputs->count = LOSS_INPUTS + ENCODER_INPUTS + DECODER_INPUTS;
    inputs->flops = supercon_flops(all->network, batch->taken, used);
    RT_TRY(encoder_batch_seal(&all->materials, inputs->items + LOSS_INPUTS, error));
    RT_TRY(decoder_batch_seal(&all->sequences, all->network->device, &inputs->sizes.extent[ROWS],
                              inputs->items + LOSS_INPUTS + ENCODER_INPUTS, error));
    for (; used < inputs->sizes.extent[ROWS]; used++) {
        add_row(all, -1, -1, (const float[ROW_NUMBER_COUNT]){0});
    }
    return buffers_hand_over(all->inputs, LOSS_INPUTS, inputs->items, error);
}
