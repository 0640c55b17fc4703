/* rt train for a token model: transformers' head on a sequence's first row, with the encoder frozen
 * or updated by LoRA. */
#include "tokens/fine_tune.h"

#include "driver/standard_input.h"
#include "json_text.h"

#include <inttypes.h>
#include <math.h>

/* The recipe's, with other defaults */
static const rt_option option_epochs =
    RT_OPTION("epochs", .type = RT_OPTION_INTEGER, .placeholder = "N", .least = 1,
              .most = INT32_MAX, .help = "how often to go through the data; 20, or 5 with LoRA");
static const rt_option option_rate =
    RT_OPTION("rate", .type = RT_OPTION_NUMBER, .placeholder = "X", .fallback = "5e-4", .most = 1e6,
              .help = "the learning rate at its peak");
static const rt_option option_validation =
    RT_OPTION("validation", .type = RT_OPTION_NUMBER, .placeholder = "X", .fallback = "0.2",
              .most = 0.9, .help = "the share of the positions or sequences to hold out");
enum { HEAD_EPOCHS = 20, LORA_EPOCHS = 5 };

/* Running the encoder */

void tuner_add(const fine_tuner *tuner, token_batch *batch, const int32_t *tokens, int32_t count) {
    const int32_t framed = network_frame(tuner->network, tokens, count, tuner->framed);
    token_batch_pick(batch, token_batch_add(batch, tuner->framed, framed, 0, 0), 0);
}

int64_t tuner_budget(const fine_tuner *tuner) {
    enum { FEWEST_TOKENS = 1024 };
    const int64_t best = rt_device_best_rows(tuner->network->device);
    return best > FEWEST_TOKENS ? best : FEWEST_TOKENS;
}

rt_status tuner_progress(const fine_tuner *tuner, size_t done, size_t total, rt_error *error) {
    const rt_observer *observer = tuner->job->observer;
    if (observer->progress == NULL || tuner->job->dry_run != NULL ||
        observer->progress(observer->context, done, total, "sequences")) {
        return RT_OK;
    }
    rt_say(observer, RT_NOTICE,
           "stopped; the same command with --resume keeps any steps that were saved");
    return RT_FAIL(error, RT_ERROR_CANCELLED, "stopped");
}

static token_batch batch_of_states(const kit_network *network) {
    return (token_batch){network, .request = {(int32_t)network->layers, .picks = PICK_STATES}};
}

rt_status tuner_encode(fine_tuner *tuner, const labelled_row *rows, size_t count, size_t stride,
                       bool is_adapted, float *states, rt_error *error) {
    const size_t width = (size_t)tuner->network->width;
    token_batch batch = batch_of_states(tuner->network);
    rt_status status = RT_OK;
    for (size_t first = 0, end = 0; status == RT_OK && first < count; first = end) {
        for (int64_t tokens = 0; end < count && tokens < tuner_budget(tuner); end++) {
            const labelled_row *row = &rows[end * stride];
            tuner_add(tuner, &batch,
                      row->line > 0 ? labelled_tokens(&tuner->data, row) : tuner->data.wild_type,
                      row->count);
            tokens += row->count;
        }
        lora_use(is_adapted ? &tuner->adapters : NULL);
        status = token_batch_run(&batch, error);
        lora_use(NULL);
        if (status == RT_OK) {
            memcpy(states + first * width, token_batch_picked(&batch, 0),
                   (end - first) * width * sizeof *states);
            status = tuner_progress(tuner, end, count, error);
        }
    }
    token_batch_free(&batch);
    return status;
}

/* Standardising */

