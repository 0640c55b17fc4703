/* The table of formats, and the choice of one for an output. */
#include "driver/named_files.h"
#include "driver/rules.h"
#include "formats/names.h"
#include "results/writers.h"

#include <inttypes.h>
#include <limits.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

/* −1 if there is none. */
static int32_t find_field(const driver_file *file, const char *name) {
    for (int32_t i = 0; file->fields != NULL && file->fields[i].name != NULL; i++) {
        if (file->fields[i].separator == '\0' && strcmp(file->fields[i].name, name) == 0) {
            return i;
        }
    }
    return -1;
}

static bool has_embeddings(const driver_file *file) { return file->embeddings != NULL; }
static bool has_values(const driver_file *file) {
    return file->fields != NULL || has_embeddings(file);
}

static bool has_sequences(const driver_file *file) {
    return find_field(file, "id") >= 0 && find_field(file, "sequence") >= 0;
}

static bool has_reads(const driver_file *file) {
    return has_sequences(file) && find_field(file, "quality") >= 0;
}

static bool has_array(const driver_file *file) {
    if (file->fields == NULL) {
        return has_embeddings(file);
    }
    const result_field *last = &file->fields[fields_count(file->fields) - 1];
    return last->width > 0 || strcmp(last->name, "rt_score") == 0;
}

static void spool_embedding(result_sink *out, const embedding *next) {
    embeddings_spool(out->file->embeddings, next, out->text);
}

static const result_format formats[] = {
    {"fastq", ".fastq .fq", "FASTQ", has_reads, .add = text_add_sequence},
    {"fasta", ".fasta .fa .fna .faa .fas", "FASTA", has_sequences, .add = text_add_sequence},
    {"tsv", ".tsv .tab", "a table with tabs", has_values, text_add_row,
     .add_embedding = text_add_embedding},
    {"csv", ".csv", "CSV", has_values, text_add_row, .add_embedding = text_add_embedding},
    {"h5", ".h5 .hdf5", "HDF5", has_values, columns_spool_row, spool_embedding, write_hdf5,
     .join = join_hdf5},
    {"npy", ".npy", "a NumPy array", has_array, numpy_spool_row, spool_embedding, write_numpy,
     .join = join_numpy},
    {"pt", "/ .pt", "a folder of .pt files", has_embeddings, .add_embedding = spool_embedding,
     .assemble = write_torch_folder},
    {RESULTS_IN_MEMORY, "", "", has_values, columns_add_row,
     .add_embedding = columns_add_embedding},
    {"vcf", ".vcf", .title = "VCF"},
    {"bcf", ".bcf", .title = "BCF"},
    {"bam", ".bam", .title = "BAM"},
    {"jsonl", ".jsonl .ndjson .json", .title = "JSON lines"},
    {"json", ".json", .title = "JSON"},
    {"pdb", ".pdb .ent", .title = "PDB text"},
    {"cif", ".cif .mmcif", .title = "mmCIF", .gzip = write_gzip},
    {"heatmap", ".svg", .title = "an SVG picture"},
    {"correlations", ".tsv .tab", .title = "a table with tabs"},
    {"cfdna-report", ".html .htm", .title = "an HTML page"},
    {"folder", "/", .title = "a folder"},
    {.name = NULL}};

static const char never_written[] =
    ".zst .zstd .bz2 .xz .lz4 .lzma .br .zip .7z .rar .tar .tgz .svgz "
    ".xlsx .xlsm .xlsb .xls .ods .numbers .docx .parquet .feather .arrow .sqlite .db .xml .yaml "
    ".yml .ubam .sam .cram .bed .gff .gff3 .gtf .2bit .sra .gb .gbk .bcif "
    ".mmtf .mol2 .sdf .xyz .png .jpg .jpeg .gif .bmp .webp .tif .tiff .pdf .eps .ps "
    ".npz .pth .pkl .pickle .safetensors .h5ad .loom .zarr .rds .rdata .mat";

