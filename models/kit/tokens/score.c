/* rt score by masking. A mutant's score is a sum over its sites, each read from a pass of the
 * model: over the wild type as it is, with that site masked, or with all the mutant's sites masked.
 * Mutants that need the same pass share it. */
#include "driver/driver.h"
#include "driver/rules.h"
#include "driver/skips.h"
#include "formats/digest.h"
#include "formats/names.h"
#include "tokens/batcher.h"
#include "tokens/heatmap.h"

#include <inttypes.h>
#include <math.h>

static const rt_option option_mutants =
    RT_OPTION("mutants", .placeholder = "TABLE", .aliases = "dms_input", .record_fields = "mutant",
              .help = "with a column of A24G or A24G:L30P; without it, every substitution");
static const rt_option option_column =
    RT_OPTION("column", .placeholder = "NAME", .aliases = "mutation_col",
              .help = "that column's header, if rt does not find it");
static const rt_option option_offset =
    RT_OPTION("offset", .type = RT_OPTION_INTEGER, .placeholder = "N", .fallback = "1",
              .least = -1e8, .most = 1e8, .aliases = "offset_idx",
              .help = "the number that the table gives the first residue");
static const rt_option option_method = RT_OPTION(
    "method", .type = RT_OPTION_WORD, .placeholder = "masked|masked-each|wild-type",
    .fallback = "masked", .words = "masked|masked-each|wild-type|masked-marginals|wt-marginals",
    .aliases = "scoring_strategy",
    .help = "hide a mutant's sites together, one at a time, or not at all");
static const rt_option option_long =
    RT_OPTION("long", .type = RT_OPTION_WORD, .fallback = "whole", .words = "whole|window",
              .help = "window gives the model only the trained length around the sites");
static const rt_option option_output = DRIVER_OUTPUT("dms_output");
static const rt_option option_heatmap =
    RT_OPTION("heatmap", .is_output = true, .placeholder = "FILE.svg",
              .help = "draw the single substitutions");

enum {
    MOST_IN_FLIGHT = 1 << 15 /* rows in the driver's care at once; nineteen may share a encoding */
};

/* In the order of the option's first words */
typedef enum method { MASKED, MASKED_EACH, WILD_TYPE } method;

/* Where a site's logits are. An unchanged site adds nothing to the score, and may have no pass. */
typedef struct site_logits {
    encoding *from;
    int32_t row;
} site_logits;

typedef struct entry {
    mutant given;
    site_logits *logits; /* for each site; NULL for the wild type, or if the row is skipped */
} entry;

typedef struct scorer {
    const kit_network *network;
    single_sequence wild_type;
    mutants input;
    skips skipped;
    method method;
    rule_set rules;
    tiling cut;         /* its size is that of every encoding */
    encoding **windows; /* of the wild type; kept, so that a row need not look its pass up */
    bool *is_costed;    /* for each site, or each window: a row has paid for its encoding */
    batcher *batches;
    int32_t *tokens;
    uint64_t usable;
    uint64_t last_sites; /* a hash of those of the row before */
    heatmap map;         /* with no scores if it is not wanted */
    buffer header;
} scorer;

static const char *method_of(const scorer *state) {
    return (const char *const[]){"masked", "masked-each", "wild-type"}[state->method];
}

static record_source source_in_messages(const scorer *state) {
    return state->input.from.path != NULL ? state->input.from : source_file(state->wild_type.id);
}

static bool is_cut(const scorer *state) { return state->cut.count > 1; }

/* Whether a mutant's sites are read from one pass, which is centred on them */
static bool has_joint_pass(const scorer *state) {
    return state->method == MASKED ||
           (state->method == WILD_TYPE && is_cut(state) && state->rules.are_first);
}

/* Rules 1 took a site that is written as unchanged for one of the mutant's. */
static bool counts(const scorer *state, substitution site) {
    return site.from != site.to || state->rules.are_first;
}