/* A channel that hardly varies is not scaled up to match the rest. */
static void standardise_states(const fine_tuner *tuner, const float *states, size_t count) {
    const size_t width = (size_t)tuner->network->width;
    double typical = 0;
    for (size_t channel = 0; channel < width; channel++) {
        double sum = 0;
        double squares = 0;
        for (size_t i = 0; i < count; i++) {
            sum += (double)states[i * width + channel];
        }
        for (size_t i = 0; i < count; i++) {
            squares += pow((double)states[i * width + channel] - sum / (double)count, 2);
        }
        tuner->centre[channel] = (float)(sum / (double)count);
        tuner->factor[channel] = (float)(squares / (double)count);
        typical += squares / (double)count / (double)width;
    }
    for (size_t channel = 0; channel < width; channel++) {
        const double variance = ((double)tuner->factor[channel] + typical) / 2;
        tuner->factor[channel] = variance > 1e-12 ? (float)(1 / sqrt(variance)) : 1;
    }
}

static void standardise_labels(fine_tuner *tuner) {
    const size_t count = tuner->data.counts[ROWS_TRAINING];
    double squares = 0;
    for (size_t i = 0; i < count; i++) {
        tuner->label_mean += (double)tuner->data.rows[i].label / (double)count;
    }
    for (size_t i = 0; i < count; i++) {
        squares += pow((double)tuner->data.rows[i].label - tuner->label_mean, 2);
    }
    tuner->label_spread = sqrt(squares / (double)count);
}

