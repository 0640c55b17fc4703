#include "windows.h"

int64_t window_start(const edit *change, int32_t size) {
    const int64_t centred = change->start - size / 2;
    const int64_t latest = change->in.length - size;
    return centred < 0 || latest < 0 ? 0 : centred < latest ? centred : latest;
}

rt_status window_read(const reference *genome, const edit *change, int32_t size, char *window,
                      rt_error *error) {
    memset(window, 'A', (size_t)size);
    return reference_read(genome, &change->in, window_start(change, size),
                          size < change->in.length ? size : change->in.length, window, error);
}

/* Bases that the alleles share keep the reference's own letters, which may be ambiguous ones. */
void window_edit(const char *window, const edit *change, int32_t size, char *edited) {
    const int64_t locus = change->start - window_start(change, size);
    const int64_t refs = (int64_t)strlen(change->ref);
    const int64_t removed = refs < size - locus ? refs : size - locus;
    const int64_t added = (int64_t)strlen(change->alt);
    const int64_t shift = locus < size / 2 ? 0 : added - removed;
    for (int64_t i = 0; i < size; i++) {
        const int64_t within = i + shift - locus;
        const bool is_new = within >= 0 && within < added &&
                            (within >= removed || change->alt[within] != change->ref[within]);
        const int64_t from = locus + (within < added ? within : within - added + removed);
        edited[i] = (char)(is_new                     ? change->alt[within]
                           : from >= 0 && from < size ? window[from]
                                                      : 'N');
    }
}

void window_tokens(const rt_network *network, const char *window, int32_t size, int32_t *tokens) {
    const int32_t start = (int32_t)network->dna_start;
    *tokens++ = start + DNA_OPEN;
    for (int32_t first = 0; first < size; first += WORD_SIZE) {
        int32_t word = 0;
        for (int32_t i = first; i < first + WORD_SIZE && word >= 0; i++) {
            const char letter = (char)(i < size ? window[i] : 'A');
            const int32_t digit = letter == 'A'   ? 0
                                  : letter == 'T' ? 1
                                  : letter == 'C' ? 2
                                  : letter == 'G' ? 3
                                                  : -1;
            word = digit >= 0 ? 4 * word + digit : -1;
        }
        *tokens++ = start + (word >= 0 ? DNA_FIRST_WORD + word : DNA_UNKNOWN);
    }
    *tokens = start + DNA_CLOSE;
}