/* Shards are cut by these costs, so a change to them parts a job from its earlier shards. */
static uint64_t cost_of(scorer *state, const mutant *given) {
    enum { ROWS_A_PASS_COSTS = 10000 };
    uint64_t passes = 0;
    if (state->method == MASKED) {
        const uint64_t before = state->last_sites;
        state->last_sites = 0;
        for (int32_t i = 0; i < given->count; i++) {
            const uint64_t so_far[] = {state->last_sites, (uint64_t)given->sites[i].index};
            state->last_sites = hash_of(so_far, sizeof so_far);
        }
        passes = state->last_sites != before;
    } else if (state->method == MASKED_EACH || (is_cut(state) && !state->rules.are_first)) {
        for (int32_t i = 0; i < given->count; i++) {
            const int32_t index = given->sites[i].index;
            bool *is_costed =
                &state->is_costed[state->method == WILD_TYPE ? tiling_find(state->cut, index)
                                                             : index];
            passes += !*is_costed;
            *is_costed = true;
        }
    }
    return passes > 0 ? passes * ROWS_A_PASS_COSTS : 1;
}

static encoding_input input_from(const scorer *state, int32_t start) {
    const int32_t count = network_frame(state->network, state->wild_type.tokens + start,
                                        state->cut.size, state->tokens);
    return (encoding_input){state->tokens, count, network_first_row(state->network),
                            state->cut.size, state->method != WILD_TYPE};
}

/* One pass for `count` sites, of which the first and the last count. */
static rt_status submit_centred(scorer *state, const substitution *sites, int32_t count,
                                site_logits *logits, rt_error *error) {
    const int32_t centred = (sites[0].index + sites[count - 1].index + 1 - state->cut.size) / 2;
    const int32_t latest = state->wild_type.count - state->cut.size;
    const int32_t start = centred < 0 ? 0 : centred > latest ? latest : centred;
    const encoding_input in = input_from(state, start);
    for (int32_t i = 0, masks = 0; i < count; i++) {
        logits[i].row = in.only_masks ? masks : sites[i].index - start;
        if (in.only_masks && counts(state, sites[i])) {
            state->tokens[in.first_kept + sites[i].index - start] = state->network->mask;
            masks++;
        }
    }
    RT_TRY(batcher_submit(state->batches, in, &logits[0].from, error));
    for (int32_t i = 1; i < count; i++) {
        if (counts(state, sites[i])) {
            batcher_hold(logits[i].from = logits[0].from);
        }
    }
    return RT_OK;
}

static rt_status submit_window(scorer *state, int32_t index, site_logits *logits, rt_error *error) {
    const int32_t number = tiling_find(state->cut, index);
    const tile place = tiling_at(state->cut, number);
    encoding **kept = &state->windows[number];
    if (*kept == NULL) {
        encoding_input in = input_from(state, place.start);
        in.first_kept += place.first - place.start;
        in.kept = place.end - place.first;
        RT_TRY(batcher_submit(state->batches, in, kept, error));
    }
    batcher_hold(*kept);
    *logits = (site_logits){*kept, index - place.first};
    return RT_OK;
}

