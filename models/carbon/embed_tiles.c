/* rt embed --windows tiled: a whole reference, by the windows of `rt score --windows tiled`. A
 * record is a window, and its result is of the bases that belong to it. */
#include "results/embeddings.h"
#include "scoring.h"
#include "tasks.h"
#include "tokens/tasks.h"

#include <inttypes.h>
#include <math.h>

enum { MOST_IN_FLIGHT = 1024, SITES_A_STEP = 64, SNVS_A_SITE = 3 };

typedef struct window_record {
    contig in;
    int64_t start, first, end; /* the window's start, and its own bases */
    int64_t cached;            /* the first base whose SNVs are not in the variant cache yet */
    char id[CONTIG_LONGEST_NAME + 48];
    encoding *encoded;
} window_record;

typedef struct tile_embedder {
    const llama *network;
    reference *genome;
    scorer scores; /* has the grid, and runs only to fill the variant cache */
    embeddings output;
    int32_t layers[MOST_LAYERS + 1];
    batcher *batches;
    size_t next_contig;
    int64_t next_window;
    skips unfit;
    char *letters;
    int32_t *tokens;
    buffer values;
} tile_embedder;

/* Reading */

static int64_t window_count(tile_grid grid, const contig *in) {
    return in->length > 0 ? tile_of(grid, in->length - 1) + 1 : 0;
}

/* False after the last. */
static bool place_next(tile_embedder *state, window_record *next) {
    const tile_grid grid = state->scores.tiles;
    for (; state->next_contig < reference_contig_count(state->genome); state->next_contig++) {
        next->in = reference_contig_at(state->genome, state->next_contig);
        if (state->next_window < window_count(grid, &next->in)) {
            next->start = state->next_window++ * grid.stride;
            next->first = next->cached = next->start > 0 ? next->start + tile_overlap(grid) : 0;
            next->end = next->start + grid.size < next->in.length ? next->start + grid.size
                                                                  : next->in.length;
            snprintf(next->id, sizeof next->id, "%.*s:%" PRId64 "-%" PRId64, CONTIG_LONGEST_NAME,
                     next->in.name, next->first + 1, next->end);
            return true;
        }
        state->next_window = 0;
    }
    return false;
}

static rt_status submit(tile_embedder *state, window_record *next, rt_error *error) {
    const int32_t size = (int32_t)(next->end - next->start);
    RT_TRY(reference_read(state->genome, &next->in, next->start, size, state->letters, error));
    state->letters[size] = '\0';
    const int64_t stray = (int64_t)strspn(state->letters, DNA_LETTERS);
    if (stray < size) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: %.200s:%" PRId64 " is no letter of DNA",
                       state->output.input.path, next->in.name, next->start + stray + 1);
    }
    window_tokens(state->network, state->letters, size, state->tokens);
    const int32_t count = window_token_count(size) - 1; /* no row sees the closing tag */
    const int32_t first = 1 + (int32_t)(next->first - next->start) / WORD_SIZE;
    return batcher_submit(state->batches,
                          (encoding_input){state->tokens, count, first, count - first, false},
                          &next->encoded, error);
}

static rt_status read_record(void *context, record *next, bool *end, rt_error *error) {
    tile_embedder *state = context;
    window_record *window = next->data;
    *end = !place_next(state, window);
    if (*end) {
        return RT_OK;
    }
    next->cost =
        llama_cost(state->network, window_token_count((int32_t)(window->end - window->start)));
    return next->is_skipped ? RT_OK : submit(state, window, error);
}

static rt_status rewind_input(void *context, rt_error *error) {
    (void)error;
    tile_embedder *state = context;
    state->next_contig = 0;
    state->next_window = 0;
    return RT_OK;
}

/* Filling the variant cache. A reference's state alone would spare no pass, since a variant needs
 * its keys and values. So the cache gets the states of every SNV too. */

