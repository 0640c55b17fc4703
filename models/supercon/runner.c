#include "runner.h"

#include "formats/names.h"

#include <math.h>
#include <stdlib.h>

/* Sizes: {materials, the part} */
static void build_encode(rt_graph *graph, const rt_shape *sizes, const void *context) {
    const runner *all = context;
    training_pass pass = {0};
    const encoded made = build_encoder(graph, all->network, sizes->extent[0], &pass);
    const heads read = build_heads(graph, all->network, made.mean, MEMORY_ROWS, &pass);
    const rt_value parts[PART_COUNT] = {made.mean,   made.log_variance, read.tc,
                                        read.magpie, read.skip,         read.stoich};
    rt_graph_output(graph, parts[sizes->extent[1]]);
}

/* Sizes: {materials, rows} */
static void build_follow(rt_graph *graph, const rt_shape *sizes, const void *context) {
    const runner *all = context;
    const int64_t count = sizes->extent[0];
    training_pass pass = {0};
    const encoded made = build_encoder(graph, all->network, count, &pass);
    const heads read = build_heads(graph, all->network, made.mean, all->memory_rows, &pass);
    const decoder_rows rows = build_whole_rows(graph, count, count, sizes->extent[1], read.memory);
    const rt_value logits = build_decoder(graph, all->network, &rows, &pass);
    rt_graph_output(graph, layer_pick(graph, layer_log_softmax(graph, logits), rows.targets));
    rt_graph_output(graph, build_likeliest(graph, logits));
    rt_graph_output(graph, logits);
}

/* Sizes: {latents} */
static void build_start(rt_graph *graph, const rt_shape *sizes, const void *context) {
    const runner *all = context;
    const rt_network *network = all->network;
    const rt_value latents =
        rt_graph_input(graph, RT_F32, RT_SHAPE(sizes->extent[0], network->sizes[SIZE_LATENT]));
    const rt_value memory =
        build_heads(graph, network, latents, all->memory_rows, &(training_pass){0}).memory;
    const rt_value places = rt_range(graph, rt_extent(graph, memory, 0));
    for (int64_t index = 0; index < network->depth; index++) {
        const rt_value remembered = build_remembered(graph, network, index, memory);
        rt_set_rows(graph, rt_graph_stored(graph, all->states[network->depth + index]), places,
                    remembered);
    }
}

/* Sizes: {latents, copies, top-k}. A sequence that has ended comes with token −1. */
static void build_step(rt_graph *graph, const rt_shape *sizes, const void *context) {
    const runner *all = context;
    const int64_t count = sizes->extent[0] * sizes->extent[1];
    decoder_rows rows = {.memory_rows = all->memory_rows,
                         .caches = all->states,
                         .remembered = all->states + all->network->depth};
    rt_sample_inputs draw;
    rows.tokens = rt_graph_input(graph, RT_I32, RT_SHAPE(count));
    draw.records = rt_graph_input(graph, RT_I32, RT_SHAPE(count, 2));
    draw.positions = rows.positions =
        rt_broadcast(graph, rt_graph_input(graph, RT_I32, RT_SHAPE(1)), RT_SHAPE(count));
    draw.settings = rt_graph_input(graph, RT_F32, RT_SHAPE(2));
    draw.seed = rt_graph_input(graph, RT_I32, RT_SHAPE(2));
    rows.slots = rt_select(graph, rt_less(graph, rows.tokens, rt_integer(graph, 0)), rows.tokens,
                           rt_range(graph, count));
    rows.material_offsets = rt_multiply(graph, rt_range(graph, sizes->extent[0] + 1),
                                        rt_integer(graph, sizes->extent[1]));
    const rt_value logits = draw.logits =
        build_decoder(graph, all->network, &rows, &(training_pass){0});
    if (sizes->extent[2] > 0) {
        const rt_value last =
            rt_gather(graph, logits, 1,
                      rt_slice(graph, rt_argsort(graph, logits), 1, sizes->extent[2] - 1, 1));
        draw.logits =
            rt_select(graph, rt_less(graph, logits, last), rt_float(graph, -INFINITY), logits);
    }
    rt_graph_output(graph, rt_sample(graph, draw));
    const rt_value terms =
        rt_multiply(graph, rt_softmax(graph, logits), layer_log_softmax(graph, logits));
    rt_graph_output(graph, rt_reduce(graph, RT_BINARY_ADD, terms));
}

static int64_t most_rows(const runner *all) {
    return rt_device_bucket(all->network->device, all->capacity * POSITIONS);
}