const result_format *results_format_named(const char *name) {
    const result_format *format = formats;
    while (format->name != NULL && strcasecmp(format->name, name) != 0) {
        format++;
    }
    return format->name != NULL ? format : NULL;
}

spool_assembler *results_text_assembler(const char *format, const char *path) {
    const result_format *found = results_format_named(format);
    const char *ending = path != NULL ? strrchr(path, '.') : NULL;
    return found != NULL && ending != NULL && strcasecmp(ending, ".gz") == 0 &&
                   !spool_is_direct(path) && !path_is_folder(path)
               ? found->gzip
               : NULL;
}

static const result_writer *find_writer(const driver_file *file, const char *format) {
    const result_writer *writer = file->writers;
    while (writer != NULL && writer->format != NULL && strcmp(writer->format, format) != 0) {
        writer++;
    }
    return writer != NULL && writer->format != NULL ? writer : NULL;
}

static bool fits(const result_format *format, const driver_file *file) {
    return find_writer(file, format->name) != NULL || (format->fits != NULL && format->fits(file));
}

static bool is_named(const char *name, const char *other) { return strcmp(name, other) == 0; }

static bool is_table(const char *format) {
    return is_named(format, "tsv") || is_named(format, "csv");
}

/* Endings */

static bool has_ending(const char *path, const char *endings) {
    bool has = false;
    for (size_t size; *endings != '\0'; endings += size + (endings[size] == ' ')) {
        char ending[16];
        size = strcspn(endings, " ");
        snprintf(ending, sizeof ending, "%.*s", (int)size, endings);
        has = has || (ending[0] == '.' && spool_has_suffix(path, ending));
    }
    return has;
}

/* With a `file`, only a format that fits it counts, and no folder does. */
static const result_format *promised_by(const char *path, const driver_file *file) {
    for (const result_format *format = formats; format->name != NULL; format++) {
        if (has_ending(path, format->endings) &&
            (file == NULL || (format->endings[0] == '.' && fits(format, file)))) {
            return format;
        }
    }
    return NULL;
}

bool endings_promise(const char *path, const char *format) {
    return promised_by(path, NULL) == results_format_named(format);
}

bool endings_agree(const char *first, const char *second) {
    return promised_by(first, NULL) == promised_by(second, NULL);
}

rt_status endings_check(const char *path, const file_facts *file, bool is_chosen, rt_error *error) {
    const result_format *format = results_format_named(file->format);
    if (path == NULL || format == NULL || path_is_folder(path)) {
        return RT_OK;
    }
    const bool is_binary = is_named(format->name, "bam") || is_named(format->name, "bcf");
    const bool has_own_ending = has_ending(path, format->endings);
    if (is_binary && has_own_ending && !spool_is_binary(path)) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: %s is compressed already; end it in %s", path,
                       format->title, format->endings);
    }
    const bool is_text = !file->is_assembled || format->gzip != NULL;
    if (has_ending(path, never_written) || (!has_own_ending && has_ending(path, ".bam .bcf")) ||
        (!is_text && spool_compresses(path)) ||
        (!is_chosen && promised_by(path, NULL) != NULL && !has_own_ending)) {
        return RT_FAIL(
            error, RT_ERROR_INPUT,
            "%s: the name promises another format, but rt writes %s here; end it in %.*s%s", path,
            format->title, (int)strcspn(format->endings, " "), format->endings,
            !is_text || is_binary ? "" : ", and add .gz to compress");
    }
    return RT_OK;
}

void endings_suggest(const driver_file *file, rt_error *error) {
    const char *lead = "; the result also fits ";
    for (const result_format *format = formats; format->name != NULL; format++) {
        if (format->endings[0] != '\0' && !is_named(format->name, file->format) &&
            fits(format, file)) {
            rt_error_set(error, error->status, "%s%s%.*s", error->message, lead,
                         (int)strcspn(format->endings, " "), format->endings);
            lead = ", ";
        }
    }
}

/* Choosing */

