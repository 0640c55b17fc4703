#include "decode/decode.h"

#include "layers/weights.h"

#include <math.h>
#include <stdlib.h>

/* The buffers: the inputs of a step, those of a start, and the outputs of a step */
enum { TOKENS, SLOTS, POSITIONS, NOISE_POSITIONS, RECORDS, MEMORY_OFFSETS, STEP_INPUTS };
enum { NEW_SLOTS = STEP_INPUTS, LATENTS, DRAWS, ENTROPY_TERMS, BUFFER_COUNT };
_Static_assert(BUFFER_COUNT == (int)DECODE_BUFFERS, "the state has room for each");

/* The sizes of a step */
enum { ROWS, MEMORIES, IS_PROMPT, TOP_K };

/* Graphs */

static void build_start(rt_graph *graph, const rt_shape *sizes, const void *context) {
    const decode_state *state = context;
    const decode_model *model = &state->model;
    const int64_t count = sizes->extent[0];
    const rt_value slots = rt_graph_input(graph, RT_I32, RT_SHAPE(count, 1));
    const rt_value latents = rt_graph_input(graph, RT_F32, RT_SHAPE(count, model->latent_width));
    const rt_value places =
        rt_add(graph, rt_multiply(graph, slots, rt_integer(graph, model->memory_rows)),
               rt_range(graph, model->memory_rows));
    model->start(graph, latents, model->memory_rows,
                 rt_reshape(graph, places, RT_SHAPE(count * model->memory_rows)),
                 state->caches + model->layers, model->context);
}

/* Masks every logit below the k-th largest of its row. */
static rt_value keep_top_k(rt_graph *graph, rt_value logits, int64_t k) {
    const rt_value last =
        rt_gather(graph, logits, 1, rt_slice(graph, rt_argsort(graph, logits), 1, k - 1, 1));
    return rt_select(graph, rt_less(graph, logits, last), rt_float(graph, -INFINITY), logits);
}

/* A step of prompts only fills the KV cache, and has no output. */
static void build_step(rt_graph *graph, const rt_shape *sizes, const void *context) {
    decode_state *state = ((const decode_state *)context)->self;
    const decode_model *model = &state->model;
    const int64_t *size = sizes->extent;
    decode_rows rows = {.longest_run = !size[IS_PROMPT],
                        .caches = state->caches,
                        .memories = state->caches + model->layers,
                        .memory_rows = model->memory_rows};
    rt_sample_inputs draw;
    rows.tokens = rt_graph_input(graph, RT_I32, RT_SHAPE(size[ROWS]));
    rows.slots = rt_graph_input(graph, RT_I32, RT_SHAPE(size[ROWS]));
    rows.positions = rt_graph_input(graph, RT_I32, RT_SHAPE(size[ROWS]));
    draw.positions = rt_graph_input(graph, RT_I32, RT_SHAPE(size[ROWS]));
    draw.records = rt_graph_input(graph, RT_I32, RT_SHAPE(size[ROWS], 2));
    rows.memory_offsets = rt_graph_input(graph, RT_I32, RT_SHAPE(size[MEMORIES] + 1));
    draw.settings = rt_graph_input(graph, RT_F32, RT_SHAPE(2));
    draw.seed = rt_graph_input(graph, RT_I32, RT_SHAPE(2));

    const rt_value x = model->blocks(graph, &rows, model->context);
    state->block_weights = rt_graph_linear_weights(graph);
    if (size[IS_PROMPT]) {
        return;
    }
    const rt_value logits = model->head(graph, x, model->context);
    draw.logits = size[TOP_K] > 0 ? keep_top_k(graph, logits, size[TOP_K]) : logits;
    rt_graph_output(graph, rt_sample(graph, draw));
    if (state->measures_entropy) {
        const rt_value terms =
            rt_multiply(graph, rt_softmax(graph, logits), layer_log_softmax(graph, logits));
        rt_graph_output(graph, rt_reduce(graph, RT_BINARY_ADD, terms));
    }
}

/* The KV cache */

static int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }

static int64_t waiting_count(const decode_state *state) {
    return (int64_t)(state->waiting.size / sizeof(decode_sequence *));
}

static decode_sequence **waiting_list(const decode_state *state) {
    return (decode_sequence **)(void *)state->waiting.data;
}

static int64_t most_prompt_rows(const decode_state *state) {
    return 4 * rt_device_best_rows(state->model.device);
}

