#include "decoder.h"

#include "forward.h"

/* The inputs for each row, and then for each pick. */
enum { TOKENS, SLOTS, POSITIONS, PICKS, PICK_POSITIONS, PICK_RECORDS, INPUT_COUNT };
_Static_assert(INPUT_COUNT == sizeof((decoder *)NULL)->in / sizeof(buffer), "a buffer for each");
enum { SIZE_ROWS, SIZE_PICKS, SIZE_LONGEST_RUN };

static void build_step(rt_graph *graph, const rt_shape *sizes, const void *context) {
    const decoder *state = context;
    const llama *network = state->network;
    const int64_t *size = sizes->extent;
    rt_value given[INPUT_COUNT];
    for (int32_t i = 0; i < INPUT_COUNT; i++) {
        given[i] =
            rt_graph_input(graph, RT_I32,
                           i == PICK_RECORDS ? RT_SHAPE(size[SIZE_PICKS], 2)
                                             : RT_SHAPE(size[i < PICKS ? SIZE_ROWS : SIZE_PICKS]));
    }
    rt_sample_inputs draw = {.records = given[PICK_RECORDS], .positions = given[PICK_POSITIONS]};
    draw.settings = rt_graph_input(graph, RT_F32, RT_SHAPE(2));
    draw.seed = rt_graph_input(graph, RT_I32, RT_SHAPE(2));

    rt_value x = llama_embed(graph, network, given[TOKENS]);
    for (int64_t layer = 0; layer < network->layers; layer++) {
        const projections own = block_start(graph, network, layer, x);
        const rt_cached_inputs in = {own.query,
                                     own.key,
                                     own.value,
                                     given[SLOTS],
                                     given[POSITIONS],
                                     rt_graph_stored(graph, network->rope),
                                     (int32_t)size[SIZE_LONGEST_RUN]};
        const rt_value mixed = rt_cached_attention_in(
            graph, in, state->caches[layer], attention_scale(network), network->cache_precision);
        x = block_finish(graph, network, layer, x, mixed,
                         layer + 1 == network->layers ? given[PICKS] : RT_NONE);
    }
    x = rt_rms_norm(graph, x, network->final_norm, (float)network->epsilon);
    const rt_value logits = rt_linear(graph, x, network->head, (rt_epilogue){0});
    draw.logits = rt_copy(
        graph, rt_slice(graph, logits, 1, network->dna_start + DNA_FIRST_WORD, WORD_COUNT), RT_F32);
    rt_graph_output(graph, rt_sample(graph, draw));
}

static int64_t wave_size(const decoder *state) {
    return (int64_t)(state->wave.size / sizeof(record *));
}
static record *record_at(const decoder *state, int64_t slot) {
    return ((record **)(void *)state->wave.data)[slot];
}

/* The cache may take half of the room, which leaves the rest for a step's scratch. */
bool decoder_admit(decoder *state, record *next) {
    const llama *network = state->network;
    state->room = state->room > 0 ? state->room : rt_device_room(network->device) / 2;
    const int64_t total = ((const sequence *)next->data)->total;
    const int64_t longest = total > state->longest ? total : state->longest;
    const double bytes = (double)((wave_size(state) + 1) * longest) * (double)network->layers *
                         (double)(2 * network->groups * network->head_size) *
                         rt_precision_bytes(network->cache_precision);
    if (state->has_started || wave_size(state) == state->most_slots ||
        (wave_size(state) > 0 && bytes > (double)state->room)) {
        return false;
    }
    state->longest = longest;
    buffer_add(&state->wave, (const void *)&next, sizeof(record *));
    return true;
}

static void drop_cache(decoder *state) {
    rt_program_destroy(state->program);
    rt_store_destroy(state->store);
    state->program = NULL;
    state->store = NULL;
}

static rt_status start_wave(decoder *state, rt_error *error) {
    const llama *network = state->network;
    state->has_started = true;

    if (state->wave.failed) {
        return RT_FAIL_MEMORY(error);
    }
    if (wave_size(state) <= state->slots && state->longest <= state->capacity) {
        return RT_OK;
    }
    drop_cache(state);
    state->slots = wave_size(state);
    state->capacity = state->longest;
    RT_TRY(rt_store_create(network->device, "the cache", &state->store, error));
    for (int64_t layer = 0; layer < network->layers; layer++) {
        state->caches[layer] = rt_store_cache(
            state->store,
            RT_SHAPE(state->slots, state->capacity, 2, network->groups, network->head_size),
            network->cache_precision);
    }
    RT_TRY(rt_store_commit(state->store, error));
    return rt_program_create(network->device, build_step, state, &state->program, error);
}

static void put(decoder *state, int32_t input, int32_t value) {
    buffer_add(&state->in[input], &value, sizeof value);
}
static int32_t count_of(const decoder *state, int32_t input) {
    return (int32_t)(state->in[input].size / sizeof(int32_t));
}