/* A frozen encoder runs once on every row. With LoRA, a sample gives the states' spread. */
static rt_status set_up(void *context, rt_error *error) {
    enum { SAMPLE = 32 };
    fine_tuner *tuner = context;
    const size_t *counts = tuner->data.counts;
    const size_t width = (size_t)tuner->network->width;
    const size_t training = counts[ROWS_TRAINING];
    const size_t sampled = tuner->has_lora && training > SAMPLE ? SAMPLE : training;
    const size_t count =
        tuner->has_lora ? sampled : training + counts[ROWS_VALIDATION] + counts[ROWS_TEST];
    tuner->states = calloc(count * width, sizeof *tuner->states);
    tuner->centre = calloc(width, sizeof *tuner->centre);
    tuner->factor = calloc(width, sizeof *tuner->factor);
    if (tuner->states == NULL || tuner->centre == NULL || tuner->factor == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    RT_TRY(tuner_encode(tuner, tuner->data.rows, count, training / sampled, false, tuner->states,
                        error));
    standardise_states(tuner, tuner->states, sampled);
    standardise_labels(tuner);
    return RT_OK;
}

/* The loss. With LoRA a pass's sizes are its token_batch's, and else its rows. */

static int64_t examples_in(const fine_tuner *tuner, const rt_shape *sizes) {
    return tuner->has_lora ? sizes->extent[SIZE_PICKS] : sizes->extent[0];
}

static rt_value states_of(rt_graph *graph, const rt_shape *sizes, const training_pass *pass,
                          const fine_tuner *tuner) {
    if (!tuner->has_lora) {
        return rt_graph_input(graph, RT_F32, RT_SHAPE(sizes->extent[0], tuner->network->width));
    }
    lora_use((lora_set *)&tuner->adapters);
    const rt_value states = token_batch_states(graph, sizes, tuner->pass, pass->recomputes);
    lora_use(NULL);
    return states;
}

static void build(rt_graph *graph, const rt_shape *sizes, training_pass *pass, const void *context,
                  rt_value *figures) {
    const fine_tuner *tuner = context;
    const rt_shape rows = RT_SHAPE(examples_in(tuner, sizes));
    const rt_shape channels = RT_SHAPE(tuner->network->width);
    const bool classifies = tuner->data.classes > 0;
    rt_value x = states_of(graph, sizes, pass, tuner);
    const rt_value targets = rt_graph_input(graph, classifies ? RT_I32 : RT_F32, rows);
    const rt_value shares = rt_graph_input(graph, RT_F32, rows);
    pass->ids = rt_graph_input(graph, RT_I32, rows);
    const rt_value centre = rt_graph_input(graph, RT_F32, channels);
    const rt_value factor = rt_graph_input(graph, RT_F32, channels);

    x = rt_subtract(graph, x,
                    tuner_follows_wild_type(tuner) ? rt_slice(graph, x, 0, 0, 1) : centre);
    x = layer_dropout(graph, pass, rt_multiply(graph, x, factor));
    const rt_value logits = classifier_logits(graph, &tuner->head, x);
    rt_value losses;
    if (classifies) {
        losses = rt_unary(graph, RT_UNARY_NEGATE, rt_log_probability(graph, logits, targets));
    } else {
        const rt_value errors = rt_subtract(graph, rt_reshape(graph, logits, rows), targets);
        losses = rt_multiply(graph, errors, errors);
    }
    figures[0] = layer_total(graph, rt_multiply(graph, losses, shares));
}

static rt_shape largest(const void *context, int64_t examples) {
    const fine_tuner *tuner = context;
    if (!tuner->has_lora) {
        return RT_SHAPE(examples);
    }
    const int64_t sequences = examples + tuner_follows_wild_type(tuner);
    const int64_t length =
        tuner->data.longest + (tuner->network->start >= 0) + (tuner->network->end >= 0);
    return token_batch_sizes(tuner->pass,
                             RT_SHAPE(sequences * length, 0, sequences, sequences, length));
}

/* A row with no share is padding, or the wild type. */
static void add_target(fine_tuner *tuner, float label, float share, int32_t id) {
    const int32_t number = tuner->data.classes > 0 ? (int32_t)label : 0;
    const float standard = (float)(((double)label - tuner->label_mean) / tuner->label_spread);
    buffer_add(&tuner->inputs[TUNE_TARGETS],
               tuner->data.classes > 0 ? (const void *)&number : (const void *)&standard,
               sizeof standard);
    buffer_add(&tuner->inputs[TUNE_SHARES], &share, sizeof share);
    buffer_add(&tuner->inputs[TUNE_IDS], &id, sizeof id);
}

static void add_blank_target(fine_tuner *tuner) {
    add_target(tuner, tuner->data.classes > 0 ? 0 : (float)tuner->label_mean, 0, -1);
}

static rt_status prepare(void *context, const training_batch *batch, pass_inputs *inputs,
                         rt_error *error) {
    fine_tuner *tuner = context;
    const labelled_table *data = &tuner->data;
    const size_t width = (size_t)tuner->network->width;
    const bool has_wild_type = tuner_follows_wild_type(tuner);
    token_batch_clear(tuner->pass);
    if (has_wild_type) {
        tuner_add(tuner, tuner->pass, data->wild_type, data->longest);
        add_blank_target(tuner);
    }
    for (int64_t i = batch->first; i < batch->first + batch->taken; i++) {
        const labelled_row *row = labelled_rows(data, (row_set)batch->set) + batch->examples[i];
        if (tuner->has_lora) {
            tuner_add(tuner, tuner->pass, labelled_tokens(data, row), row->count);
        } else {
            buffer_add(&tuner->inputs[TUNE_STATES],
                       tuner->states + (size_t)(row - data->rows) * width, width * sizeof(float));
        }
        add_target(tuner, row->label, 1 / (float)batch->count, (int32_t)i);
    }
    inputs->sizes = RT_SHAPE(batch->taken);
    inputs->flops = 2 * (double)batch->taken * (double)width * (double)width;
    if (tuner->has_lora) {
        /* The trainer counts three products for each, and a frozen weight has two. */
        inputs->flops += token_batch_flops(tuner->pass) * 2 / 3;
        RT_TRY(token_batch_seal(tuner->pass, &inputs->sizes, inputs->items, error));
        inputs->count = IN_COUNT;
    }
    for (int64_t i = batch->taken + has_wild_type; i < examples_in(tuner, &inputs->sizes); i++) {
        add_blank_target(tuner);
    }
    const int32_t first = tuner->has_lora ? TUNE_TARGETS : TUNE_STATES;
    RT_TRY(buffers_hand_over(tuner->inputs + first, TUNE_INPUTS - first,
                             inputs->items + inputs->count, error));
    inputs->count += (size_t)(TUNE_INPUTS - first);
    inputs->items[inputs->count++] = (rt_source){tuner->centre, width * sizeof(float)};
    inputs->items[inputs->count++] = (rt_source){tuner->factor, width * sizeof(float)};
    return RT_OK;
}

static rt_status publish(void *context, const training_folder *folder, rt_error *error) {
    fine_tuner *tuner = context;
    RT_TRY(tuner_save(tuner, folder, error));
    return tuner_evaluate(tuner, folder, error);
}

static rt_status report(void *context, buffer *text, rt_error *error) {
    const buffer *findings = &((const fine_tuner *)context)->findings;
    buffer_add(text, findings->data, findings->size);
    return findings->failed ? RT_FAIL_MEMORY(error) : RT_OK;
}

/* Starting */

static rt_status read_options(fine_tuner *tuner, rt_error *error) {
    const rt_job *job = tuner->job;
    recipe *options = &tuner->options;
    RT_TRY(recipe_read(job, tuner->network->precision, options, error));
    RT_TRY(adapters_read(job, &tuner->adapters, error));
    tuner->has_lora = !tuner->adapters.is_placeholder;
    if (!recipe_setting(job, &option_epochs).given) {
        options->epochs = tuner->has_lora ? LORA_EPOCHS : HEAD_EPOCHS;
    }
    return RT_OK;
}

static rt_status read_base(fine_tuner *tuner, rt_error *error) {
    const kit_network *network = tuner->network;
    const kit_weights *weights = network->weights;
    if (!weights->is_frozen) {
        return RT_FAIL(error, RT_ERROR_INPUT, "to train a model, load it for the task 'train'");
    }
    if (network->is_causal) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "this %s model is causal, so its first row knows nothing of a sequence",
                       network->name);
    }
    const bool is_parsed = json_text_parse(weights->config, strlen(weights->config), 0,
                                           &tuner->base_config, NULL) == RT_OK;
    return is_parsed ? RT_OK : RT_FAIL_MEMORY(error);
}