static void drop_cache(decode_state *state) {
    rt_program_destroy(state->start);
    rt_program_destroy(state->step);
    rt_store_destroy(state->store);
    free(state->caches);
    free(state->slots);
    state->start = state->step = NULL;
    state->store = NULL;
    state->caches = NULL;
    state->slots = NULL;
}

static rt_status measure_scratch(const decode_state *state, uint64_t *scratch, rt_error *error) {
    const decode_model *model = &state->model;
    const int64_t slots = state->slot_count;
    const int64_t rows = rt_device_bucket(model->device, slots);
    int64_t prompt_rows = 0;
    for (int64_t i = 0; i < waiting_count(state); i++) {
        prompt_rows =
            least(prompt_rows + waiting_list(state)[i]->length - 1, most_prompt_rows(state));
    }
    uint64_t step;
    uint64_t prompt = 0;
    uint64_t start = 0;
    uint64_t others = 0;
    RT_TRY(rt_program_measure(state->step, RT_SHAPE(rows, slots, false, 1), &step, error));
    if (prompt_rows > 0) {
        const rt_shape sizes =
            RT_SHAPE(rt_device_bucket(model->device, prompt_rows), slots, true, 0);
        RT_TRY(rt_program_measure(state->step, sizes, &prompt, error));
    }
    RT_TRY(model->start != NULL ? rt_program_measure(state->start, RT_SHAPE(rows), &start, error)
                                : RT_OK);
    RT_TRY(state->measure != NULL ? state->measure(state, slots, &others, error) : RT_OK);
    *scratch = (step > prompt ? step : prompt) + start + others;
    return RT_OK;
}

