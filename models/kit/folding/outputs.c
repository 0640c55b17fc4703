#include "folding/outputs.h"

#include "driver/named_files.h"
#include "formats/names.h"
#include "structures/labels.h"

const rt_option fold_output =
    RT_OPTION("output", .is_output = true, .letter = 'o', .placeholder = "FOLDER|FILE",
              .help = "a folder, or a file named .pdb, .cif, .csv or .tsv; else standard output");
const rt_option fold_format =
    RT_OPTION("format", .type = RT_OPTION_WORD, .words = "folder|csv|tsv|pdb|h5|cif",
              .help = "without it, the name of the output decides");
const rt_option fold_include =
    RT_OPTION("include", .type = RT_OPTION_LIST, .words = "pdb|cif|pae|pairing|distances|pictures",
              .placeholder = "KIND...",
              .help = "what a folder gets: pdb, cif, pae, pairing, distances or pictures");
enum { PDB = 1, CIF = 2, PAE = 4, PAIRING = 8, DISTANCES = 16, PICTURES = 32 };

static bool is_format(const fold_outputs *out, const char *name) {
    return strcmp(out->file.format, name) == 0;
}

/* The table of residues */

static void declare_fields(fold_outputs *out) {
    static const char *const numbers[] = {"x", "y", "z", "confidence"};
    const fold_model *model = out->model;
    result_field *field = out->fields;
    *field++ = (result_field){"id", .type = RT_FIELD_TEXT};
    if (model->limits.has_chains) {
        *field++ = (result_field){"chain", .type = RT_FIELD_TEXT};
    }
    *field++ = (result_field){"resid", .type = RT_FIELD_I64};
    *field++ = (result_field){"resname", .type = RT_FIELD_TEXT};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        *field++ = (result_field){numbers[i], .type = RT_FIELD_F64};
    }
    if (model->has_pairing) {
        *field++ = (result_field){"partner", .type = RT_FIELD_I64};
    }
    for (int32_t i = 0; i < fold_count_names(model->extras, FOLD_MOST_EXTRAS); i++) {
        *field++ = (result_field){model->extras[i], .type = RT_FIELD_F64};
    }
}

static void add_residue(const prediction *item, int64_t index, result_sink *sink) {
    const fold_model *model = item->model;
    result_value values[FOLD_MOST_COLUMNS] = {{.text = item->record.sequence.id.data}};
    result_value *value = values + 1;
    if (model->limits.has_chains) {
        value++->text = item->residues[index].chain;
    }
    value++->integer = item->residues[index].number;
    value++->text = item->residues[index].name;
    for (int32_t axis = 0; axis < 3; axis++) {
        value++->number = item->centres[index].at[axis];
    }
    value++->number = item->plddt[index];
    if (model->has_pairing) {
        value++->integer = item->partners[index] + 1;
    }
    const int32_t extras = fold_count_names(model->extras, FOLD_MOST_EXTRAS);
    for (int32_t i = 0; i < extras; i++) {
        value++->number = item->record.result.extras[index * extras + i];
    }
    results_add(sink, values);
}

void fold_outputs_emit(void *context, const record *finished, result_sink *sink) {
    const fold_outputs *out = context;
    const prediction *item = finished->data;
    if (out->included != 0) {
        fold_give_whole(item, (out->included & PDB) != 0, (out->included & CIF) != 0, sink);
        return;
    }
    for (int64_t i = 0; i < item->record.sequence.length; i++) {
        add_residue(item, i, sink);
    }
}

/* Files of text */

static void add_submission(buffer *text, const prediction *item) {
    const fold_sequence *given = &item->record.sequence;
    labels_write(text, given->id.data, given->letters.data, item->centres);
}

static void add_summary(buffer *text, const prediction *item) {
    const fold_sequence *given = &item->record.sequence;
    const fold_model *model = item->model;
    buffer_add_field(text, given->id.data, ',');
    buffer_print(text, ",%d", given->length);
    if (model->limits.has_chains) {
        buffer_print(text, ",%d", given->chain_count);
    }
    if (model->limits.alignment_rows > 0) {
        buffer_print(text, ",%d", given->alignment_rows);
    }
    buffer_print(text, ",%.2f", 100 * item->mean_plddt);
    if (model->has_pae) {
        const int64_t pairs = (int64_t)given->length * given->length;
        double sum = 0;
        for (int64_t i = 0; i < pairs; i++) {
            sum += item->record.result.pae[i];
        }
        buffer_print(text, ",%.4f,%.2f", (double)item->record.result.ptm, sum / (double)pairs);
    }
    buffer_print(text, "%s%s\n", model->has_pairing ? "," : "",
                 model->has_pairing ? item->dot_bracket : "");
}

