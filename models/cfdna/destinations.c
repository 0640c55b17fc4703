#include "destinations.h"

#include "driver/endings.h"
#include "driver/paths.h"
#include "report/page.h"

/* The words are in the order of read_format. */
const rt_option option_format =
    RT_OPTION("format", .type = RT_OPTION_WORD, .words = "fastq|fasta|tsv",
              .help = "without it, the name of the output decides, or else fastq");
const rt_option option_output2 = RT_OPTION("output2", .is_output = true, .placeholder = "FILE",
                                           .help = "write R2 here, and R1 to --output itself");
const rt_option option_interleaved =
    RT_OPTION("interleaved", .type = RT_OPTION_FLAG, .fallback = "false",
              .help = "write both mates to --output, as they are to standard output");
const rt_option option_truth = RT_OPTION("truth", .is_output = true, .placeholder = "FILE.tsv",
                                         .help = "also write each fragment with its conditions");
const rt_option option_report = RT_OPTION("report", .is_output = true, .placeholder = "FILE.html",
                                          .help = "also write a page of plots for quality control");

/* On pairs, this compresses five times as fast as the usual level, into 5% more bytes. Single reads
 * are half the text, and keep the usual one. */
enum { QUICK_LEVEL = 3 };

static rt_setting setting_of(const rt_job *job, const rt_option *option) {
    return rt_config_get(job->config, "generate", option);
}

/* By the name's ending, or else FASTQ. */
static read_format choose_format(const rt_job *job, const char *path) {
    const rt_setting word = setting_of(job, &option_format);
    if (word.given) {
        return (read_format)word.word;
    }
    return endings_promise(path, "fasta") ? FORMAT_FASTA
           : endings_promise(path, "tsv") ? FORMAT_TSV
                                          : FORMAT_FASTQ;
}

/* Standard output, a pipe or a device, beside which no second file can be named. */
static bool is_stream(const char *path) {
    return path == NULL || strcmp(path, "-") == 0 || spool_is_direct(path) || path_is_folder(path);
}

/* The last R1 or r1 that is a word of the name; or NULL. A bare 1 is as likely to number a shard.
 */
static const char *find_first_mate(const char *name) {
    const char *found = NULL;
    for (const char *at = name; (at = strcasestr(at, "r1")) != NULL; at++) {
        if ((at == name || strchr("_.-", at[-1]) != NULL) && strchr("_.-", at[2]) != NULL) {
            found = at;
        }
    }
    return found;
}

/* Where an ending such as .fastq.gz starts. */
static const char *find_ending(const char *name) {
    const char *ending = strchr(name, '\0');
    for (int32_t left = spool_compresses(name) ? 2 : 1; left > 0; left--) {
        const char *dot = memrchr(name, '.', (size_t)(ending - name));
        ending = dot != NULL && dot > name ? dot : ending;
    }
    return ending;
}

static char *name_mate(const char *path, int32_t mate) {
    const char *slash = strrchr(path, '/');
    const char *name = slash != NULL ? slash + 1 : path;
    const char *word = find_first_mate(name);
    const char *cut = word != NULL ? word + 1 : find_ending(name);
    return path_format("%.*s%s%d%s", (int)(cut - path), path, word != NULL ? "" : "_R", mate + 1,
                       cut + (word != NULL));
}

static driver_file file_of(read_format format, const char *path, const char *part) {
    static const char *const names[] = {"fastq", "fasta", "tsv"};
    return (driver_file){.format = names[format],
                         .path = path,
                         .part = part,
                         .header = format == FORMAT_TSV ? TRUTH_HEADER : NULL};
}

static int32_t add_file(destinations *all, driver_file file) {
    if (file.path == NULL) {
        return NO_FILE;
    }
    all->files[all->count] = file;
    return all->count++;
}

static rt_status add_mates(const rt_job *job, destinations *made, rt_error *error) {
    driver_file *first = &made->files[0];
    const rt_setting second = setting_of(job, &option_output2);
    const bool is_interleaved = setting_of(job, &option_interleaved).integer != 0;
    if (second.given && is_interleaved) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: --interleaved writes only one file",
                       second.origin);
    }
    if (!second.given && (is_interleaved || is_stream(first->path))) {
        return RT_OK;
    }
    for (int32_t mate = 0; mate < MOST_MATES && !second.given; mate++) {
        made->made_names[mate] = name_mate(first->path, mate);
        RT_TRY(made->made_names[mate] != NULL ? RT_OK : RT_FAIL_MEMORY(error));
    }
    first->is_derived = !second.given && strcmp(first->path, made->made_names[0]) != 0;
    if (first->is_derived && !job->benchmark) {
        rt_say(job->observer, RT_NOTE, "the mates go to %s and %s", made->made_names[0],
               made->made_names[1]);
    }
    first->path = second.given ? first->path : made->made_names[0];
    first->part = "R1";
    made->second_mate = add_file(
        made, file_of(made->format, second.given ? second.text : made->made_names[1], "R2"));
    made->files[made->second_mate].is_derived = !second.given;
    return RT_OK;
}

rt_status destinations_choose(const rt_job *job, bool is_paired, destinations *made,
                              rt_error *error) {
    const char *path = setting_of(job, &driver_output).text;
    const read_format format = choose_format(job, path);
    *made = (destinations){.files = {file_of(format, path, NULL)},
                           .count = 1,
                           .format = format,
                           .second_mate = NO_FILE};
    const rt_setting second = setting_of(job, &option_output2);
    if (is_paired && format == FORMAT_TSV) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "pairs are written as FASTQ or FASTA; --truth FILE adds the table, and "
                       "--paired none gives it alone");
    }
    if (!is_paired && second.given) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: there is no R2 without --paired", second.origin);
    }
    RT_TRY(is_paired ? add_mates(job, made, error) : RT_OK);
    made->truth = add_file(made, file_of(FORMAT_TSV, setting_of(job, &option_truth).text, "truth"));
    made->report = add_file(made, (driver_file){.format = PAGE_FORMAT,
                                                .path = setting_of(job, &option_report).text,
                                                .part = "report"});
    for (int32_t i = is_paired ? 0 : 1; i < made->count; i++) {
        made->files[i].level = QUICK_LEVEL;
    }
    return RT_OK;
}

void destinations_free(destinations *all) {
    for (int32_t mate = 0; mate < MOST_MATES; mate++) {
        free(all->made_names[mate]);
    }
}
