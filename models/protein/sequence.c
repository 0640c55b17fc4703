#include "sequence.h"

#include "formats/names.h"
#include "proteins.h"

#include <inttypes.h>
#include <unistd.h>

const rt_option sequence_option =
    RT_OPTION("sequence", .placeholder = "FILE|LETTERS",
              .help = "a FASTA file with one protein, or its letters in upper case");

static rt_status keep(const protein *given, sequence *made, rt_error *error) {
    made->id = strdup(given->id);
    made->residues = malloc((size_t)given->count * sizeof *made->residues);
    if (made->id == NULL || made->residues == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    memcpy(made->residues, given->residues, (size_t)given->count * sizeof *made->residues);
    made->count = given->count;
    return RT_OK;
}

static rt_status read_only_protein(proteins *all, sequence *made, rt_error *error) {
    protein next;
    RT_TRY(fasta_open(source_file(all->path), all->skipped.observer, &all->file, error));
    RT_TRY(proteins_read(all, &next, error));
    if (next.id == NULL) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: there is no protein in it",
                       input_name(all->path));
    }
    RT_TRY(keep(&next, made, error));
    RT_TRY(proteins_read(all, &next, error));
    return next.id == NULL
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_INPUT, "%s:%" PRIu64 ": a second protein; give just one",
                         input_name(all->path), next.line);
}

static rt_status read_letters(architecture which, rt_setting letters, const rt_observer *observer,
                              sequence *made, rt_error *error) {
    made->id = strdup("sequence");
    made->residues = calloc(strlen(letters.text), sizeof *made->residues);
    if (made->id == NULL || made->residues == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    changes changed = {0, 0, 0};
    size_t stray;
    char text[STRAY_TEXT];
    made->count = alphabet_encode(which, letters.text, false, made->residues, &changed, &stray);
    if (made->count < 0) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: character %zu is %s, which is no residue",
                       letters.origin, stray + 1, stray_text(letters.text[stray], text));
    }
    report_changes(observer, letters.origin, &changed);
    return made->count > 0
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_INPUT, "%s: there are no residues", letters.origin);
}

/* Lower case or a dot means a file, so that a mistyped name is not read as a protein. */
static bool is_letters(const char *text) {
    for (const char *at = text; *at != '\0'; at++) {
        if (strncmp(at, "<mask>", strlen("<mask>")) == 0) {
            at += strlen("<mask>") - 1;
        } else if ((*at >= 'a' && *at <= 'z') || *at == '.' || *at == '/') {
            return false;
        }
    }
    return strcmp(text, "-") != 0 && access(text, F_OK) != 0;
}

rt_status sequence_from(const rt_network *network, const rt_job *job, const char *task,
                        sequence *made, rt_error *error) {
    const architecture which = network->size.architecture;
    const rt_setting given = rt_config_get(job->config, task, &sequence_option);
    if (!given.given) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "%s needs the protein, as in '--sequence protein.fasta'", task);
    }
    RT_TRY(alphabet_check(network, error));
    if (is_letters(given.text)) {
        return read_letters(which, given, job->observer, made, error);
    }

    proteins all = {.path = given.text,
                    .rules = {.architecture = which, .max_length = INT32_MAX},
                    .skipped = {job->observer, .strict = true}};
    const rt_status status = read_only_protein(&all, made, error);
    proteins_close(&all);
    return status;
}

void sequence_free(sequence *gone) {
    free(gone->id);
    free(gone->residues);
}