/* In the AlphaFold Database's layout, whose limit is the centre of the last bin */
static void add_pae(buffer *text, const prediction *item) {
    const int64_t length = item->record.sequence.length;
    buffer_print(text, "[{\"predicted_aligned_error\":[");
    for (int64_t i = 0; i < length * length; i++) {
        buffer_print(text, "%s%.2f",
                     i == 0            ? "\n["
                     : i % length == 0 ? "],\n["
                                       : ",",
                     (double)item->record.result.pae[i]);
    }
    buffer_print(text, "]],\n\"max_predicted_aligned_error\":31.75}]\n");
}

static void add_array_header(buffer *text, int32_t length, int32_t bins) {
    char shape[32];
    char header[NUMPY_HEADER_SIZE + 1];
    snprintf(shape, sizeof shape, bins > 0 ? "%d, %d" : "%d", length, bins);
    numpy_header((uint64_t)length, shape, header);
    buffer_add(text, header, NUMPY_HEADER_SIZE);
}

static void add_pairing(buffer *text, const prediction *item) {
    const int32_t length = item->record.sequence.length;
    add_array_header(text, length, 0);
    buffer_add(text, item->record.result.pairing, (size_t)length * (size_t)length * sizeof(float));
}

static void write_submission(void *context, const record *finished, buffer *text) {
    (void)context;
    add_submission(text, finished->data);
}

static void write_pdb(void *context, const record *finished, buffer *text) {
    (void)context;
    coordinates_write_pdb(text, finished->data);
}

static void write_cif(void *context, const record *finished, buffer *text) {
    (void)context;
    coordinates_write_cif(text, finished->data);
}

void fold_outputs_conclude(const fold_outputs *out, uint64_t count, const rt_observer *observer) {
    const char *path = out->file.path;
    if (count > 1 && (is_format(out, "pdb") || is_format(out, "cif")) &&
        endings_promise(path, out->file.format)) {
        rt_say(observer, RT_NOTE,
               "%s: many programs read only one structure from a file; a folder, as in '-o out/', "
               "gets a file for each",
               path);
    }
}

/* The folder */

static bool keeps_submission(const fold_outputs *out) {
    return out->model->prefers_submission && out->included == 0;
}

/* With no id, `ending` is the whole name. The contents are followed by `rest`, and are freed. */
static void add_file(buffer *text, const char *id, const char *ending, buffer *contents,
                     rt_source rest) {
    buffer name = {0};
    if (id != NULL) {
        buffer_add_key(&name, id);
    }
    buffer_add(&name, ending, strlen(ending) + 1);
    text->failed = text->failed || name.failed || contents->failed;
    if (!text->failed) {
        named_files_add(text, name.data, contents->data, contents->size);
    }
    if (!text->failed && rest.bytes > 0) {
        named_files_add(text, name.data, rest.data, rest.bytes);
    }
    buffer_free(&name);
    buffer_free(contents);
}

static void write_folder(void *context, const record *finished, buffer *text) {
    const fold_outputs *out = context;
    const prediction *item = finished->data;
    const fold_sequence *given = &item->record.sequence;
    const size_t floats = (size_t)given->length * (size_t)given->length * (size_t)out->model->bins;
    buffer contents = {0};
    for (size_t i = 0, maps = 0; out->endings[i] != NULL; i++) {
        rt_source rest = {NULL, 0};
        if (out->file_writers[i] != NULL) {
            out->file_writers[i](&contents, item);
        } else {
            add_array_header(&contents, given->length, out->model->bins);
            rest = (rt_source){item->record.result.distograms + maps++ * floats,
                               floats * sizeof(float)};
        }
        add_file(text, given->id.data, out->endings[i], &contents, rest);
    }
    (keeps_submission(out) ? add_submission : add_summary)(&contents, item);
    add_file(text, NULL, out->file.table, &contents, (rt_source){NULL, 0});
}