/* NULL for standard output */
static const char *path_of(const driver_file *file, const rt_job *job) {
    const char *path = file->path != NULL ? file->path : job_setting(job, "output").text;
    return path != NULL && is_named(path, "-") ? NULL : path;
}

/* For a name whose ending promises no format. NULL if it is no name for a folder either. */
static const char *usual_for_embeddings(const char *path) {
    if (path == NULL || spool_has_suffix(path, ".txt")) {
        return "tsv";
    }
    const char *slash = strrchr(path, '/');
    const bool has_suffix = strchr(slash != NULL ? slash : path, '.') != NULL;
    const bool is_folder = access(path, F_OK) == 0 ? path_is_folder(path) : !has_suffix;
    return is_folder ? "pt" : has_suffix ? NULL : "tsv";
}

static const char *usual_format(const driver_file *file, const char *path) {
    return has_embeddings(file)  ? usual_for_embeddings(path)
           : file->usual != NULL ? file->usual
                                 : "tsv";
}

static const char *format_for(const driver_file *file, const rt_job *job, const char *path) {
    if (path == NULL && job->observer->results != NULL && job->lane == NULL && has_values(file)) {
        return RESULTS_IN_MEMORY;
    }
    if (has_embeddings(file) && (job->benchmark || job->dry_run != NULL)) {
        return "h5";
    }
    const char *word = file->part == NULL ? job_setting(job, "format").text : NULL;
    const result_format *format = word != NULL ? results_format_named(word) : NULL;
    format =
        format != NULL || path == NULL || path_is_folder(path) ? format : promised_by(path, file);
    return format != NULL ? format->name : usual_format(file, path);
}

/* Jobs with different inputs may share a folder, so each has a spool of its own. It goes by the
 * input's name, which a resumed job has again. */
static void tag_spool(record_source input, spool_assembly *assembly) {
    char whole[PATH_MAX] = "";
    const bool is_lasting = input.path == NULL || input.records != NULL ||
                            (path_is_regular(input.path) && realpath(input.path, whole) != NULL);
    const uint64_t process[] = {(uint64_t)getpid(), (uint64_t)(rt_clock_seconds() * 1e9)};
    snprintf(assembly->tag, sizeof assembly->tag, "-%016" PRIx64,
             is_lasting ? hash_of(whole, strlen(whole)) : hash_of(process, sizeof process));
}

static rt_status check_place(driver_file *file, const char *path, rt_error *error) {
    const bool is_numpy = is_named(file->format, "npy");
    const bool needs_folder = is_named(file->format, "pt");
    if (has_embeddings(file) && (is_numpy || is_table(file->format)) &&
        (!has_one_kind(file->embeddings) || has_kind(file->embeddings, KIND_CONTACTS))) {
        return RT_FAIL(
            error, RT_ERROR_INPUT,
            "%s holds just one of mean, per_tok and bos; write to a .h5 file or a folder",
            is_numpy                        ? "a .npy file"
            : is_named(file->format, "csv") ? "CSV"
                                            : "TSV");
    }
    if (file->assembly.assemble == NULL) {
        return RT_OK;
    }
    if (path == NULL) {
        return RT_FAIL(error, RT_ERROR_INPUT, "this format cannot go to standard output; give -o");
    }
    if (access(path, F_OK) == 0 && !(needs_folder ? path_is_folder : path_is_regular)(path)) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: this format needs a %s", path,
                       needs_folder ? "folder" : "regular file");
    }
    if (needs_folder && file->assembly.tag[0] == '\0') {
        tag_spool(file->embeddings->input, &file->assembly);
    }
    return needs_folder ? path_make_parents(path, error) : RT_OK;
}

static rt_status assemble(void *context, FILE *written, const char *path, rt_error *error) {
    replay from = {.out = context, .written = written, .path = path};
    const rt_status status = from.out->format->assemble(&from, error);
    buffer_free(&from.bytes);
    return status;
}