rt_status runner_open(runner *all, rt_store *store, uint64_t *scratch, rt_error *error) {
    const rt_network *network = all->network;
    const int64_t width = network->sizes[SIZE_MODEL];
    all->states = calloc(2 * (size_t)network->depth, sizeof(const rt_stored *));
    all->latents =
        calloc((size_t)(all->capacity * network->sizes[SIZE_LATENT]), sizeof *all->latents);
    all->numbers = calloc((size_t)most_rows(all), sizeof *all->numbers);
    all->reals = calloc((size_t)most_rows(all), sizeof *all->reals);
    all->forced = calloc((size_t)all->capacity, sizeof *all->forced);
    all->decoded = calloc((size_t)all->capacity, sizeof *all->decoded);
    if (all->states == NULL || all->latents == NULL || all->numbers == NULL || all->reals == NULL ||
        all->forced == NULL || all->decoded == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    for (int64_t index = 0; index < network->depth; index++) {
        all->states[index] =
            rt_store_cache(store, RT_SHAPE(all->capacity, POSITIONS, 2, HEADS, width / HEADS),
                           network->cache_precision);
        all->states[network->depth + index] =
            rt_store_state(store, RT_F32, RT_SHAPE(all->capacity * all->memory_rows, 2 * width));
    }
    RT_TRY(rt_store_check(store, error));
    const struct {
        rt_program **program;
        rt_graph_builder build;
        rt_shape largest;
    } programs[] = {{&all->encode, build_encode, RT_SHAPE(all->capacity, PART_MAGPIE)},
                    {&all->follow, build_follow, RT_SHAPE(all->capacity, most_rows(all))},
                    {&all->start, build_start, RT_SHAPE(all->capacity)},
                    {&all->step, build_step, RT_SHAPE(all->capacity, 1, 1)}};
    *scratch = 0;
    for (size_t i = 0; i < sizeof programs / sizeof programs[0]; i++) {
        uint64_t bytes;
        RT_TRY(
            rt_program_create(network->device, programs[i].build, all, programs[i].program, error));
        RT_TRY(rt_program_measure(*programs[i].program, programs[i].largest, &bytes, error));
        *scratch += bytes;
    }
    return RT_OK;
}

void runner_close(runner *all) {
    rt_program_destroy(all->encode);
    rt_program_destroy(all->follow);
    rt_program_destroy(all->start);
    rt_program_destroy(all->step);
    buffers_free(all->materials.inputs, ENCODER_INPUTS);
    buffers_free(all->sequences.inputs, DECODER_INPUTS);
    free(all->states);
    free(all->latents);
    free(all->numbers);
    free(all->reals);
    free(all->forced);
    free(all->decoded);
    *all = (runner){.network = all->network, .by = all->by, .memory_rows = all->memory_rows};
}

int64_t part_width(const rt_network *network, part which) {
    static const size_id ids[PART_COUNT] = {SIZE_LATENT,   SIZE_LATENT, SIZE_ONE,
                                            SIZE_FEATURES, SIZE_SKIP,   SIZE_STOICH};
    return network->sizes[ids[which]];
}

static rt_status not_finite(rt_error *error) {
    return RT_FAIL(error, RT_ERROR_NUMERIC, "the model's output is not finite; check the weights");
}

static rt_status take_materials(runner *all, const material *const *given, int64_t count,
                                rt_source *inputs, rt_error *error) {
    for (int64_t i = 0; i < count; i++) {
        encoder_batch_add(&all->materials, given[i], all->by);
    }
    return encoder_batch_seal(&all->materials, inputs, error);
}

rt_status runner_encode(runner *all, const material *const *given, int64_t count, part which,
                        float *values, rt_error *error) {
    rt_source inputs[ENCODER_INPUTS];
    const size_t total = (size_t)(count * part_width(all->network, which));
    RT_TRY(take_materials(all, given, count, inputs, error));
    RT_TRY(rt_program_run(all->encode, RT_SHAPE(count, which), inputs, ENCODER_INPUTS,
                          &(rt_target){values, total * sizeof *values}, 1, error));
    for (size_t i = 0; i < total; i++) {
        RT_TRY(isfinite(values[i]) ? RT_OK : not_finite(error));
    }
    return RT_OK;
}

rt_status runner_follow(runner *all, const material *const *given, int64_t count, followed *results,
                        float *logits, rt_error *error) {
    rt_source inputs[ENCODER_INPUTS + DECODER_INPUTS];
    int64_t rows;
    RT_TRY(take_materials(all, given, count, inputs, error));
    for (int64_t i = 0; i < count; i++) {
        decoder_batch_add(&all->sequences, given[i]->formula.tokens, given[i]->formula.length,
                          true);
    }
    RT_TRY(decoder_batch_seal(&all->sequences, all->network->device, &rows, inputs + ENCODER_INPUTS,
                              error));
    const size_t bytes = (size_t)rows * sizeof(float);
    const rt_target outputs[] = {
        {all->reals, bytes}, {all->numbers, bytes}, {logits, bytes * TOKEN_COUNT}};
    RT_TRY(rt_program_run(all->follow, RT_SHAPE(count, rows), inputs,
                          ENCODER_INPUTS + DECODER_INPUTS, outputs, logits != NULL ? 3 : 2, error));
    for (int64_t i = 0, row = 0; i < count; i++) {
        results[i] = (followed){0, true};
        for (int32_t at = 1; at < given[i]->formula.length; at++, row++) {
            results[i].likelihood += all->reals[row];
            results[i].is_exact =
                results[i].is_exact && all->numbers[row] == given[i]->formula.tokens[at];
        }
        RT_TRY(isfinite(results[i].likelihood) ? RT_OK : not_finite(error));
    }
    return RT_OK;
}

/* Takes a step's draws, and leaves the next step's tokens. */
static rt_status take_draws(const runner *all, int32_t *tokens, int64_t count, spelt *results,
                            int64_t *going, rt_error *error) {
    const int32_t *drawn = all->numbers + 3 * count;
    for (int64_t i = 0; i < count; i++) {
        if (tokens[i] >= 0) {
            RT_TRY(drawn[i] >= 0 && isfinite(all->reals[i]) ? RT_OK : not_finite(error));
            spelt *own = &results[i];
            own->entropy += (-all->reals[i] - own->entropy) / own->length;
            own->tokens[own->length++] = (uint8_t)drawn[i];
            tokens[i] = drawn[i] == TOKEN_END ? -1 : drawn[i];
            *going -= drawn[i] == TOKEN_END;
        }
    }
    return RT_OK;
}

rt_status runner_spell(runner *all, int64_t count, sampling how, spelt *results, rt_error *error) {
    const rt_source latents = {all->latents,
                               (size_t)(count * all->network->sizes[SIZE_LATENT]) * sizeof(float)};
    RT_TRY(rt_program_run(all->start, RT_SHAPE(count), &latents, 1, NULL, 0, error));
    const int64_t total = count * how.copies;
    int32_t *tokens = all->numbers;
    for (int64_t i = 0; i < total; i++) {
        const uint64_t record = how.first_record + (uint64_t)i;
        memcpy(all->numbers + total + 2 * i, &record, sizeof record);
        results[i] = (spelt){.length = 1, .tokens = {TOKEN_START}};
        tokens[i] = TOKEN_START;
    }
    const float settings[] = {how.temperature < 0.01F ? 0 : how.temperature, how.top_p};
    const size_t bytes = (size_t)total * sizeof *tokens;
    int64_t going = total;
    for (int32_t position = 0; position + 1 < POSITIONS && going > 0; position++) {
        const rt_source inputs[] = {{tokens, bytes},
                                    {all->numbers + total, 2 * bytes},
                                    {&position, sizeof position},
                                    {settings, sizeof settings},
                                    {&how.seed, sizeof how.seed}};
        const rt_target outputs[] = {{all->numbers + 3 * total, bytes}, {all->reals, bytes}};
        RT_TRY(rt_program_run(all->step, RT_SHAPE(count, how.copies, how.top_k), inputs, 5, outputs,
                              2, error));
        RT_TRY(take_draws(all, tokens, total, results, &going, error));
    }
    return RT_OK;
}

rt_status runner_reconstruct(runner *all, const material *const *given, int64_t count,
                             reconstruction *results, rt_error *error) {
    RT_TRY(runner_follow(all, given, count, all->forced, NULL, error));
    RT_TRY(runner_encode(all, given, count, PART_MEAN, all->latents, error));
    RT_TRY(runner_spell(all, count, (sampling){.top_p = 1, .copies = 1}, all->decoded, error));
    RT_TRY(runner_encode(all, given, count, PART_TC, all->reals, error));
    for (int64_t i = 0; i < count; i++) {
        results[i] = (reconstruction){all->forced[i], all->decoded[i],
                                      all->reals[i] * all->by->deviations[FEATURE_TC] +
                                          all->by->means[FEATURE_TC]};
    }
    return RT_OK;
}

void spelt_add_field(buffer *text, const spelt *found, char separator) {
    buffer words = {0};
    formula_add_text(&words, found->tokens, found->length);
    buffer_add_field(text, words.failed ? "" : words.data, separator);
    text->failed = text->failed || words.failed;
    buffer_free(&words);
}

bool spelt_is(const spelt *found, const formula *wanted) {
    return found->length == wanted->length &&
           memcmp(found->tokens, wanted->tokens, (size_t)found->length) == 0;
}
