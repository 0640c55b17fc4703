#include "dna.h"

#include "driver/driver.h"
#include "formats/names.h"
#include "variants/alleles.h"

#include <inttypes.h>

static rt_status check_record(dna_file *all, const fasta_record *found, bool *is_usable,
                              rt_error *error) {
    const char *source = input_name(all->path);
    const size_t stray = strspn(found->letters, DNA_LETTERS);
    *is_usable = false;
    if (found->is_cut || (int64_t)found->count > all->longest) {
        return skips_add(&all->skipped, error,
                         "%s:%" PRIu64 ": '%.200s' has over %" PRId64 " bases, the most that fit",
                         source, found->line, all->id.data, all->longest);
    }
    if (stray < found->count) {
        return skips_add(&all->skipped, error,
                         "%s:%" PRIu64 ": in '%.200s', character %zu is no letter of DNA", source,
                         fasta_line_of(all->file, stray), all->id.data, stray + 1);
    }
    *is_usable = found->count > 0;
    return *is_usable ? RT_OK
                      : skips_add(&all->skipped, error, "%s:%" PRIu64 ": '%.200s' has no bases",
                                  source, found->line, all->id.data);
}

rt_status dna_read(dna_file *all, dna *next, rt_error *error) {
    *next = (dna){.id = NULL};
    RT_TRY(all->file != NULL
               ? RT_OK
               : fasta_open(source_file(all->path), all->skipped.observer, &all->file, error));
    fasta_record found;
    for (bool is_usable = false; !is_usable;) {
        RT_TRY(fasta_read(all->file, &found, error));
        if (found.header == NULL) {
            ids_report(&all->seen, input_name(all->path), all->skipped.observer);
            return RT_OK;
        }
        ids_find(all->rule, &found, &all->id);
        RT_TRY(all->id.failed ? RT_FAIL_MEMORY(error)
                              : check_record(all, &found, &is_usable, error));
    }
    RT_TRY(ids_claim(&all->seen, &all->id, found.line, source_file(all->path),
                     all->skipped.observer, error));
    *next = (dna){strdup(all->id.data), strdup(found.header), upper_copy(found.letters),
                  (int32_t)found.count};
    all->count++;
    return next->id == NULL || next->header == NULL || next->letters == NULL ? RT_FAIL_MEMORY(error)
                                                                             : RT_OK;
}

void dna_free(dna *gone) {
    free(gone->id);
    free(gone->header);
    free(gone->letters);
}

void dna_rewind(dna_file *all) {
    fasta_close(all->file);
    all->file = NULL;
    ids_free(&all->seen);
    all->skipped.observer = &driver_silence;
}

void dna_close(dna_file *all) {
    fasta_close(all->file);
    ids_free(&all->seen);
    buffer_free(&all->id);
}