static rt_status submit(scorer *state, record *next, rt_error *error) {
    entry *item = next->data;
    const substitution *sites = item->given.sites;
    int32_t first = 0;
    int32_t end = item->given.count;
    while (first < end && !counts(state, sites[first])) {
        first++;
    }
    while (first < end && !counts(state, sites[end - 1])) {
        end--;
    }
    const bool is_joint = has_joint_pass(state) && first < end;
    if (is_joint && sites[end - 1].index - sites[first].index >= state->cut.size) {
        return skips_add(
            &state->skipped, error, "%s: the sites are too far apart for a window of %d residues",
            source_at(source_in_messages(state), item->given.line).text, state->cut.size);
    }
    state->usable++;
    next->cost = cost_of(state, &item->given);
    if (next->is_skipped) {
        return RT_OK;
    }
    site_logits *logits = item->logits = calloc((size_t)item->given.count, sizeof *logits);
    if (logits == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    if (is_joint) {
        return submit_centred(state, sites + first, end - first, logits + first, error);
    }
    for (int32_t i = first; i < end; i++) {
        RT_TRY(!counts(state, sites[i]) ? RT_OK
               : state->method == WILD_TYPE
                   ? submit_window(state, sites[i].index, &logits[i], error)
                   : submit_centred(state, &sites[i], 1, &logits[i], error));
    }
    return RT_OK;
}

static void release(void *context, record *finished) {
    scorer *state = context;
    entry *item = finished->data;
    for (int32_t i = 0; item->logits != NULL && i < item->given.count; i++) {
        batcher_release(state->batches, item->logits[i].from);
    }
    free(item->logits);
    mutant_free(&item->given);
}

static rt_status read_record(void *context, record *next, bool *end, rt_error *error) {
    scorer *state = context;
    entry *item = next->data;
    rt_status status = mutants_read(&state->input, &item->given, error);
    *end = item->given.row == NULL;
    next->origin = source_origin(state->input.from, item->given.line);
    if (status == RT_OK && item->given.fault != NULL) {
        status = skips_add(&state->skipped, error, "%s: %s",
                           source_at(source_in_messages(state), item->given.line).text,
                           item->given.fault);
    } else if (status == RT_OK && item->given.count > 0) {
        status = submit(state, next, error);
    } else {
        state->usable += !*end;
    }
    if (status != RT_OK) {
        release(state, next);
    }
    return status;
}

static rt_status rewind_input(void *context, rt_error *error) {
    scorer *state = context;
    state->skipped.muted = true;
    memset(state->is_costed, 0, (size_t)state->wild_type.count * sizeof *state->is_costed);
    return mutants_rewind(&state->input, error);
}

static bool is_full(void *context) { return batcher_is_full(((scorer *)context)->batches); }

static rt_status advance(void *context, rt_error *error) {
    return batcher_advance(((scorer *)context)->batches, error);
}

static rt_status check(void *context, record *each, rt_error *error) {
    (void)context;
    const entry *item = each->data;
    for (int32_t i = 0; item->logits != NULL && i < item->given.count; i++) {
        const encoding *from = item->logits[i].from;
        if (from != NULL && !from->done) {
            return RT_OK;
        }
        if (from != NULL && from->failure != NULL) {
            return RT_FAIL(error, RT_ERROR_MEMORY, "the protein is too long: %s; try --long window",
                           from->failure);
        }
    }
    each->done = true;
    return RT_OK;
}

/* The softmax's total is the same for both letters, so a difference of logits is one of log p. */
static float score_of(const scorer *state, const entry *item) {
    const int32_t *tokens = state->network->letters;
    double sum = 0;
    for (int32_t i = 0; i < item->given.count; i++) {
        const substitution site = item->given.sites[i];
        const site_logits at = item->logits[i];
        if (at.from != NULL) {
            const float *logits = at.from->values + at.row * state->network->vocabulary;
            sum += (double)logits[tokens[(uint8_t)site.to]] -
                   (double)logits[tokens[(uint8_t)site.from]];
        }
    }
    return (float)sum;
}

/* The one site that counts, or else NULL */
static const substitution *single_site(const scorer *state, const mutant *given) {
    const substitution *found = NULL;
    int32_t count = 0;
    for (int32_t i = 0; i < given->count; i++) {
        if (given->count == 1 || counts(state, given->sites[i])) {
            found = &given->sites[i];
            count++;
        }
    }
    return count == 1 ? found : NULL;
}

/* A row that was skipped stays, with no score. */
static void emit(void *context, const record *finished, result_sink *out) {
    scorer *state = context;
    const entry *item = finished->data;
    float score = NAN;
    if (item->given.fault == NULL && (item->logits != NULL || item->given.count == 0)) {
        score = item->logits != NULL ? score_of(state, item) : 0;
        const substitution *site = single_site(state, &item->given);
        if (state->map.scores != NULL && site != NULL) {
            heatmap_add(&state->map, *site, score);
        }
    }
    results_add(out, (result_value[]){{.text = item->given.row},
                                      {.text = method_of(state)},
                                      {.number = (double)score}});
}

static rt_status conclude(void *context, rt_error *error) {
    const scorer *state = context;
    return skips_conclude(&state->skipped, state->usable, "mutants",
                          input_name(source_in_messages(state).path), error);
}

static void save(void *context, buffer *summary) {
    heatmap_save(&((scorer *)context)->map, summary);
}

static rt_status restore(void *context, const void *summary, size_t size, rt_error *error) {
    return heatmap_restore(&((scorer *)context)->map, summary, size, error);
}

static rt_status finish(void *context, buffer *text, rt_error *error) {
    (void)error;
    const scorer *state = context;
    if (state->map.scores != NULL) {
        heatmap_draw(&state->map, method_of(state), &text[1]);
    }
    return RT_OK;
}

static rt_setting setting_of(const rt_job *job, const rt_option *option) {
    return rt_config_get(job->config, "score", option);
}

static rt_status read_wild_type(const rt_job *job, scorer *state, rt_error *error) {
    const kit_network *network = state->network;
    RT_TRY(network_require_head(network, error));
    RT_TRY(sequence_from(network, job, &state->wild_type, error));
    if (network->mask < 0) {
        return RT_FAIL(error, RT_ERROR_INPUT, "this %s model has no mask token, so it cannot score",
                       network->name);
    }
    const single_sequence *wild_type = &state->wild_type;
    for (int32_t i = 0; i < wild_type->count; i++) {
        if (wild_type->tokens[i] == network->mask) {
            return RT_FAIL(error, RT_ERROR_INPUT,
                           "residue %d of the wild type is a mask; score needs its letter", i + 1);
        }
    }
    const int32_t trained = network_usual_length(network);
    const bool has_windows = setting_of(job, &option_long).word == 1;
    state->cut = tiling_over(wild_type->count, has_windows ? trained : wild_type->count);
    if (state->cut.size > network_longest(network)) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "the protein has %d residues, but this model takes at most %" PRId64
                       "; try --long window",
                       wild_type->count, network_longest(network));
    }
    if (state->cut.size > trained) {
        rt_say(job->observer, RT_WARNING,
               "the protein has %d residues, past the %d that the model was trained on; see --long",
               wild_type->count, trained);
    }
    state->tokens = malloc(((size_t)state->cut.size + 2) * sizeof *state->tokens);
    state->windows = calloc((size_t)state->cut.count, sizeof(encoding *));
    state->is_costed = calloc((size_t)wild_type->count, sizeof *state->is_costed);
    return state->tokens != NULL && state->windows != NULL && state->is_costed != NULL
               ? RT_OK
               : RT_FAIL_MEMORY(error);
}

