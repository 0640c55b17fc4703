/* FASTA and FASTQ, and the ids of their records. */
#include "formats/sequence_reader.h"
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
        REQUIRE(record.qualities == NULL || record.is_cut ||
                strlen(record.qualities) == record.count);
        ids_find(rule, &record, &id);
        REQUIRE(ids_claim(&seen, &id, record.line, source_file("in"), NULL, &error) == RT_OK);
        REQUIRE(id.data[0] != '\0');
    }
    buffer_free(&id);
    ids_free(&seen);
    fasta_close(file);
    return is_valid;
}

static rt_status accept(void *context, const fasta_record *record, rt_error *error) {
    sequence_reader *reader = context;
    REQUIRE(strpbrk(record->letters, " \r\n") == NULL);
    return record->count > 0 ? RT_OK : sequence_reader_skip(reader, record->line, error, "empty");
}

/* The text is the id of every record, and the sequence of the last. */
static void read_from_memory(const char *text) {
    const rt_field fields[] = {
        {"id", RT_FIELD_TEXT, .data = (const char *[]){text, text, text, text}},
        {"sequence", RT_FIELD_TEXT, .data = (const char *[]){"AC\nGT", NULL, "AC GT", text}}};
    const rt_records records = {sizeof records, 4, fields, 2, NULL};
    sequence_reader reader = {.from = {"input", &records},
                              .skipped.observer = &fuzz_observer,
                              .context = &reader,
                              .check = accept};
    rt_error error;
    if (fuzz_accepts(sequence_reader_survey(&reader, &error), &error)) {
        const uint64_t total = reader.count;
        fasta_record record;
        for (uint64_t line = 1; line <= 3; line += 2) {
            REQUIRE(sequence_reader_next(&reader, &record, &error) == RT_OK && record.line == line);
            REQUIRE(strcmp(record.letters, "ACGT") == 0 &&
                    strcmp(record.header, reader.id.data) == 0);
        }
        REQUIRE(reader.count == total && total + reader.skipped.count == 4);
    } else {
        REQUIRE(strchr(text, '>') != NULL && strstr(error.message, "input[3]") != NULL);
    }
    sequence_reader_close(&reader);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const char *path = fuzz_file(data, size);
    fasta *file;
    rt_error error;
    if (fuzz_accepts(fasta_open(source_file(path), NULL, &file, &error), &error)) {
        read_records(file, (id_rule)(size % 3));
    }
    fuzz_was_valid = fuzz_accepts(fasta_open_reads(source_file(path),
                                                   (fasta_limits){MOST_LETTERS, FASTA_LONGEST_LINE},
                                                   NULL, &file, &error),
                                  &error) &&
                     read_records(file, ID_WORD);
    char *text = strndup((const char *)data, size);
    read_from_memory(text);
    free(text);
    return 0;
}
