/* FASTA and FASTQ, and the ids of their records. */
#include "formats/ids.h"
#include "fuzz.h"

enum { MOST_LETTERS = 40 };

static bool read_records(fasta *file, id_rule rule) {
    ids seen = {0};
    buffer id = {0};
    fasta_record record;
    rt_error error;
    bool is_valid;
    while ((is_valid = fuzz_accepts(fasta_read(file, &record, &error), &error)) &&
           record.header != NULL) {
        REQUIRE(memchr(record.letters, ' ', record.count) == NULL);
        REQUIRE(record.count == 0 || fasta_line_of(file, record.count - 1) >= record.line);
        ids_find(rule, &record, &id);
        REQUIRE(ids_claim(&seen, &id, record.line, "in", NULL, &error) == RT_OK);
        REQUIRE(id.data[0] != '\0');
    }
    buffer_free(&id);
    ids_free(&seen);
    fasta_close(file);
    return is_valid;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const char *path = fuzz_file(data, size);
    fasta *file;
    rt_error error;
    if (fuzz_accepts(fasta_open(source_file(path), NULL, &file, &error), &error)) {
        read_records(file, (id_rule)(size % 3));
    }
    fuzz_was_valid =
        fuzz_accepts(fasta_open_reads(source_file(path), MOST_LETTERS, NULL, &file, &error),
                     &error) &&
        read_records(file, ID_WORD);
    return 0;
}
