#include "training/engine.h"

#include "layers/shapes.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum { OWN_INPUTS = 3, MOST_RESULTS = MOST_FIGURES + MOST_GROUPS, QUEUED_PASSES = 64 };

static rt_value stored_matrix(rt_graph *graph, const rt_stored *stored) {
    return layer_matrix(graph, rt_graph_stored(graph, stored));
}

/* The values are [1]. As one output, they take one copy from the device. */
static void add_output(rt_graph *graph, const rt_value *values, int32_t count) {
    rt_graph_output(graph, rt_join(graph, values, count, 0));
}

/* The sum of many vectors, in a few steps. `vectors` has room for one more, of padding. */
static rt_value total_of(rt_graph *graph, rt_value *vectors, int32_t count) {
    enum { WIDTH = 256 };
    int64_t length = 0;
    for (int32_t i = 0; i < count; i++) {
        length += rt_extent(graph, vectors[i], 0);
    }
    vectors[count] = layer_ramp(graph, RT_F32, 1, 0, WIDTH - length % WIDTH, 0, 0);
    const rt_value rows = rt_reshape(graph, rt_join(graph, vectors, count + 1, 0),
                                     RT_SHAPE(length / WIDTH + 1, WIDTH));
    return layer_total(graph, rt_reduce(graph, RT_BINARY_ADD, rows));
}

static void build_measure(rt_graph *graph, const rt_shape *sizes, const void *context) {
    const engine *all = context;
    rt_value figures[MOST_FIGURES];
    all->model->build(graph, sizes, &(training_pass){0}, all->model->context, figures);
    add_output(graph, figures, all->figure_count);
}

/* The output has the figures, and each group's sum of squares of the gradient so far. */
static void build_learn(rt_graph *graph, const rt_shape *sizes, const void *context) {
    const engine *all = context;
    const weight_set *trained = all->model->trained;
    training_pass pass = {.dropout = (float)all->given->dropout, .recomputes = all->recomputes};
    pass.key = rt_graph_input(graph, RT_I32, RT_SHAPE(2));
    pass.step = rt_graph_input(graph, RT_I32, RT_SHAPE(1));
    const rt_value adds = rt_graph_input(graph, RT_I32, RT_SHAPE(1));
    rt_value results[MOST_RESULTS];
    all->model->build(graph, sizes, &pass, all->model->context, results);

    const size_t count = parameter_count(trained);
    rt_value *gradients = all->values;
    rt_value *variables = all->values + count;
    for (size_t i = 0; i < count; i++) {
        variables[i] = rt_graph_stored(graph, parameter_at(trained, i)->value);
    }
    rt_graph_gradients(graph, results[0], variables, (int32_t)count, gradients);
    for (int32_t group = 0; group < MOST_GROUPS; group++) {
        rt_value *squares = variables;
        int32_t members = 0;
        for (size_t i = 0; i < count; i++) {
            const parameter *each = parameter_at(trained, i);
            if (!each->is_frozen && each->group == group) {
                squares[members++] = RT_ADD_OP(graph, RT_OP_ACCUMULATE, (.words = {0}),
                                               stored_matrix(graph, each->gradient),
                                               layer_matrix(graph, gradients[i]), adds);
            }
        }
        results[all->figure_count + group] = total_of(graph, squares, members);
    }
    add_output(graph, results, all->figure_count + MOST_GROUPS);
}

/* Its input has the settings for each group: of those that do not decay, and of those that do. */
static void build_update(rt_graph *graph, const rt_shape *sizes, const void *context) {
    const engine *all = context;
    const rt_value settings = rt_graph_input(graph, RT_F32, *sizes);
    for (size_t i = 0; i < parameter_count(all->model->trained); i++) {
        const parameter *each = parameter_at(all->model->trained, i);
        const int64_t row = 2 * each->group + (each->shape.rank > 1 || all->given->decays_vectors);
        if (!each->is_frozen) {
            RT_ADD_OP(graph, RT_OP_ADAMW, (.words = {0}), stored_matrix(graph, each->value),
                      stored_matrix(graph, each->mean), stored_matrix(graph, each->square),
                      stored_matrix(graph, each->gradient),
                      rt_slice(graph, settings, 0, row * RT_ADAMW_SETTINGS, RT_ADAMW_SETTINGS));
        }
    }
}