static method method_asked(const rt_job *job, bool has_first_rules) {
    const method marginals = has_first_rules ? MASKED : MASKED_EACH;
    return (const method[]){MASKED, MASKED_EACH, WILD_TYPE, marginals,
                            WILD_TYPE}[setting_of(job, &option_method).word];
}

static bool rules_matter(const rt_job *job, const scorer *state) {
    return method_asked(job, true) != method_asked(job, false) ||
           (state->method == WILD_TYPE && is_cut(state)) ||
           (state->method == MASKED && state->input.has_unchanged_sites);
}

static rt_status check_outputs(const rt_job *job, scorer *state, rt_error *error) {
    const char *output = setting_of(job, &option_output).text;
    const char *picture = setting_of(job, &option_heatmap).text;
    if (picture == NULL) {
        return RT_OK;
    }
    if (strcmp(picture, output != NULL ? output : "-") == 0) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: the heat map needs a file of its own", picture);
    }
    return heatmap_start(&state->map, &state->wild_type, state->input.offset, error);
}

static rt_status digest_sequence(const single_sequence *given, char text[RT_DIGEST_TEXT],
                                 rt_error *error) {
    buffer codes = {0};
    for (int32_t i = 0; i < given->count; i++) {
        buffer_add(&codes, &(int32_t){heatmap_letter_code(given->letters[i])}, sizeof(int32_t));
    }
    digest sum;
    const rt_status status =
        codes.failed ? RT_FAIL_MEMORY(error)
                     : digest_of(&(digest_part){codes.data, codes.size}, 1, &sum, error);
    buffer_free(&codes);
    RT_TRY(status);
    digest_text(&sum, text);
    return RT_OK;
}

