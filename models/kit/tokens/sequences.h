/* Sequences from a FASTA file or from memory, as tokens. */
#ifndef RT_KIT_TOKENS_SEQUENCES_H
#define RT_KIT_TOKENS_SEQUENCES_H

#include "driver/skips.h"
#include "formats/ids.h"
#include "tokens/network.h"

/* In the order of the option's words */
typedef enum long_rule { LONG_WHOLE, LONG_WINDOW, LONG_TRUNCATE, LONG_SKIP } long_rule;

typedef struct sequence_rules {
    bool keeps_gaps;
    long_rule long_rule;
    int32_t max_length; /* in tokens, past which a sequence is long; 0 if none is */
    bool has_no_limit;  /* the task itself checks the length against a position table */
} sequence_rules;

/* Set the first five, and leave the rest zero. Close it whatever happens. */
typedef struct sequence_reader {
    const kit_network *network;
    record_source from;
    skips skipped;
    id_rule id_rule;
    sequence_rules rules;

    uint64_t count; /* that have been given */
    fasta *file;
    ids seen;
    buffer id, tokens;
    uint64_t long_count, nucleotide_count;
    kit_text changes;
} sequence_reader;

/* It lasts until the next read. */
typedef struct tokenized {
    const char *id, *header; /* the id is NULL after the last */
    uint64_t line;
    const int32_t *tokens; /* without the start and end tokens */
    int32_t count;
    const char *letters;
    int32_t letter_count;
} tokenized;

/* Gives the next sequence that the model can take, with a unique id. It skips the others. */
rt_status sequences_read(sequence_reader *reader, tokenized *next, rt_error *error);

/* Reads through input that can be read twice, so that its faults are reported before any work. The
 * total is 0 for other input. */
rt_status sequences_count(sequence_reader *reader, uint64_t *total, rt_error *error);

/* From then on it reports nothing. */
void sequences_rewind(sequence_reader *reader);
void sequences_close(sequence_reader *reader);

/* The one sequence that `score` and `logits` take */
typedef struct single_sequence {
    char *id;
    int32_t *tokens;
    char *letters; /* one for each token, as the model reads it */
    int32_t count;
} single_sequence;

extern const rt_option sequence_option;

/* From a FASTA file, or else from the setting's own letters. Free it whatever happens. */
rt_status sequence_from(const kit_network *network, const rt_job *job, single_sequence *sequence,
                        rt_error *error);
void sequence_free(single_sequence *sequence);

/* Gives `rt bench` a random one. */
rt_status sequence_give_random(const kit_network *network, int64_t length,
                               const rt_benchmark_input *to, rt_error *error);

/* Windows over a sequence that is too long. They are evenly spread and overlap by half or more, and
 * a token belongs to the one whose middle is nearest. A sequence that fits has one. */
typedef struct tiling {
    int32_t length, size; /* the tokens of the sequence, and of each window */
    int32_t count;
} tiling;

/* Tokens [first, end) belong to it. */
typedef struct tile {
    int32_t start, first, end;
} tile;

tiling tiling_over(int32_t length, int32_t longest);
tile tiling_at(tiling windows, int32_t number);

/* The number of the window that a token belongs to */
int32_t tiling_find(tiling windows, int32_t index);

#endif