static const rt_shape update_sizes = {1, {(int64_t)2 * MOST_GROUPS * RT_ADAMW_SETTINGS}};

static void release_reserved(engine *all) {
    if (all->reserved != NULL && all->model->release != NULL) {
        all->model->release(all->model->context);
    }
    rt_store_destroy(all->reserved);
    all->reserved = NULL;
}

static void release_programs(engine *all) {
    rt_program_destroy(all->learn);
    rt_program_destroy(all->measure);
    rt_program_destroy(all->update);
    all->learn = all->measure = all->update = NULL;
    release_reserved(all);
}

/* Choosing the passes */

typedef struct layout {
    int64_t micro_batch;
    bool recomputes;
    double cost;
} layout;

/* Makes the programs for a layout, and sets all->bytes to what training would take with it, of
 * which *piece is the most in one buffer. Nothing is allocated on the device yet. */
static rt_status measure(engine *all, layout tried, uint64_t *piece, rt_error *error) {
    const training_task *model = all->model;
    release_programs(all);
    all->micro_batch = tried.micro_batch;
    all->recomputes = tried.recomputes;
    RT_TRY(rt_program_create(model->device, build_learn, all, &all->learn, error));
    RT_TRY(rt_program_create(model->device, build_measure, all, &all->measure, error));
    RT_TRY(rt_program_create(model->device, build_update, all, &all->update, error));
    RT_TRY(rt_store_create(model->device, "the trainer's own state", &all->reserved, error));
    uint64_t scratch[4] = {0};
    if (model->reserve != NULL) {
        RT_TRY(model->reserve(model->context, all->reserved, all->micro_batch, &scratch[3], error));
    }
    const rt_shape sizes = model->largest(model->context, all->micro_batch);
    RT_TRY(rt_program_measure(all->learn, sizes, &scratch[0], error));
    RT_TRY(rt_program_measure(all->measure, sizes, &scratch[1], error));
    RT_TRY(rt_program_measure(all->update, update_sizes, &scratch[2], error));
    /* A smaller pass can take a little more, since its values are placed otherwise. */
    *piece = scratch[0] + scratch[0] / 8;
    all->bytes = rt_store_bytes(model->trained->store) + rt_store_bytes(all->reserved) + *piece +
                 scratch[1] + scratch[2] + scratch[3];
    return RT_OK;
}

/* The largest pass comes first, or else the scratch memory would be made anew for each batch that
 * is the largest so far. */
static rt_status allocate(engine *all, rt_error *error) {
    const rt_shape sizes = all->model->largest(all->model->context, all->micro_batch);
    RT_TRY(rt_store_commit(all->reserved, error));
    RT_TRY(rt_program_prepare(all->update, update_sizes, error));
    RT_TRY(rt_program_prepare(all->learn, sizes, error));
    return rt_program_prepare(all->measure, sizes, error);
}

/* A step's time, in rows. Every pass rounds each weight and adds up each gradient, which takes as
 * long as some rows do, and recomputation adds a third to the rows. A processor is slower once a
 * pass's values leave its cache. Its figures hold for any thread count, so that all give the same
 * bytes. */
static double cost_of(const training_task *model, int64_t batch, layout tried) {
    enum { PASS_ON_A_PROCESSOR = 128, CACHED_ROWS = 4096 };
    const bool is_processor = rt_device_queue_depth(model->device) == 0;
    const double pass =
        is_processor ? PASS_ON_A_PROCESSOR : (double)rt_device_best_rows(model->device) / 4;
    const bool spills = is_processor && tried.micro_batch * model->example_rows > CACHED_ROWS;
    const double row = (tried.recomputes ? 4.0 / 3 : 1) * (spills ? 1.1 : 1);
    return ceil((double)batch / (double)tried.micro_batch) * pass +
           (double)batch * (double)model->example_rows * row;
}