static void list_files(fold_outputs *out) {
    const fold_model *model = out->model;
    const int64_t included = out->included;
    const bool has_pictures = (included & PICTURES) != 0;
    const struct {
        bool is_wanted;
        const char *ending;
        prediction_writer *write;
    } files[] = {{(included & (PDB | CIF)) != CIF, ".pdb", coordinates_write_pdb},
                 {(included & CIF) != 0, ".cif", coordinates_write_cif},
                 {keeps_submission(out), ".svg", picture_of_distances},
                 {model->has_pairing, ".ct", base_pairs_write_ct},
                 {(included & PAE) != 0, ".pae.json", add_pae},
                 {(included & PAIRING) != 0, ".pairing.npy", add_pairing},
                 {has_pictures, ".plddt.svg", picture_of_plddt},
                 {has_pictures && model->has_pae, ".pae.svg", picture_of_pae},
                 {has_pictures && model->has_pairing, ".pairing.svg", picture_of_pairing}};
    size_t count = 0;
    for (size_t i = 0; i < sizeof files / sizeof *files; i++) {
        if (files[i].is_wanted) {
            out->endings[count] = files[i].ending;
            out->file_writers[count++] = files[i].write;
        }
    }
    for (int32_t i = 0;
         out->wanted.distograms && i < fold_count_names(model->distograms, FOLD_MOST_DISTOGRAMS);
         i++) {
        snprintf(out->distogram_endings[i], sizeof *out->distogram_endings, ".%s.npy",
                 model->distograms[i]);
        out->endings[count++] = out->distogram_endings[i];
    }
}

/* Choosing */

static void declare_writers(fold_outputs *out) {
    const fold_model *model = out->model;
    snprintf(out->summary_header, sizeof out->summary_header, "id,residues%s%s,plddt%s%s\n",
             model->limits.has_chains ? ",chains" : "",
             model->limits.alignment_rows > 0 ? ",alignment_rows" : "",
             model->has_pae ? ",ptm,mean_pae" : "", model->has_pairing ? ",dot_bracket" : "");
    list_files(out);
    result_writer *writer = out->writers;
    *writer++ = (result_writer){"pdb", .write = write_pdb};
    *writer++ = (result_writer){"cif", .write = write_cif};
    *writer++ = keeps_submission(out) ? (result_writer){"folder", write_folder, labels_header,
                                                        "submission.csv", out->endings}
                                      : (result_writer){"folder", write_folder, out->summary_header,
                                                        "summary.csv", out->endings};
    if (model->limits.molecule == KIT_RNA) {
        *writer = (result_writer){"csv", write_submission, .header = labels_header};
    }
}

static rt_status check_included(const fold_outputs *out, const rt_job *job, rt_setting asked,
                                rt_error *error) {
    const fold_model *model = out->model;
    const char *lacked = (out->included & PAE) != 0 && !model->has_pae            ? "pae"
                         : (out->included & PAIRING) != 0 && !model->has_pairing  ? "pairing"
                         : out->wanted.distograms && model->distograms[0] == NULL ? "distances"
                                                                                  : NULL;
    if (lacked != NULL) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: this model predicts no %s", asked.origin,
                       lacked);
    }
    const bool is_in_memory = is_format(out, RESULTS_IN_MEMORY);
    const bool fits = is_in_memory ? (out->included & PICTURES) == 0
                                   : is_format(out, "folder") || out->included == 0;
    return fits || job->benchmark || job->dry_run != NULL
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_INPUT, "%s: %s a folder, as in '-o out/'", asked.origin,
                         is_in_memory ? "pictures need" : "it chooses the files of");
}

rt_status fold_outputs_choose(fold_outputs *out, const fold_model *model, const rt_job *job,
                              rt_error *error) {
    const rt_setting asked = job_setting(job, fold_include.key);
    const char *path = job_setting(job, fold_output.key).text;
    const bool is_stream = path == NULL || strcmp(path, "-") == 0 || spool_is_direct(path);
    const char *streamed = model->prefers_submission ? "csv" : "pdb";
    *out = (fold_outputs){model,
                          {out->fields, .writers = out->writers,
                           .usual = is_stream ? streamed : "folder",
                           .format = job->benchmark ? streamed : NULL, .path = path},
                          .included = asked.given ? asked.integer : 0};
    out->wanted.distograms = (out->included & DISTANCES) != 0;
    declare_fields(out);
    declare_writers(out);
    RT_TRY(results_choose(&out->file, job, error));
    out->wanted.extras = true;
    for (const result_writer *writer = out->writers; writer->format != NULL; writer++) {
        out->wanted.extras = out->wanted.extras && !is_format(out, writer->format);
    }
    RT_TRY(check_included(out, job, asked, error));
    if (!is_format(out, RESULTS_IN_MEMORY) && !is_format(out, "folder")) {
        out->included = 0;
    }
    return RT_OK;
}
