/* rt generate: formulas from the prior, near a material, or between two. */
#include "context.h"
#include "driver/seed.h"
#include "layers/noise.h"

#include <inttypes.h>
#include <stdlib.h>

static const rt_option option_count =
    RT_OPTION("count", .letter = 'n', .type = RT_OPTION_INTEGER, .placeholder = "N",
              .fallback = "100", .least = 1, .most = 0x1p53, .help = "how many formulas");
static const rt_option option_near = RT_OPTION(
    "near", .placeholder = "FORMULA", .help = "draw round this one's latent, not from the prior");
static const rt_option option_between =
    RT_OPTION("between", .placeholder = "FORMULA,FORMULA",
              .help = "go in even steps from one's latent to the other's");
static const rt_option option_spread =
    RT_OPTION("spread", .type = RT_OPTION_NUMBER, .placeholder = "X", .most = 1e6,
              .help = "the noise on each number of the latent; by default 1, and 0 with --between");

static const result_field fields[] = {{"id", .type = RT_FIELD_TEXT},
                                      {"formula", .type = RT_FIELD_TEXT},
                                      {"valid", .type = RT_FIELD_I64},
                                      {"new", .type = RT_FIELD_TEXT},
                                      {0}};

typedef struct entry {
    decoded_formula decoded;
    float latent[];
} entry;

typedef struct generator {
    task_context shared;
    uint64_t total;
    double spread;
    float *ends;     /* two latents: the first record's centre, and the last's */
    uint64_t *known; /* hashes, sorted */
    size_t known_count;
} generator;

static rt_status read_record(void *context, record *next, bool *end, rt_error *error) {
    (void)error;
    const generator *state = context;
    const decode_state *decoder = &state->shared.model.decoder;
    const int64_t width = decoder->model.latent_width;
    const uint64_t index = next->index;
    const double along = state->total > 1 ? (double)index / (double)(state->total - 1) : 0.5;
    entry *item = next->data;
    for (int64_t i = 0; i < width; i++) {
        const rt_philox_words noise =
            noise_words(decoder->sampler.seed, NOISE_LATENTS, (uint64_t)i, index, index >> 32);
        item->latent[i] = (float)((1 - along) * state->ends[i] + along * state->ends[width + i] +
                                  state->spread * noise_normal(noise.word));
    }
    decoded_start(&item->decoded, item->latent, index);
    *end = index == state->total;
    return RT_OK;
}

static int by_value(const void *a, const void *b) {
    return (*(const uint64_t *)a > *(const uint64_t *)b) -
           (*(const uint64_t *)a < *(const uint64_t *)b);
}

static void emit(void *context, const record *finished, result_sink *out) {
    const generator *state = context;
    const decoded_formula *decoded = finished->data;
    const formula_text written = formula_text_of(decoded->tokens);
    formula found;
    const bool is_valid = decoded->tokens[decoded->sequence.length - 1] == TOKEN_END &&
                          formula_parse(written.text, &found) == NULL;
    const char *is_new = "";
    if (is_valid && state->known_count > 0) {
        is_new = bsearch(&(uint64_t){formula_hash(&found)}, state->known, state->known_count,
                         sizeof *state->known, by_value) == NULL
                     ? "1"
                     : "0";
    }
    char id[24];
    snprintf(id, sizeof id, "%" PRIu64, finished->index);
    results_add(out,
                (result_value[]){
                    {.text = id}, {.text = written.text}, {.integer = is_valid}, {.text = is_new}});
}

static rt_status sort_known(generator *state, rt_error *error) {
    buffer list = {0};
    task_context *shared = &state->shared;
    rt_status status = read_known(shared->model.network, shared->job, &shared->rules,
                                  shared->job->observer, &list, error);
    state->known_count = list.size / sizeof(material);
    state->known = calloc(state->known_count + 1, sizeof *state->known);
    status = status == RT_OK && state->known == NULL ? RT_FAIL_MEMORY(error) : status;
    for (size_t i = 0; status == RT_OK && i < state->known_count; i++) {
        state->known[i] = formula_hash(&((const material *)(const void *)list.data)[i].formula);
    }
    buffer_free(&list);
    RT_TRY(status);
    qsort(state->known, state->known_count, sizeof *state->known, by_value);
    if (state->known_count == 0) {
        rt_say(shared->job->observer, RT_NOTE, "without --known, the column 'new' stays empty");
    }
    return RT_OK;
}