static int by_cost(const void *a, const void *b) {
    const layout *x = a;
    const layout *y = b;
    return x->cost != y->cost ? (x->cost > y->cost) - (x->cost < y->cost)
                              : x->recomputes - y->recomputes;
}

enum { MOST_LAYOUTS = 2 * 64 };

/* Those that the options allow, from the best down. Another micro-batch would change the rounding
 * of a resumed run, so it keeps its own at any price. */
static size_t list_layouts(const engine *all, int64_t usual, layout layouts[MOST_LAYOUTS]) {
    const recipe *given = all->given;
    const uint64_t examples = all->model->examples[SET_TRAINING];
    const int64_t batch = (uint64_t)given->batch < examples ? given->batch : (int64_t)examples;
    const int64_t wanted = given->micro_batch > 0 ? given->micro_batch : usual > 0 ? usual : batch;
    size_t count = 0;
    for (int64_t size = wanted < batch ? wanted : batch;; size = (size + 1) / 2) {
        for (int32_t recomputes = given->recompute == CHOICE_YES;
             recomputes <= (given->recompute != CHOICE_NO); recomputes++) {
            layout *next = &layouts[count++];
            *next = (layout){size, recomputes == 1, 0};
            next->cost = size == usual ? 0 : cost_of(all->model, batch, *next);
        }
        if (size <= 1 || given->micro_batch > 0) {
            break;
        }
    }
    qsort(layouts, count, sizeof *layouts, by_cost);
    return count;
}

/* By a dry run. If the layout does not fit, `error` says why. */
static rt_status check_fit(engine *all, layout tried, uint64_t room, bool *fits, rt_error *error) {
    uint64_t piece;
    RT_TRY(measure(all, tried, &piece, error));
    const uint64_t largest = rt_device_largest_buffer(all->model->device);
    const bool has_room = all->bytes <= room;
    *fits = has_room && piece <= largest;
    if (*fits) {
        return RT_OK;
    }
    char texts[2][RT_SIZE_TEXT];
    rt_error_set(error, RT_ERROR_MEMORY,
                 "training would take %s%s with a micro-batch of %" PRId64 ", but only %s is %s",
                 rt_size_text(has_room ? piece : all->bytes, texts[0]),
                 has_room ? " in one piece" : "", all->micro_batch,
                 rt_size_text(has_room ? largest : room, texts[1]), has_room ? "allowed" : "free");
    return RT_OK;
}

/* A device may refuse memory that it called free. A shortage that passes must not change the
 * rounding, so a layout gets two tries. The last failure is the one that is reported. */
static rt_status choose(engine *all, int64_t usual, rt_error *error) {
    layout layouts[MOST_LAYOUTS];
    const size_t count = list_layouts(all, usual, layouts);
    uint64_t room = rt_device_room(all->model->device);
    bool has_weights = false;
    for (size_t attempt = 0; attempt < 2 * count; attempt++) {
        bool fits;
        RT_TRY(check_fit(all, layouts[attempt / 2], room, &fits, error));
        if (!fits) {
            attempt |= 1;
            continue;
        }
        RT_TRY(has_weights ? RT_OK : rt_store_commit(all->model->trained->store, error));
        has_weights = true;
        const rt_status status = allocate(all, error);
        if (status != RT_ERROR_MEMORY) {
            return status;
        }
        if (attempt % 2 == 1) {
            all->was_refused = true;
            room = all->bytes - 1;
        }
    }
    return RT_ERROR_MEMORY;
}

