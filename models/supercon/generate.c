/* rt generate: formulas from the prior, near a material, or between two. */
#include "driver/seed.h"
#include "layers/noise.h"
#include "workshop.h"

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
static const rt_option option_temperature =
    RT_OPTION("temperature", .type = RT_OPTION_NUMBER, .placeholder = "T", .fallback = "1",
              .most = 1e6, .help = "0 takes the likeliest token");
static const rt_option option_top_p =
    RT_OPTION("top_p", .type = RT_OPTION_NUMBER, .placeholder = "P", .fallback = "1", .most = 1,
              .help = "keep the likeliest tokens up to this probability");
static const rt_option option_top_k =
    RT_OPTION("top_k", .type = RT_OPTION_INTEGER, .placeholder = "K", .fallback = "0",
              .most = TOKEN_COUNT, .help = "keep this many of the likeliest tokens; 0 keeps all");

typedef struct generator {
    workshop shared;
    sampling how;
    uint64_t total;
    double spread;
    float *ends;     /* two latents: the first record's centre, and the last's */
    uint64_t *known; /* hashes, sorted */
    size_t known_count;
    spelt *results;
    bool is_csv;
} generator;

static rt_status read_record(void *context, record *next, bool *end, rt_error *error) {
    (void)error;
    *end = next->index == ((const generator *)context)->total;
    return RT_OK;
}

static rt_status advance(void *context, rt_error *error) {
    generator *state = context;
    workshop *shared = &state->shared;
    const int64_t width = shared->model.network->sizes[SIZE_LATENT];
    state->how.first_record = shared->waiting[0]->index;
    for (int64_t i = 0; i < shared->count * width; i++) {
        const uint64_t index = shared->waiting[i / width]->index;
        const double along = state->total > 1 ? (double)index / (double)(state->total - 1) : 0.5;
        const rt_philox_words noise =
            noise_words(state->how.seed, NOISE_LATENTS, (uint64_t)(i % width), index, index >> 32);
        shared->model.latents[i] =
            (float)((1 - along) * state->ends[i % width] + along * state->ends[width + i % width] +
                    state->spread * noise_normal(noise.word));
    }
    RT_TRY(runner_spell(&shared->model, shared->count, state->how, state->results, error));
    for (; shared->count > 0; shared->count--) {
        record *each = shared->waiting[shared->count - 1];
        *(spelt *)each->data = state->results[shared->count - 1];
        each->done = true;
    }
    return RT_OK;
}

static int by_value(const void *a, const void *b) {
    return (*(const uint64_t *)a > *(const uint64_t *)b) -
           (*(const uint64_t *)a < *(const uint64_t *)b);
}

static void format(void *context, const record *finished, buffer *text) {
    const generator *state = context;
    const spelt *own = finished->data;
    buffer words = {0};
    formula found;
    formula_add_text(&words, own->tokens, own->length);
    const bool is_valid = !words.failed && own->tokens[own->length - 1] == TOKEN_END &&
                          formula_parse(words.data, &found) == NULL;
    const char *is_new = "";
    if (is_valid && state->known_count > 0) {
        is_new = bsearch(&(uint64_t){formula_hash(&found)}, state->known, state->known_count,
                         sizeof *state->known, by_value) == NULL
                     ? "1"
                     : "0";
    }
    const char next = state->is_csv ? ',' : '\t';
    buffer_print(text, "%" PRIu64 "%c", finished->index, next);
    spelt_add_field(text, own, next);
    buffer_print(text, "%c%d%c%s\n", next, is_valid, next, is_new);
    text->failed = text->failed || words.failed;
    buffer_free(&words);
}

static rt_status sort_known(generator *state, rt_error *error) {
    buffer list = {0};
    rt_status status = workshop_read_known(&state->shared, &list, error);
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
        rt_say(state->shared.job->observer, RT_NOTE,
               "without --known, the column 'new' stays empty");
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
    workshop *shared = &state->shared;
    const rt_setting near = workshop_setting(shared, &option_near);
    const rt_setting between = workshop_setting(shared, &option_between);
    const rt_setting tc = workshop_setting(shared, &option_tc);
    const rt_setting spread = workshop_setting(shared, &option_spread);
    state->spread = spread.given ? spread.number : between.given ? 0 : 1;
    if (near.given ? between.given : tc.given && !between.given) {
        return RT_FAIL(error, RT_ERROR_INPUT, "--tc goes with one of --near and --between");
    }
    const rt_setting texts = between.given ? between : near;
    const int32_t count = between.given ? 2 : 1;
    RT_TRY(texts.given ? workshop_find_statistics(shared, error) : RT_OK);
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
        RT_TRY(runner_encode(&shared->model, &(const material *){&given}, 1, PART_MEAN,
                             state->ends + end * shared->model.network->sizes[SIZE_LATENT], error));
    }
    return RT_OK;
}

static rt_status generate(const rt_network *network, generator *state, rt_error *error) {
    workshop *shared = &state->shared;
    state->total = (uint64_t)workshop_setting(shared, &option_count).integer;
    state->how =
        (sampling){.temperature = (float)workshop_setting(shared, &option_temperature).number,
                   .top_p = (float)workshop_setting(shared, &option_top_p).number,
                   .top_k = workshop_setting(shared, &option_top_k).integer,
                   .copies = 1};
    shared->most = (int64_t)state->total;
    RT_TRY(workshop_choose_rules(shared, (spool_assembly){0}, error));
    RT_TRY(workshop_open(shared, network, error));
    state->ends = calloc(2 * (size_t)network->sizes[SIZE_LATENT], sizeof *state->ends);
    state->results = calloc((size_t)shared->model.capacity, sizeof *state->results);
    if (state->ends == NULL || state->results == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    RT_TRY(find_ends(state, error));
    RT_TRY(sort_known(state, error));
    const char *output = workshop_setting(shared, &driver_output).text;
    state->is_csv = rules_separator(&shared->rules, output, '\t') == ',';
    RT_TRY(seed_for_job(shared->job, "generate", output, &state->how.seed, error));
    const driver_task task = {.name = "generate",
                              .unit = "formulas",
                              .total = state->total,
                              .header = state->is_csv ? "id,formula,valid,new\n"
                                                      : "id\tformula\tvalid\tnew\n",
                              .record_size = sizeof(spelt),
                              .window = (size_t)shared->model.capacity,
                              .context = state,
                              .read = read_record,
                              .admit = workshop_admit,
                              .advance = advance,
                              .format = format,
                              .files = {{.format = state->is_csv ? "csv" : "tsv"}},
                              .seed = &state->how.seed};
    return workshop_drive(shared, NULL, task, error);
}

static rt_status run(const rt_network *network, const rt_job *job, rt_error *error) {
    generator state = {.shared = {.job = job, .task = "generate"}};
    const rt_status status = generate(network, &state, error);
    workshop_close(&state.shared);
    free(state.ends);
    free(state.known);
    free(state.results);
    return status;
}

const rt_task supercon_generate = {
    .size = sizeof(rt_task),
    .name = "generate",
    .summary = "generate formulas",
    .options =
        (const rt_option *const[]){&option_count, &driver_output, &option_near, &option_between,
                                   &option_tc, &option_spread, &option_temperature, &option_top_p,
                                   &option_top_k, &seed_option, &option_memory_rows, &option_known,
                                   &option_batch, &rules_option, DRIVER_LONG_JOB, NULL},
    .precision = RT_PRECISION_BF16,
    .run = run,
};