rt_status decode_declare(decode_state *state, rt_store *store, int64_t slots, int64_t capacity,
                         uint64_t *scratch, rt_error *error) {
    const decode_model *model = &state->model;
    state->self = state;
    state->slot_count = slots;
    state->capacity = capacity;
    state->caches = calloc(2 * (size_t)model->layers, sizeof(const rt_stored *));
    state->slots = calloc((size_t)slots, sizeof(decode_sequence *));
    if (state->caches == NULL || state->slots == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    for (int64_t layer = 0; layer < model->layers; layer++) {
        state->caches[layer] =
            rt_store_cache(store, RT_SHAPE(slots, capacity, 2, model->groups, model->head_size),
                           model->cache_precision);
        if (model->start != NULL) {
            state->caches[model->layers + layer] = rt_store_state(
                store, RT_F32,
                RT_SHAPE(slots * model->memory_rows, 2 * model->groups * model->head_size));
        }
    }
    RT_TRY(rt_store_check(store, error));
    RT_TRY(rt_program_create(model->device, build_start, state, &state->start, error));
    RT_TRY(rt_program_create(model->device, build_step, state, &state->step, error));
    return measure_scratch(state, scratch, error);
}

rt_status decode_fit(decode_state *state, int64_t slots, int64_t capacity, bool may_shrink,
                     rt_error *error) {
    rt_device *device = state->model.device;
    for (int64_t count = slots;; count /= 2) {
        uint64_t scratch;
        drop_cache(state);
        RT_TRY(rt_store_create(device, "the KV cache", &state->store, error));
        RT_TRY(decode_declare(state, state->store, count, capacity, &scratch, error));
        if (!may_shrink || count == 1 ||
            rt_store_bytes(state->store) + scratch <= rt_device_room(device)) {
            state->is_short = count < slots;
            return rt_store_commit(state->store, error);
        }
    }
}

/* While nothing runs, the cache is made again if it does not suit the waiting sequences. One that
 * has too few slots still suits them if few more would fit. */
static rt_status fit_waiting(decode_state *state, rt_error *error) {
    const int64_t count = waiting_count(state);
    int64_t longest = 0;
    for (int64_t i = 0; i < count; i++) {
        const int64_t limit = waiting_list(state)[i]->limit;
        longest = limit > longest ? limit : longest;
    }
    const bool has_slots =
        count <= state->slot_count || (state->is_short && 2 * longest > state->capacity);
    return count < 1 || (has_slots && longest <= state->capacity)
               ? RT_OK
               : decode_fit(state, count, longest, true, error);
}

/* Steps */

static void put(decode_state *state, int32_t input, int64_t value) {
    buffer_add(&state->buffers[input], &(int32_t){(int32_t)value}, sizeof(int32_t));
}

/* Fills a buffer up to `words` of 4 bytes. Padding has slot −1, and is otherwise zeros. */
static void pad(decode_state *state, int32_t which, int64_t words) {
    buffer *to = &state->buffers[which];
    buffer_repeat(to, (char)(which == SLOTS || which == NEW_SLOTS ? -1 : 0),
                  (size_t)words * sizeof(int32_t) - to->size);
}

static int64_t copies_of(const decode_state *state) {
    return state->copies > 1 ? state->copies : 1;
}

static rt_status run_start(decode_state *state, int64_t count, rt_error *error) {
    const int64_t rows = rt_device_bucket(state->model.device, count);
    rt_source inputs[2];
    pad(state, NEW_SLOTS, rows);
    pad(state, LATENTS, rows * state->model.latent_width);
    RT_TRY(buffers_hand_over(&state->buffers[NEW_SLOTS], 2, inputs, error));
    return rt_program_run(state->start, RT_SHAPE(rows), inputs, 2, NULL, 0, error);
}

/* Gives free slots to the waiting sequences, in order. */
static rt_status take_slots(decode_state *state, rt_error *error) {
    decode_sequence **waiting = waiting_list(state);
    int64_t count = 0;
    for (int64_t slot = 0; slot < state->slot_count && count < waiting_count(state) &&
                           waiting[count]->limit <= state->capacity;
         slot++) {
        if (state->slots[slot] != NULL) {
            continue;
        }
        state->slots[slot] = waiting[count++];
        state->slots_used = slot < state->slots_used ? state->slots_used : slot + 1;
        if (state->model.start != NULL && slot % copies_of(state) == 0) {
            put(state, NEW_SLOTS, slot / copies_of(state));
            buffer_add(&state->buffers[LATENTS], state->slots[slot]->latent,
                       (size_t)state->model.latent_width * sizeof(float));
        }
    }
    if (count == 0) {
        return RT_OK;
    }
    state->running += count;
    state->waiting.size -= (size_t)count * sizeof(decode_sequence *);
    memmove((void *)waiting, (const void *)(waiting + count), state->waiting.size);
    return state->model.start != NULL ? run_start(state, count / copies_of(state), error) : RT_OK;
}

static bool has_prompts(const decode_state *state) {
    for (int64_t slot = 0; slot < state->slots_used; slot++) {
        const decode_sequence *sequence = state->slots[slot];
        if (sequence != NULL && sequence->cached + 1 < sequence->length) {
            return true;
        }
    }
    return false;
}

static void add_row(decode_state *state, int64_t slot, int32_t token, int32_t position,
                    uint64_t index) {
    put(state, TOKENS, token);
    put(state, SLOTS, slot);
    put(state, POSITIONS, position);
    put(state, NOISE_POSITIONS, position + state->model.noise_offset);
    buffer_add(&state->buffers[RECORDS], &index, sizeof index);
}

/* Adds prompts up to their last tokens, or else each sequence's last token. Returns the rows.
 * A copy that has ended leaves a padding row, since attention rounds a lone query differently. */
static int64_t add_rows(decode_state *state, bool is_prompt) {
    const int64_t most = is_prompt ? most_prompt_rows(state) : state->slots_used;
    int64_t rows = 0;
    for (int64_t slot = 0; slot < state->slots_used; slot++) {
        decode_sequence *sequence = state->slots[slot];
        if (slot % copies_of(state) == 0) {
            put(state, MEMORY_OFFSETS, rows);
        }
        if (sequence == NULL && state->copies > 1) {
            add_row(state, -1, 0, 0, 0);
            rows++;
        }
        for (; sequence != NULL && sequence->cached < sequence->length - is_prompt && rows < most;
             sequence->cached++, rows++) {
            add_row(state, slot, sequence->tokens[sequence->cached], sequence->cached,
                    sequence->record);
        }
    }
    put(state, MEMORY_OFFSETS, rows);
    return rows;
}

/* On a GPU a new graph costs more than idle rows do, so a batch keeps its size as it drains. */
static rt_status run_step(decode_state *state, int64_t used, bool is_prompt, rt_error *error) {
    rt_device *device = state->model.device;
    const bool keeps_size = !is_prompt && rt_device_queue_depth(device) > 0;
    const int64_t rows = rt_device_bucket(device, keeps_size ? state->slots_used : used);
    const float settings[] = {state->sampler.temperature, state->sampler.top_p};
    rt_source inputs[STEP_INPUTS + 2] = {[STEP_INPUTS] = {settings, sizeof settings},
                                         {&state->sampler.seed, sizeof state->sampler.seed}};
    for (int32_t i = TOKENS; i <= RECORDS; i++) {
        pad(state, i, i == RECORDS ? 2 * rows : rows);
    }
    RT_TRY(buffers_hand_over(state->buffers, STEP_INPUTS, inputs, error));
    rt_target outputs[2];
    for (int32_t i = 0; i < 2; i++) {
        buffer *output = &state->buffers[DRAWS + i];
        output->size = 0;
        pad(state, DRAWS + i, rows);
        RT_TRY(output->failed ? RT_FAIL_MEMORY(error) : RT_OK);
        outputs[i] = (rt_target){output->data, output->size};
    }
    return rt_program_run(
        state->step,
        RT_SHAPE(rows, state->slots_used / copies_of(state), is_prompt, state->sampler.top_k),
        inputs, STEP_INPUTS + 2, outputs, is_prompt ? 0 : 1 + (size_t)state->measures_entropy,
        error);
}

static void count_work(const decode_state *state, int64_t rows, bool is_prompt) {
    const decode_model *model = &state->model;
    const double token_bytes = (double)(model->layers * 2 * model->groups * model->head_size) *
                               rt_precision_bytes(model->cache_precision);
    state->work->flops += 2 * state->block_weights * (double)rows;
    state->work->weight_bytes += state->block_weights * rt_precision_bytes(model->precision);
    for (int64_t slot = 0; !is_prompt && slot < state->slots_used; slot++) {
        const decode_sequence *sequence = state->slots[slot];
        state->work->cache_bytes += sequence != NULL ? token_bytes * sequence->cached : 0;
    }
}

static rt_status take_draws(decode_state *state, rt_error *error) {
    const int32_t *draws = (const int32_t *)(const void *)state->buffers[DRAWS].data;
    const float *terms = (const float *)(const void *)state->buffers[ENTROPY_TERMS].data;
    for (int64_t slot = 0, row = 0; slot < state->slots_used; slot++) {
        decode_sequence *sequence = state->slots[slot];
        if (sequence == NULL) {
            row += state->copies > 1;
            continue;
        }
        if (draws[row] < 0 || !isfinite(terms[row])) {
            return RT_FAIL(error, RT_ERROR_NUMERIC,
                           "the model's logits are not finite; check the weights");
        }
        const int32_t token = state->model.first_token + draws[row];
        sequence->tokens[sequence->length++] = token;
        sequence->entropy += (-terms[row++] - sequence->entropy) / ++sequence->drawn;
        if (token == state->model.end_token || sequence->length == sequence->limit) {
            state->slots[slot] = NULL;
            state->running--;
            if (sequence->done != NULL) {
                *sequence->done = true;
            }
        }
    }
    return RT_OK;
}

rt_status decode_advance(void *context, rt_error *error) {
    decode_state *state = context;
    RT_TRY(state->waiting.failed ? RT_FAIL_MEMORY(error) : RT_OK);
    if (state->running == 0) {
        state->slots_used = 0;
        RT_TRY(fit_waiting(state, error));
    }
    /* Starting sequences takes a pass over the weights, so wait for a quarter of the slots. */
    RT_TRY(4 * state->running <= 3 * state->slot_count ? take_slots(state, error) : RT_OK);
    const bool is_prompt = has_prompts(state);
    const int64_t rows = add_rows(state, is_prompt);
    RT_TRY(run_step(state, rows, is_prompt, error));
    if (state->work != NULL) {
        count_work(state, rows, is_prompt);
    }
    return is_prompt ? RT_OK : take_draws(state, error);
}

void decode_add(decode_state *state, decode_sequence *next) {
    buffer_add(&state->waiting, (const void *)&next, sizeof(decode_sequence *));
}

bool decode_admit(void *context, record *next) {
    decode_state *state = context;
    if (state->running + waiting_count(state) == state->batch) {
        return false;
    }
    decode_sequence *sequence = next->data;
    sequence->done = &next->done;
    decode_add(state, sequence);
    return true;
}

rt_status decode_finish(decode_state *state, rt_error *error) {
    do {
        RT_TRY(decode_advance(state, error));
    } while (state->running + waiting_count(state) > 0);
    return RT_OK;
}

void decode_free(decode_state *state) {
    drop_cache(state);
    buffer_free(&state->waiting);
    buffers_free(state->buffers, BUFFER_COUNT);
}