static rt_status cache_next_sites(tile_embedder *state, window_record *window, rt_error *error) {
    static char bases[][2] = {"A", "C", "G", "T"};
    allele snvs[SITES_A_STEP * SNVS_A_SITE];
    char letters[SITES_A_STEP];
    const int64_t left = window->end - window->cached;
    const int64_t count = left < SITES_A_STEP ? left : SITES_A_STEP;
    RT_TRY(reference_read(state->genome, &window->in, window->cached, count, letters, error));
    allele *next = snvs;
    for (int64_t site = 0; site < count; site++) {
        const size_t own = strcspn("ACGT", (char[]){letters[site], '\0'});
        for (size_t step = 1; own < 4 && step <= SNVS_A_SITE; step++) {
            *next = (allele){
                .change = {window->in, window->cached + site, bases[own], bases[(own + step) % 4]}};
            scorer_submit(&state->scores, next++);
        }
    }
    window->cached += count;
    while (scorer_is_busy(&state->scores)) {
        RT_TRY(scorer_advance(&state->scores, &(const allele_result *){NULL}, &(size_t){0}, error));
    }
    return RT_OK;
}

/* A cache that is too small would drop the first states to make room for the last. */
static rt_status check_cache(const tile_embedder *state, const rt_job *job, int64_t bases,
                             rt_error *error) {
    const rt_setting folder = job_setting(job, scoring_cache.key);
    const double entry_bytes = 1.07 * (double)state->network->width * sizeof(double) + 200;
    const double bytes = (double)bases * (SNVS_A_SITE + 1.0 / WORD_SIZE) * entry_bytes;
    if (folder.given && state->output.layer_count > 1) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "%s: a variant cache is filled for one of --layers at a time",
                       folder.origin);
    }
    if (folder.given && bytes > (double)job_setting(job, scoring_cache_size.key).integer) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "%s: the states of every SNV in %" PRId64
                       " bases take about %s; raise --cache-size, or let 'rt score --cache' keep "
                       "those that it needs",
                       folder.origin, bases,
                       rt_size_text((uint64_t)bytes, (char[RT_SIZE_TEXT]){0}));
    }
    return RT_OK;
}

/* Computing and writing */

static bool is_full(void *context) { return batcher_is_full(((tile_embedder *)context)->batches); }

static rt_status advance(void *context, rt_error *error) {
    batcher *batches = ((tile_embedder *)context)->batches;
    return batcher_is_idle(batches) ? RT_OK : batcher_advance(batches, error);
}

static rt_status check(void *context, record *pending, rt_error *error) {
    tile_embedder *state = context;
    window_record *window = pending->data;
    if (!window->encoded->done) {
        return RT_OK;
    }
    if (window->encoded->failure != NULL) {
        pending->done = pending->has_failed = true;
        return skips_add(&state->unfit, error, "%s: its window is too long: %s", window->id,
                         window->encoded->failure);
    }
    const bool fills = state->scores.cache != NULL;
    RT_TRY(fills ? cache_next_sites(state, window, error) : RT_OK);
    pending->done = !fills || window->cached == window->end;
    return RT_OK;
}

/* A copy of the values, in which each mean has length 1. NULL if memory ran out. */
static const float *with_unit_means(tile_embedder *state, const encoding *encoded) {
    const embeddings *output = &state->output;
    state->values.size = 0;
    buffer_add(&state->values, encoded->values,
               embedding_offset(output, KIND_COUNT, encoded->in.kept) * sizeof(float));
    float *values = state->values.failed ? NULL : (float *)(void *)state->values.data;
    for (int64_t layer = 0; values != NULL && layer < output->layer_count; layer++) {
        float *mean = values + layer * output->width;
        double squares = 0;
        for (int64_t i = 0; i < output->width; i++) {
            squares += (double)mean[i] * (double)mean[i];
        }
        for (int64_t i = 0; squares > 0 && i < output->width; i++) {
            mean[i] = (float)((double)mean[i] / sqrt(squares));
        }
    }
    return values;
}

static void emit(void *context, const record *finished, result_sink *out) {
    tile_embedder *state = context;
    const window_record *window = finished->data;
    const float *values =
        state->scores.how.mode == STATE_NORMALISED && has_kind(&state->output, KIND_MEAN)
            ? with_unit_means(state, window->encoded)
            : window->encoded->values;
    if (values == NULL) {
        results_fail(out);
        return;
    }
    results_add_embedding(out,
                          &(embedding){window->id, window->id, window->encoded->in.kept, values});
}

static void release(void *context, record *finished) {
    batcher_release(((tile_embedder *)context)->batches,
                    ((window_record *)finished->data)->encoded);
}

static const char *id_of(const record *given) { return ((const window_record *)given->data)->id; }