rt_status engine_open(engine *made, const training_task *model, const recipe *given, int64_t usual,
                      rt_error *error) {
    *made = (engine){.model = model, .given = given};
    while (model->figures[made->figure_count] != NULL) {
        made->figure_count++;
    }
    RT_TRY(weights_check(model->trained, error));
    made->values = calloc(2 * parameter_count(model->trained) + 1, sizeof *made->values);
    if (made->values == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    RT_TRY(rt_inbox_create(model->device, sizeof(float[QUEUED_PASSES][MOST_RESULTS]), &made->inbox,
                           error));
    return choose(made, usual, error);
}

void engine_close(engine *all) {
    release_programs(all);
    rt_inbox_destroy(all->inbox);
    free(all->values);
}

/* Steps */

/* Its results will be row `place` of the inbox. */
static rt_status start_pass(engine *all, const training_batch *batch, size_t place,
                            rt_error *error) {
    pass_inputs own = {.count = 0};
    RT_TRY(all->model->prepare(all->model->context, batch, &own, error));
    const int32_t step = (int32_t)batch->step;
    const int32_t adds = batch->first > 0;
    rt_source inputs[OWN_INPUTS + MOST_TRAINING_INPUTS] = {
        {&batch->seed, sizeof batch->seed}, {&step, sizeof step}, {&adds, sizeof adds}};
    const size_t first = batch->learns ? OWN_INPUTS : 0;
    memcpy(inputs + first, own.items, sizeof own.items);
    all->flops += batch->learns ? 3 * own.flops : 0;
    return rt_program_post(batch->learns ? all->learn : all->measure, own.sizes, inputs,
                           first + own.count, all->inbox, place * sizeof(float[MOST_RESULTS]),
                           error);
}

static rt_status finish_passes(const engine *all, size_t count, bool learns, batch_result *result,
                               rt_error *error) {
    const void *arrived;
    RT_TRY(rt_inbox_wait(all->inbox, &arrived, error));
    for (size_t pass = 0; pass < count; pass++) {
        const float *numbers = (const float *)arrived + pass * MOST_RESULTS;
        for (int32_t i = 0; i < all->figure_count; i++) {
            result->figures[i] += numbers[i];
        }
        for (int32_t i = 0; learns && i < MOST_GROUPS; i++) {
            result->norms[i] = sqrt((double)numbers[all->figure_count + i]);
        }
    }
    return RT_OK;
}

/* The host prepares each pass while the device runs the one before. */
rt_status engine_run(engine *all, training_batch batch, batch_result *result, rt_error *error) {
    *result = (batch_result){.norms = {0}};
    size_t queued = 0;
    for (batch.first = 0; batch.first < batch.count; batch.first += batch.taken) {
        const int64_t left = batch.count - batch.first;
        batch.taken = left < all->micro_batch ? left : all->micro_batch;
        if (all->model->take != NULL) {
            batch.taken = all->model->take(all->model->context, &batch, all->micro_batch);
        }
        RT_TRY(start_pass(all, &batch, queued++, error));
        if (queued == QUEUED_PASSES || batch.first + batch.taken == batch.count) {
            RT_TRY(finish_passes(all, queued, batch.learns, result, error));
            queued = 0;
        }
    }
    return RT_OK;
}

/* Both of Adam's corrections for its cold start go into the rate and epsilon. */
rt_status engine_update(engine *all, const batch_result *result, int64_t step, double rate,
                        rt_error *error) {
    const recipe *given = all->given;
    const double mean_filled = 1 - pow(given->betas[0], (double)step + 1);
    const double root_filled = sqrt(1 - pow(given->betas[1], (double)step + 1));
    float settings[2 * MOST_GROUPS][RT_ADAMW_SETTINGS];
    for (int32_t row = 0; row < 2 * MOST_GROUPS; row++) {
        const double decay = row % 2 == 1 ? given->decay : 0;
        float *own = settings[row];
        own[RT_ADAMW_SCALE] =
            given->clip > 0 ? (float)fmin(1, given->clip / (result->norms[row / 2] + 1e-6)) : 1;
        own[RT_ADAMW_PENALTY] = given->is_adam ? (float)decay : 0;
        own[RT_ADAMW_MEAN_SHARE] = (float)(1 - given->betas[0]);
        own[RT_ADAMW_SQUARE_SHARE] = (float)(1 - given->betas[1]);
        own[RT_ADAMW_KEEP] = given->is_adam ? 1 : (float)(1 - rate * decay);
        own[RT_ADAMW_RATE] = (float)(rate * root_filled / mean_filled);
        own[RT_ADAMW_EPSILON] = (float)(given->epsilon * root_filled);
    }
    return rt_program_run(all->update, update_sizes, &(rt_source){settings, sizeof settings}, 1,
                          NULL, 0, error);
}
