/* The table of formats, and what its writers and the driver share. */
#ifndef RT_KIT_WRITERS_H
#define RT_KIT_WRITERS_H

#include "driver/paths.h"
#include "driver/provenance.h"
#include "results/embeddings.h"

/* Rows that wait to be given on together, held by column */
typedef struct column_run {
    rt_field *fields;
    size_t count;
    buffer *values;  /* for each field; text is strings with their terminators */
    buffer *strings; /* for each field of text, pointers into its values */
    buffer names, origins;
    int64_t rows;
    double began; /* the clock at the first of them */
    bool has_given;
    rt_status (*take)(void *context, const rt_records *records, rt_error *error);
    void *context;
} column_run;

struct result_sink {
    const driver_file *file;
    const struct result_format *format; /* NULL for text that the kit does not write */
    const result_writer *writer;        /* the task's own; or NULL */
    const rt_observer *observer;
    buffer *text; /* goes to the spool */
    buffer header, line, cell;
    char separator;
    int32_t id, sequence, quality; /* places among the fields */
    bool lists_ids;                /* beside a .npy file */
    int64_t origin;                /* of the record whose rows are being added */
    column_run run;
    rt_status status;
    rt_error *error;
};

/* An output that cannot be appended to is assembled from its spool, which is read back. */
typedef struct replay {
    result_sink *out;
    FILE *written;
    const char *path; /* of the output */
    uint64_t count;   /* records read */
    buffer bytes;     /* of the last one */
} replay;

typedef rt_status result_joiner(const char *const *pieces, size_t count, const char *path,
                                const rt_observer *observer, rt_error *error);

/* A format that only some task writes has just the first three. */
typedef struct result_format {
    const char *name;
    const char *endings; /* the usual one first */
    const char *title;   /* for messages */
    bool (*fits)(const driver_file *file);
    void (*add)(result_sink *out, const result_value *values);
    void (*add_embedding)(result_sink *out, const embedding *next);
    rt_status (*assemble)(replay *from, rt_error *error);
    result_joiner *join;   /* for merge, if it is one assembled file */
    spool_assembler *gzip; /* for text whose readers do not take BGZF */
} result_format;

/* formats.c */

/* NULL if there is none of that name. */
const result_format *results_format_named(const char *name);

/* What makes a file of this format's text at `path`, which may be NULL. It is NULL if the spool
 * becomes the file. */
spool_assembler *results_text_assembler(const char *format, const char *path);

/* Settles the file's format and header. `out` has its observer and text, and must stay where it is.
 * Close it whatever happens. */
rt_status results_open(result_sink *out, driver_file *file, const rt_job *job, rule_set *rules,
                       rt_error *error);
void results_close(result_sink *out);

/* Whether two names end in ways that promise the same format. */
bool endings_agree(const char *first, const char *second);

/* Fails if `path`, which may be NULL, promises another format than the file has. With `is_chosen`
 * the user has asked for that format, and may give it the ending of any other that rt writes. */
rt_status endings_check(const char *path, const file_facts *file, bool is_chosen, rt_error *error);

/* Adds to a message the endings of the other formats that fit. */
void endings_suggest(const driver_file *file, rt_error *error);

/* text.c */

/* A passed-through row's next cell without its quotes, in `cell`. *row is NULL after the last. */
const char *text_next_cell(const char **row, char separator, buffer *cell);

/* The cells of the fields from `first` to before `end`, with no end of line */
void text_add_cells(const result_sink *out, const result_value *values, size_t first, size_t end,
                    buffer *text);

void text_add_header(result_sink *out);
void text_add_row(result_sink *out, const result_value *values);
void text_add_sequence(result_sink *out, const result_value *values);
void text_add_embedding(result_sink *out, const embedding *next);

/* columns.c */

rt_status columns_open(result_sink *out, rt_error *error);
void columns_close(column_run *run);

/* Each adds to the run, and gives that on once it is full. */
void columns_add_row(result_sink *out, const result_value *values);
void columns_add_embedding(result_sink *out, const embedding *next);

/* Gives on the rows that have waited long, or at the end all of them. There is always one run. */
rt_status columns_flush(column_run *run, bool is_end, rt_error *error);

/* The first adds a row to the spool, and the second gives the spool's rows to out->run. */
void columns_spool_row(result_sink *out, const result_value *values);
rt_status columns_replay(replay *from, rt_error *error);

/* embeddings.c */

extern const char *const embedding_kind_names[KIND_COUNT];

static inline bool has_one_kind(const embeddings *layout) {
    return (layout->kinds & (layout->kinds - 1)) == 0;
}

/* Adds a record to the spool. */
void embeddings_spool(const embeddings *layout, const embedding *next, buffer *text);

/* The record lasts until the next call. Its id is NULL after the last. */
rt_status embeddings_replay(replay *from, const embeddings *layout, embedding *next,
                            rt_error *error);

/* Appends the spool's next `size` bytes to `to`. */
rt_status replay_read(const replay *from, size_t size, buffer *to, rt_error *error);

/* Sets *end if the spool has no more, and lets the user stop the assembly. */
rt_status replay_advance(replay *from, bool *end, rt_error *error);
rt_status report_assembled(const rt_observer *observer, uint64_t count, rt_error *error);

/* gzip.c, hdf5.c, numpy.c and torch.c */

spool_assembler write_gzip;
rt_status write_hdf5(replay *from, rt_error *error);
rt_status write_numpy(replay *from, rt_error *error);
rt_status write_torch_folder(replay *from, rt_error *error);
result_joiner join_hdf5, join_numpy;

/* Adds a row of fields to the spool of a .npy file. */
void numpy_spool_row(result_sink *out, const result_value *values);

static inline size_t fields_count(const result_field *fields) {
    size_t count = 0;
    while (fields[count].name != NULL) {
        count++;
    }
    return count;
}

/* The value of a field of text, or the word for none */
static inline const char *text_or_absent(const result_field *field, const char *text) {
    return text != NULL ? text : field->absent != NULL ? field->absent : "";
}

#endif