/* The job */

static rt_status open_reference(tile_embedder *state, const rt_job *job, rt_error *error) {
    const rt_setting locus = job_setting(job, "locus");
    const record_source from = state->output.input = source_of(job, &embed_input);
    if (locus.given) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: this cannot go with --windows", locus.origin);
    }
    if (has_kind(&state->output, KIND_FIRST)) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: tiled windows have mean and per_tok",
                       job_setting(job, embeddings_include.key).origin);
    }
    if (from.path == NULL || strcmp(from.path, "-") == 0) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "--windows tiled reads the reference by its index, so name a FASTA file");
    }
    return reference_open(from, NULL, job->observer, &state->genome, error);
}

static rt_status prepare(tile_embedder *state, const rt_job *job, rt_error *error) {
    const embeddings *output = &state->output;
    const scoring asked = {
        .network = state->network,
        .depth = output->layers[output->layer_count - 1],
        .how = {STATE_RAW, (int32_t)job_setting(job, window_radius.key).integer}};
    RT_TRY(scoring_prepare(&asked, job, 0, &state->scores, error));
    RT_TRY(open_reference(state, job, error));
    state->scores.genome = state->genome;
    const int32_t size = state->scores.tiles.size;
    state->letters = malloc((size_t)size + 1);
    state->tokens = calloc((size_t)window_token_count(size), sizeof *state->tokens);
    RT_TRY(state->letters != NULL && state->tokens != NULL ? RT_OK : RT_FAIL_MEMORY(error));
    const batch_request request = {.depth = asked.depth,
                                   .layers = output->layers,
                                   .layer_count = output->layer_count,
                                   .means = has_kind(output, KIND_MEAN),
                                   .rows = has_kind(output, KIND_PER_TOKEN)};
    return batcher_open(&state->network->tokens, request, (host_pooling){0},
                        state->scores.limits.tokens, job->work, &state->batches, error);
}

static rt_status embed(tile_embedder *state, const rt_job *job, rt_error *error) {
    RT_TRY(prepare(state, job, error));
    int64_t windows = 0;
    int64_t bases = 0;
    for (size_t i = 0; i < reference_contig_count(state->genome); i++) {
        const contig in = reference_contig_at(state->genome, i);
        windows += window_count(state->scores.tiles, &in);
        bases += in.length;
    }
    if (bases == 0) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: it has no bases", state->output.input.path);
    }
    RT_TRY(check_cache(state, job, bases, error));
    RT_TRY(scoring_open_cache(job, &state->scores, error));
    const driver_task task = {
        .name = job->task->name,
        .unit = "windows",
        .total = (uint64_t)windows,
        .record_size = sizeof(window_record),
        .window = state->scores.cache != NULL ? 1 : MOST_IN_FLIGHT,
        .context = state,
        .read = read_record,
        .is_full = is_full,
        .check = check,
        .advance = advance,
        .emit = emit,
        .release = release,
        .files = {{.embeddings = &state->output}},
        .rewind = rewind_input,
        .id_of = id_of,
        .inputs = {{embed_input.key, state->output.input.path, NULL}},
        .incidental = (const rt_option *const[]){&scoring_cache, &scoring_cache_size, NULL}};
    RT_TRY(scoring_drive(&task, job, &state->scores, NULL, error));
    work_add_figure(job->work, "bases_per_second",
                    (double)bases / (double)windows * (double)job->work->records /
                        job->work->seconds);
    return RT_OK;
}

rt_status carbon_embed_tiles(const llama *network, uint32_t kinds, rt_setting layers,
                             const rt_job *job, rt_error *error) {
    amended_job with_defaults;
    job = job_amend(&with_defaults, job,
                    (const rt_option *const[]){&scoring_window, &scoring_cache_size, NULL});
    tile_embedder state = {.network = network, .unfit = skips_for(job, job->task->name)};
    state.output = (embeddings){kinds, state.layers, .width = network->width};
    RT_TRY(embeddings_read_layers(layers, network->layers, state.layers, &state.output.layer_count,
                                  error));
    const rt_status status = embed(&state, job, error);
    batcher_close(state.batches);
    scorer_free(&state.scores);
    reference_close(state.genome);
    buffer_free(&state.values);
    free(state.letters);
    free(state.tokens);
    return status;
}