/* peft takes no adapter without an update, so a head alone gets one that is zero. */
static rt_status declare_weights(fine_tuner *tuner, rt_error *error) {
    const kit_network *network = tuner->network;
    const char *type = json_string_value(json_object_get(tuner->base_config, "model_type"));
    const bool is_bert = network->classifier->sequence_kind == HEAD_BERT_SEQUENCE;
    RT_TRY(weights_open_trained(network->device, network->precision, &tuner->trained, error));
    tuner->head =
        classifier_declare(tuner->trained, is_bert ? HEAD_BERT_SEQUENCE : HEAD_ESM_SEQUENCE,
                           tuner->data.classes > 0 ? tuner->data.classes : 1, network->width);
    lora_set *adapters = &tuner->adapters;
    adapters->trained = tuner->trained;
    adapters->body = is_bert ? "bert." : type != NULL && strcmp(type, "esm") == 0 ? "esm." : "";
    return adapters_declare(adapters, tuner->pass, error);
}

/* Only a run with a folder can be resumed, so only it reads the base's files for their digest. */
static rt_status identify(fine_tuner *tuner, json_t **identity, rt_error *error) {
    rt_provenance base = {.size = sizeof base, .weights_digest = "", .config_digest = ""};
    RT_TRY(tuner->options.output != NULL ? rt_job_provenance(tuner->job, &base, error) : RT_OK);
    tuner->base = base.model_path;
    *identity = json_pack("{s[ss] ss}", "model", base.weights_digest, base.config_digest, "data",
                          tuner->data.digest);
    return adapters_record(&tuner->adapters, *identity) ? RT_OK : RT_FAIL_MEMORY(error);
}