/* Item `index` of a list of `count`; false if the list has another number. */
static bool take_item(const char *list, int32_t index, int32_t count, char *item, size_t size) {
    const char *comma = strchr(list, ',');
    if (count == 2 ? comma == NULL || strchr(comma + 1, ',') != NULL : comma != NULL) {
        return false;
    }
    const char *start = index == 1 ? comma + 1 : list;
    snprintf(item, size, "%.*s", (int)(count == 2 ? strcspn(start, ",") : strlen(start)), start);
    return true;
}

static rt_status find_ends(generator *state, rt_error *error) {
    task_context *shared = &state->shared;
    const rt_setting near = setting_of(shared->job, &option_near);
    const rt_setting between = setting_of(shared->job, &option_between);
    const rt_setting tc = setting_of(shared->job, &option_tc);
    const rt_setting spread = setting_of(shared->job, &option_spread);
    state->spread = spread.given ? spread.number : between.given ? 0 : 1;
    if (near.given ? between.given : tc.given && !between.given) {
        return RT_FAIL(error, RT_ERROR_INPUT, "--tc goes with one of --near and --between");
    }
    const rt_setting texts = between.given ? between : near;
    const int32_t count = between.given ? 2 : 1;
    RT_TRY(texts.given ? context_find_statistics(shared, error) : RT_OK);
    for (int32_t end = 0; texts.given && end < 2; end++) {
        char text[512];
        char kelvins[128];
        material given;
        if (!take_item(texts.text, end % count, count, text, sizeof text) ||
            (tc.given && !take_item(tc.text, end % count, count, kelvins, sizeof kelvins))) {
            return RT_FAIL(error, RT_ERROR_INPUT, "%s: give %s", texts.origin,
                           count == 2
                               ? "two formulas and two Tc, as in '--between MgB2,Nb3Sn --tc 39,18'"
                               : "one formula and one Tc, with no comma");
        }
        RT_TRY(material_from(text, tc.given ? kelvins : NULL, texts.origin, &shared->rules, &given,
                             error));
        shared->model.batch[0] = &given;
        RT_TRY(runner_encode(&shared->model, 1, PART_MEAN,
                             state->ends + end * shared->model.network->sizes[SIZE_LATENT], error));
    }
    return RT_OK;
}

static rt_status generate(const rt_network *network, generator *state, rt_error *error) {
    task_context *shared = &state->shared;
    state->total = (uint64_t)setting_of(shared->job, &option_count).integer;
    RT_TRY(context_choose_rules(shared, (spool_assembly){0}, error));
    RT_TRY(context_open(shared, network, (int64_t)state->total, error));
    sampler *how = &shared->model.decoder.sampler;
    *how = sampler_of(shared->job);
    how->temperature = how->temperature < 0.01F ? 0 : how->temperature;
    state->ends = calloc(2 * (size_t)network->sizes[SIZE_LATENT], sizeof *state->ends);
    if (state->ends == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    RT_TRY(find_ends(state, error));
    RT_TRY(sort_known(state, error));
    const char *output = setting_of(shared->job, &driver_output).text;
    RT_TRY(seed_for_job(shared->job, "generate", output, &how->seed, error));
    const driver_task task = {.total = state->total,
                              .record_size = sizeof(entry) +
                                             (size_t)network->sizes[SIZE_LATENT] * sizeof(float),
                              .window = 3 * (size_t)shared->model.decoder.batch,
                              .read = read_record,
                              .admit = decode_admit,
                              .advance = decode_advance,
                              .emit = emit,
                              .files = {{.fields = fields}},
                              .seed = &how->seed};
    return context_drive(shared, task, error);
}

static rt_status run(const rt_network *network, const rt_job *job, rt_error *error) {
    generator state = {.shared = {.job = job}};
    const rt_status status = generate(network, &state, error);
    context_close(&state.shared);
    free(state.ends);
    free(state.known);
    return status;
}

const rt_task supercon_generate = {
    .size = sizeof(rt_task),
    .name = "generate",
    .summary = "generate formulas",
    .options =
        (const rt_option *const[]){
            &option_count, &driver_output, &option_near, &option_between, &option_tc,
            &option_spread, SAMPLER_TEMPERATURE("1", 1e6, "0 takes the likeliest token"),
            SAMPLER_TOP_P("1", "keep the likeliest tokens up to this probability"),
            SAMPLER_TOP_K(TOKEN_COUNT), &seed_option, &option_memory_rows, &option_known,
            &option_batch, &rules_option, DRIVER_LONG_JOB, NULL},
    .precision = RT_PRECISION_BF16,
    .run = run,
};