rt_status results_choose(driver_file *file, const rt_job *job, rt_error *error) {
    const char *path = path_of(file, job);
    file->format = file->format != NULL ? file->format : format_for(file, job, path);
    if (file->format == NULL) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "%s: end the name in .h5, .npy, .tsv, .csv or /, or give --format", path);
    }
    const result_writer *writer = find_writer(file, file->format);
    if (writer != NULL) {
        file->table = writer->table;
        file->endings = writer->endings;
        file->assembly.assemble = writer->endings != NULL
                                      ? named_files_assemble
                                      : results_text_assembler(file->format, path);
        return RT_OK;
    }
    const result_format *format = results_format_named(file->format);
    if (format == NULL || !fits(format, file)) {
        return RT_OK;
    }
    static const char *const endings[] = {".pt", NULL};
    file->endings = endings;
    file->assembly.assemble = format->assemble != NULL ? assemble : NULL;
    return job->benchmark || job->dry_run != NULL ? RT_OK : check_place(file, path, error);
}

/* A task with no option `format` wrote a table under any name in rt 0.1.0. */
static const char *format_by_rules(const driver_file *file, const char *path, rule_set *rules) {
    const result_format *promised = promised_by(path, file);
    if (promised != NULL && !is_table(promised->name) &&
        !rules_keep_first(rules, "wrote a table under this name")) {
        return NULL;
    }
    if (file->fields[0].separator != '\0') {
        return "csv";
    }
    const bool has_commas = is_named(usual_format(file, path), "csv");
    const bool has_tabs = has_commas ? rules_own_separator(rules, path) == '\t'
                                     : rules_separator(rules, path, '\t') == '\t';
    return has_tabs ? "tsv" : "csv";
}

rt_status results_open(result_sink *out, driver_file *file, const rt_job *job, rule_set *rules,
                       rt_error *error) {
    const char *path = path_of(file, job);
    if (file->format == NULL && file->fields != NULL && rules != NULL && path != NULL &&
        job_option(job, "format") == NULL) {
        file->format = format_by_rules(file, path, rules);
    }
    RT_TRY(results_choose(file, job, error));
    out->file = file;
    out->error = error;
    out->writer = find_writer(file, file->format);
    const result_format *format = results_format_named(file->format);
    if (out->writer != NULL || format == NULL || !fits(format, file)) {
        file->header =
            file->header == NULL && out->writer != NULL ? out->writer->header : file->header;
        return RT_OK;
    }
    out->separator = is_named(file->format, "csv") ? ',' : '\t';
    const bool has_header = file->fields != NULL && is_table(file->format);
    if (has_header && file->fields[0].separator != '\0') {
        out->separator = file->fields[0].separator;
        file->format = out->separator == '\t' ? "tsv" : "csv";
    }
    out->format = format;
    out->id = find_field(file, "id");
    out->sequence = find_field(file, "sequence");
    out->quality = format->fits == has_reads ? find_field(file, "quality") : -1;
    out->lists_ids = job_option(job, "resume") != NULL;
    file->assembly.context = out;
    if (has_header) {
        text_add_header(out);
    }
    file->header = out->header.size > 0 ? out->header.data : NULL;
    RT_TRY(out->header.failed ? RT_FAIL_MEMORY(error) : RT_OK);
    return format->add == columns_add_row || format->add == columns_spool_row
               ? columns_open(out, error)
               : RT_OK;
}

void results_close(result_sink *out) {
    columns_close(&out->run);
    buffer_free(&out->header);
    buffer_free(&out->line);
    buffer_free(&out->cell);
}

result_sink *results_at(result_sink *first, int32_t index) { return first + index; }

void results_add(result_sink *out, const result_value *values) {
    if (out->status == RT_OK) {
        out->format->add(out, values);
    }
}

void results_add_embedding(result_sink *out, const embedding *next) {
    if (out->status == RT_OK) {
        out->format->add_embedding(out, next);
    }
}

buffer *results_text(result_sink *out) { return out->text; }

void results_fail(result_sink *out) { out->text->failed = true; }
