/* Windows over a protein that is too long. They are evenly spread and overlap by half or more, and
 * a residue belongs to the one whose middle is nearest. A protein that fits has one. */
#ifndef RT_PROTEIN_WINDOWS_H
#define RT_PROTEIN_WINDOWS_H

#include <stdint.h>

typedef struct windows {
    int32_t length, size; /* the residues of the protein, and of each window */
    int32_t count;
} windows;

/* Residues [first, end) belong to it. */
typedef struct window {
    int32_t start, first, end;
} window;

windows windows_over(int32_t length, int32_t longest);
window windows_at(windows all, int32_t number);

/* The number of the window that a residue belongs to */
int32_t windows_find(windows all, int32_t index);

#endif
