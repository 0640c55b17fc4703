#include "dna.h"

#include "formats/names.h"
#include "variants/alleles.h"

#include <inttypes.h>

static rt_status check_record(void *context, const fasta_record *found, rt_error *error) {
    dna_file *input = context;
    sequence_reader *reader = &input->reader;
    const size_t stray = strspn(found->letters, DNA_LETTERS);
    if (found->is_cut || (int64_t)found->count > input->longest) {
        return sequence_reader_skip(reader, found->line, error,
                                    "'%.200s' has over %" PRId64 " bases, the most that fit",
                                    reader->id.data, input->longest);
    }
    if (stray < found->count) {
        return sequence_reader_skip(reader, fasta_line_of(reader->file, stray), error,
                                    "in '%.200s', character %zu is no letter of DNA",
                                    reader->id.data, stray + 1);
    }
    return found->count > 0 ? RT_OK
                            : sequence_reader_skip(reader, found->line, error,
                                                   "'%.200s' has no bases", reader->id.data);
}

rt_status dna_read(dna_file *input, dna *next, rt_error *error) {
    sequence_reader *reader = &input->reader;
    reader->check = check_record;
    reader->context = input;
    *next = (dna){.id = NULL};
    fasta_record found;
    RT_TRY(sequence_reader_next(reader, &found, error));
    if (found.header == NULL) {
        return RT_OK;
    }
    *next = (dna){strdup(reader->id.data), strdup(found.header), upper_copy(found.letters),
                  (int32_t)found.count, source_origin(reader->from, found.line)};
    return next->id == NULL || next->header == NULL || next->letters == NULL ? RT_FAIL_MEMORY(error)
                                                                             : RT_OK;
}

void dna_free(dna *read) {
    free(read->id);
    free(read->header);
    free(read->letters);
}