/* All prompts go first, but for their last tokens, so that the sequences then step together. */
static bool add_prompts(decoder *state) {
    const int64_t most = 4 * rt_device_best_rows(state->network->device);
    for (int64_t slot = 0; slot < wave_size(state); slot++) {
        sequence *own = record_at(state, slot)->data;
        for (; own->fed + 1 < own->known && count_of(state, TOKENS) < most; own->fed++) {
            put(state, TOKENS, own->tokens[own->fed]);
            put(state, SLOTS, (int32_t)slot);
            put(state, POSITIONS, own->fed);
        }
    }
    return count_of(state, TOKENS) > 0;
}

static void add_last_tokens(decoder *state) {
    for (int64_t slot = 0; slot < wave_size(state); slot++) {
        const record *each = record_at(state, slot);
        sequence *own = each->data;
        put(state, TOKENS, own->tokens[own->fed]);
        put(state, SLOTS, (int32_t)slot);
        put(state, POSITIONS, own->fed++);
        put(state, PICKS, (int32_t)slot);
        put(state, PICK_POSITIONS, own->fed);
        buffer_add(&state->in[PICK_RECORDS], &each->index, sizeof each->index);
    }
}

/* The blocks' products and the cache, without the head. */
static void count_step(const decoder *state, bool is_prompt) {
    const llama *network = state->network;
    const double layers = (double)network->layers;
    const int64_t key_value = 2 * network->groups * network->head_size;
    const double weights =
        layers * (double)network->width *
        (double)(key_value + 2 * network->heads * network->head_size + 3 * network->inner);
    state->work->flops += 2 * weights * count_of(state, TOKENS);
    state->work->weight_bytes += weights * rt_precision_bytes(network->precision);
    for (int64_t slot = 0; !is_prompt && slot < wave_size(state); slot++) {
        const sequence *own = record_at(state, slot)->data;
        state->work->cache_bytes +=
            layers * (double)(key_value * own->fed) * rt_precision_bytes(network->cache_precision);
    }
}

/* Spare rows have slot −1, and spare picks repeat row 0. */
static rt_status run_step(decoder *state, bool is_prompt, rt_error *error) {
    rt_device *device = state->network->device;
    const int64_t rows = rt_device_bucket(device, count_of(state, TOKENS));
    const int64_t picks = is_prompt ? 1 : rows;
    const float settings[] = {state->temperature, state->top_p};
    rt_source sources[INPUT_COUNT + 2] = {[INPUT_COUNT] = {settings, sizeof settings},
                                          {&state->seed, sizeof state->seed}};
    count_step(state, is_prompt);
    state->sampled.size = 0;
    buffer_repeat(&state->sampled, 0, (size_t)picks * sizeof(int32_t));
    for (int32_t i = 0; i < INPUT_COUNT; i++) {
        const int64_t count = i < PICKS ? rows : i == PICK_RECORDS ? 2 * picks : picks;
        buffer_repeat(&state->in[i], (char)(i == SLOTS ? -1 : 0),
                      (size_t)(count - count_of(state, i)) * sizeof(int32_t));
        if (state->in[i].failed || state->sampled.failed) {
            return RT_FAIL_MEMORY(error);
        }
        sources[i] = (rt_source){state->in[i].data, state->in[i].size};
        state->in[i].size = 0;
    }
    return rt_program_run(state->program, RT_SHAPE(rows, picks, !is_prompt), sources,
                          INPUT_COUNT + 2, &(rt_target){state->sampled.data, state->sampled.size},
                          1, error);
}

rt_status decoder_advance(decoder *state, rt_error *error) {
    RT_TRY(state->has_started ? RT_OK : start_wave(state, error));
    if (add_prompts(state)) {
        return run_step(state, true, error);
    }
    add_last_tokens(state);
    RT_TRY(run_step(state, false, error));
    for (int64_t slot = 0; slot < wave_size(state); slot++) {
        const int32_t word = ((const int32_t *)(void *)state->sampled.data)[slot];
        if (word < 0) {
            return RT_FAIL(error, RT_ERROR_NUMERIC,
                           "the model's logits are not finite; check the weights");
        }
        record *each = record_at(state, slot);
        sequence *own = each->data;
        own->tokens[own->known++] = (int32_t)state->network->dna_start + DNA_FIRST_WORD + word;
        each->done = own->known == own->total;
    }
    if (record_at(state, 0)->done) {
        state->wave.size = 0;
        state->longest = 0;
        state->has_started = false;
    }
    return RT_OK;
}

void decoder_free(decoder *state) {
    drop_cache(state);
    buffer_free(&state->wave);
    buffer_free(&state->sampled);
    for (int32_t i = 0; i < INPUT_COUNT; i++) {
        buffer_free(&state->in[i]);
    }
}
