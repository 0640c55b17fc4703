#include "output.h"
#include "driver/endings.h"
#include "driver/paths.h"
#include "output.h"
#include "report/page.h"

#include <inttypes.h>
#include <math.h>

/* Choosing the files */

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

static int32_t add_file(destinations *to, driver_file file) {
    if (file.path == NULL) {
        return NO_FILE;
    }
    to->files[to->count] = file;
    return to->count++;
}

static rt_status add_mates(const rt_job *job, destinations *to, rt_error *error) {
    driver_file *first = &to->files[0];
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
        to->made_names[mate] = name_mate(first->path, mate);
        RT_TRY(to->made_names[mate] != NULL ? RT_OK : RT_FAIL_MEMORY(error));
    }
    first->is_derived = !second.given && strcmp(first->path, to->made_names[0]) != 0;
    if (first->is_derived && !job->benchmark) {
        rt_say(job->observer, RT_NOTE, "the mates go to %s and %s", to->made_names[0],
               to->made_names[1]);
    }
    first->path = second.given ? first->path : to->made_names[0];
    first->part = "R1";
    to->second_mate =
        add_file(to, file_of(to->format, second.given ? second.text : to->made_names[1], "R2"));
    to->files[to->second_mate].is_derived = !second.given;
    return RT_OK;
}

rt_status destinations_choose(const rt_job *job, bool is_paired, destinations *to,
                              rt_error *error) {
    const char *path = setting_of(job, &driver_output).text;
    const read_format format = choose_format(job, path);
    *to = (destinations){.files = {file_of(format, path, NULL)},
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
    RT_TRY(is_paired ? add_mates(job, to, error) : RT_OK);
    to->truth = add_file(to, file_of(FORMAT_TSV, setting_of(job, &option_truth).text, "truth"));
    to->report = add_file(to, (driver_file){.format = PAGE_FORMAT,
                                            .path = setting_of(job, &option_report).text,
                                            .part = "report"});
    for (int32_t i = is_paired ? 0 : 1; i < to->count; i++) {
        to->files[i].level = QUICK_LEVEL;
    }
    return RT_OK;
}

void destinations_free(destinations *to) {
    for (int32_t mate = 0; mate < MOST_MATES; mate++) {
        free(to->made_names[mate]);
    }
}

/* Formatting */

#define NAME "synthetic_cfdna_%08" PRIu64

static void print_condition(double value, buffer *text) {
    if (isnan(value)) {
        buffer_print(text, "NA\t");
    } else {
        buffer_print(text, "%.9g\t", value);
    }
}

void format_truth(const record *finished, buffer *text) {
    static const char *const origins[] = {
        [ORIGIN_NONE] = "NA", [ORIGIN_MATERNAL] = "maternal", [ORIGIN_FETAL] = "fetal"};
    const fragment *read = finished->data;
    int32_t strong = 0;
    for (int32_t i = 0; i < read->size; i++) {
        strong += read->bases[i] == 'G' || read->bases[i] == 'C';
    }
    buffer_print(text, NAME "\t%s\t%d\t%" PRId64 "\t%.9g\t", finished->index, origins[read->source],
                 read->size, read->given.length, read->size > 0 ? (double)strong / read->size : 0);
    print_condition(read->given.gc, text);
    print_condition(read->given.ff, text);
    buffer_add(text, read->bases, (size_t)read->size);
    buffer_add(text, "\n", 1);
}

void format_reads(const sequencer *machine, uint64_t seed, read_format format,
                  const record *finished, buffer *first, buffer *second) {
    /* In two files, mates have one name and Illumina's comment. In one, tools look for /1 and /2.
     */
    static const char *const apart[] = {" 1:N:0:ATCACG", " 2:N:0:ATCACG"};
    static const char *const interleaved[] = {"/1", "/2"};
    const bool has_scores = format == FORMAT_FASTQ;
    const size_t cycles = sequencer_cycles(machine, finished->data);
    for (int32_t mate = 0; mate < machine->mates && mate < MOST_MATES; mate++) {
        buffer *text = mate > 0 && second != NULL ? second : first;
        buffer_print(text, "%c" NAME "%s\n", has_scores ? '@' : '>', finished->index,
                     machine->mates == 1 ? ""
                     : second != NULL    ? apart[mate]
                                         : interleaved[mate]);
        /* The lines are laid out first, and then filled in. */
        const size_t bases = text->size;
        buffer_repeat(text, '\n', cycles + 1);
        buffer_add(text, "+\n", has_scores ? 2 : 0);
        const size_t scores = text->size;
        buffer_repeat(text, '\n', has_scores ? cycles + 1 : 0);
        if (!text->failed) {
            sequencer_read(machine, seed, finished, mate, text->data + bases,
                           has_scores ? text->data + scores : NULL);
        }
    }
}