static rt_status train(fine_tuner *tuner, training_task *task, rt_error *error) {
    const labelled_table *data = &tuner->data;
    RT_TRY(read_options(tuner, error));
    RT_TRY(read_base(tuner, error));
    RT_TRY(labelled_read(tuner->network, &tuner->options, tuner->job, &tuner->data, error));
    tuner->framed = malloc(((size_t)data->longest + 2) * sizeof *tuner->framed);
    RT_TRY(tuner->framed != NULL ? declare_weights(tuner, error) : RT_FAIL_MEMORY(error));
    RT_TRY(identify(tuner, &task->identity, error));
    double length = 0;
    for (size_t i = 0; i < data->counts[ROWS_TRAINING]; i++) {
        length += data->rows[i].count / (double)data->counts[ROWS_TRAINING];
    }
    task->trained = tuner->trained;
    task->examples[SET_TRAINING] = data->counts[ROWS_TRAINING];
    task->examples[SET_VALIDATION] = data->counts[ROWS_VALIDATION];
    task->example_rows = tuner->has_lora ? llround(length) : 1;
    task->spare_examples = tuner_follows_wild_type(tuner);
    return trainer_run(task, &tuner->options, tuner->job, error);
}

static rt_status run(const rt_network *loaded, const rt_job *job, rt_error *error) {
    token_batch pass = batch_of_states(kit_network_of(loaded));
    fine_tuner tuner = {.network = pass.network, .job = job, .pass = &pass};
    training_task task = {.context = &tuner,
                          .device = pass.network->device,
                          .figures = (const char *const[]){"loss", NULL},
                          .weights_file = "kept.safetensors",
                          .set_up = set_up,
                          .build = build,
                          .largest = largest,
                          .prepare = prepare,
                          .publish = publish,
                          .report = report};
    const rt_status status = train(&tuner, &task, error);
    json_decref(task.identity);
    json_decref(tuner.base_config);
    token_batch_free(&pass);
    lora_free(&tuner.adapters);
    weights_destroy(tuner.trained);
    labelled_free(&tuner.data);
    buffers_free(tuner.inputs, TUNE_INPUTS);
    buffer_free(&tuner.findings);
    free(tuner.states);
    free(tuner.centre);
    free(tuner.factor);
    free(tuner.framed);
    return status;
}

/* Steps of LoRA on random sequences with random labels */
static rt_status benchmark_input(const rt_network *loaded, const rt_benchmark_input *to,
                                 rt_error *error) {
    enum { LENGTH = 254, BATCHES = 4 };
    const kit_network *network = kit_network_of(loaded);
    if (to->is_given(to, "data")) {
        return RT_OK;
    }
    const int64_t batch = standard_count(network->device, 2);
    const int64_t length = network_longest(network) < LENGTH ? network_longest(network) : LENGTH;
    RT_TRY(standard_give_number(to, "batch", batch, error));
    RT_TRY(standard_give_number(to, "lora_rank", 8, error));
    RT_TRY(standard_give_number(to, "validation", 0, error));
    buffer text = {0};
    buffer_print(&text, "sequence,label\n");
    for (int64_t i = 0; i < BATCHES * batch; i++) {
        standard_letters_add(&text, network_molecule(network)->standard_letters, (uint64_t)i,
                             length);
        buffer_print(&text, ",%" PRIu64 ".5\n", standard_draw((uint64_t)i, LENGTH, 1000));
    }
    return standard_give(to, "data", true, &text, error);
}

const rt_task kit_train = {
    .size = sizeof(rt_task),
    .name = "train",
    .summary = "fit a head, or a head and LoRA, to labelled sequences or mutants",
    .options = (const rt_option *const[]){&train_data, &train_output, LABELLED_OPTIONS,
                                          ADAPTER_OPTIONS, &option_epochs, &option_rate,
                                          &option_validation, RECIPE_COMMON_OPTIONS, NULL},
    .precision = RT_PRECISION_BF16,
    .benchmark_input = benchmark_input,
    .run = run,
};
