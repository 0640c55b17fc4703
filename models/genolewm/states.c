#include "states.h"

#include "carbon/batch.h"
#include "driver/driver.h"
#include "formats/json_file.h"

#include <errno.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>

const rt_option option_window_fasta = RT_OPTION(
    "window_fasta", .placeholder = "FILE", .help = "the DNA to edit, which gives the first state");
const rt_option option_initial_state = RT_OPTION("initial_state", .placeholder = "FILE",
                                                 .help = "the first state, as a JSON list or .npy");

/* One vector, in NumPy's format 1.0. */
static bool read_numpy(FILE *file, int64_t count, float *values) {
    unsigned char start[10];
    char header[1024] = "";
    if (fread(start, sizeof start, 1, file) != 1 || memcmp(start, "\x93NUMPY\x01", 7) != 0) {
        return false;
    }
    const size_t size = start[8] + 256U * start[9];
    if (size >= sizeof header || fread(header, size, 1, file) != 1) {
        return false;
    }
    const bool is_wide = strstr(header, "'<f8'") != NULL;
    bool is_fine = is_wide || strstr(header, "'<f4'") != NULL;
    for (int64_t i = 0; is_fine && i < count; i++) {
        double wide = 0;
        is_fine = is_wide ? fread(&wide, sizeof wide, 1, file) == 1 && fabs(wide) <= (double)FLT_MAX
                          : fread(&values[i], sizeof *values, 1, file) == 1 && isfinite(values[i]);
        values[i] = is_wide && is_fine ? (float)wide : values[i];
    }
    return is_fine && fgetc(file) == EOF;
}

static rt_status read_numbers(const char *path, int64_t count, float *values, rt_error *error) {
    bool is_fine;
    if (spool_has_suffix(path, ".npy")) {
        FILE *file = fopen(path, "rbe");
        if (file == NULL) {
            return rt_fail_opening(error, path);
        }
        is_fine = read_numpy(file, count, values);
        fclose(file);
    } else {
        json_t *whole;
        RT_TRY(json_file_read(path, &whole, error));
        const json_t *list = json_is_object(whole) ? json_object_get(whole, "state") : whole;
        list = json_array_size(list) == 1 && count > 1 ? json_array_get(list, 0) : list;
        is_fine = json_read_floats(list, (size_t)count, values);
        json_decref(whole);
    }
    return is_fine ? RT_OK
                   : RT_FAIL(error, RT_ERROR_INPUT,
                             "%s: expected one state of %" PRId64
                             " finite numbers, as a JSON list or as floats in .npy",
                             path, count);
}

static rt_status read_window(const rt_job *job, const char *path, dna *window, rt_error *error) {
    dna_file file = {.reader.from = source_file(path),
                     .reader.skipped = {.observer = job->observer, .strict = true},
                     .longest = WIDEST_WINDOW};
    dna more = {.id = NULL};
    rt_status status = dna_read(&file, window, error);
    if (status == RT_OK && window->id != NULL) {
        status = dna_read(&file, &more, error);
    }
    if (status == RT_OK && (window->id == NULL || more.id != NULL)) {
        status = RT_FAIL(error, RT_ERROR_INPUT, "%s: expected one record", path);
    }
    dna_free(&more);
    sequence_reader_close(&file.reader);
    return status;
}

static rt_status encode(const rt_network *network, pooling how, given_state *made,
                        rt_error *error) {
    RT_TRY(require_carbon(network, error));
    const llama *carbon = &network->carbon;
    const int32_t count = window_token_count(made->window.length);
    if (count > carbon->positions) {
        return RT_FAIL(error, RT_ERROR_INPUT, "this Carbon model takes at most %" PRId64 " bases",
                       (carbon->positions - 2) * WORD_SIZE);
    }
    int32_t tokens[2 + WIDEST_WINDOW / WORD_SIZE];
    window_tokens(carbon, made->window.letters, made->window.length, tokens);
    batch packed = {.network = carbon, .depth = network->depth};
    batch_add(&packed, tokens, count, 0, 0);
    for (int32_t row = 0; row < count; row++) {
        batch_pick(&packed, row, 0);
    }
    double *sum = calloc((size_t)carbon->width, sizeof *sum);
    const rt_status status = sum == NULL ? RT_FAIL_MEMORY(error) : batch_run(&packed, error);
    if (status == RT_OK) {
        sum_rows(batch_values(&packed, 0, 0), count, carbon->width, sum);
        state_from_sum(how, count, carbon->width, sum);
        for (int64_t i = 0; i < carbon->width; i++) {
            made->values[i] = (float)sum[i];
        }
    }
    free(sum);
    batch_free(&packed);
    return status;
}

rt_status state_read(const rt_network *network, const rt_job *job, const char *task,
                     const rt_option *fasta_option, const rt_option *numbers_option,
                     given_state *made, rt_error *error) {
    const char *fasta_path = rt_config_get(job->config, task, fasta_option).text;
    const char *numbers_path = rt_config_get(job->config, task, numbers_option).text;
    const rt_setting mode = rt_config_get(job->config, task, &window_state);
    made->values = calloc((size_t)network->size.state, sizeof *made->values);
    if (made->values == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    RT_TRY(fasta_path != NULL ? read_window(job, fasta_path, &made->window, error) : RT_OK);
    return numbers_path != NULL
               ? read_numbers(numbers_path, network->size.state, made->values, error)
               : encode(network,
                        (pooling){mode.given ? (state_mode)mode.word : network->how.mode, -1}, made,
                        error);
}

void state_free(given_state *gone) {
    dna_free(&gone->window);
    free(gone->values);
}