static rt_status score(const rt_job *job, scorer *state, rt_error *error) {
    RT_TRY(read_wild_type(job, state, error));
    RT_TRY(rules_choose(job, "score", (driver_file){.path = setting_of(job, &option_output).text},
                        &state->rules, error));
    state->method = method_asked(job, state->rules.are_first);
    state->input = (mutants){.network = state->network,
                             .wild_type = &state->wild_type,
                             .from = source_of(job, &option_mutants),
                             .column = setting_of(job, &option_column).text,
                             .offset = setting_of(job, &option_offset).integer,
                             .rules = &state->rules,
                             .output = setting_of(job, &option_output).text};
    RT_TRY(mutants_open(&state->input, job->observer, error));
    if (rules_matter(job, state)) {
        rules_keep_first(&state->rules, "hid or windowed these sites in another way");
    }
    char residues[RT_DIGEST_TEXT];
    RT_TRY(digest_sequence(&state->wild_type, residues, error));
    RT_TRY(check_outputs(job, state, error));
    const batch_request request = {(int32_t)state->network->layers, .picks = PICK_LOGITS};
    RT_TRY(batcher_open(state->network, request, (host_pooling){0},
                        batcher_budget(state->network, &request, job), job->work, &state->batches,
                        error));
    /* A copy, since a rewind frees the table's */
    buffer_print(&state->header, "%s", state->input.header);
    const result_field fields[] = {
        {state->header.data, RT_FIELD_TEXT, .separator = state->input.separator},
        {"rt_method", .type = RT_FIELD_TEXT},
        {"rt_score", .type = RT_FIELD_F64},
        {0}};
    const driver_task task = {
        .name = "score",
        .unit = "mutants",
        .total = state->input.total,
        .record_size = sizeof(entry),
        .window = MOST_IN_FLIGHT,
        .context = state,
        .read = read_record,
        .is_full = is_full,
        .check = check,
        .advance = advance,
        .emit = emit,
        .release = release,
        .conclude = conclude,
        .output = &option_output,
        .files = {{.fields = fields, .usual = "csv"},
                  {.format = HEATMAP_FORMAT,
                   .path = setting_of(job, &option_heatmap).text,
                   .part = "heatmap"}},
        .rewind = rewind_input,
        .inputs = {{"sequence", NULL, residues}, {"mutants", state->input.from.path, NULL}},
        .rules = &state->rules,
        .skipped = &state->skipped.count,
        .save = save,
        .restore = restore,
        .finish = finish};
    return state->header.failed ? RT_FAIL_MEMORY(error) : driver_run(&task, job, error);
}

static rt_status run(const rt_network *network, const rt_job *job, rt_error *error) {
    scorer state = {.network = kit_network_of(network), .skipped = skips_for(job, "score")};
    const rt_status status = score(job, &state, error);
    for (int32_t i = 0; state.batches != NULL && i < state.cut.count; i++) {
        batcher_release(state.batches, state.windows[i]);
    }
    batcher_close(state.batches);
    mutants_close(&state.input);
    sequence_free(&state.wild_type);
    buffer_free(&state.header);
    free(state.map.scores);
    free(state.tokens);
    free(state.windows);
    free(state.is_costed);
    return status;
}

/* A scan takes a forward pass for each residue. */
static rt_status benchmark_input(const rt_network *loaded, const rt_benchmark_input *to,
                                 rt_error *error) {
    const kit_network *network = kit_network_of(loaded);
    const int64_t length = rt_device_queue_depth(network->device) > 0 ? 512 : 64;
    return to->is_given(to, "mutants") ? RT_OK : sequence_give_random(network, length, to, error);
}

const rt_task kit_score_masked = {
    .size = sizeof(rt_task),
    .name = "score",
    .summary = "score a protein's mutants",
    .options = (const rt_option *const[]){&sequence_option, &option_mutants, &option_column,
                                          &option_offset, &option_method, &option_long,
                                          &option_output, &option_heatmap, &batcher_option,
                                          &skips_strict, &rules_option, DRIVER_LONG_JOB, NULL},
    .precision = RT_PRECISION_F32,
    .benchmark_input = benchmark_input,
    .run = run,
};
