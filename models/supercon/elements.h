/* The elements' symbols and properties. scripts/element_table.py writes the table. */
#ifndef RT_SUPERCON_ELEMENTS_H
#define RT_SUPERCON_ELEMENTS_H

#include <stdbool.h>

enum { ELEMENT_COUNT = 118, PROPERTY_COUNT = 22, PROPERTY_S_VALENCE = 8 /* p, d and f follow */ };

/* What is not known is NaN. */
typedef struct element {
    char symbol[3];
    bool is_transition_metal;
    double pauling; /* electronegativity */
    double properties[PROPERTY_COUNT];
} element;

/* By atomic number − 1 */
extern const element elements[ELEMENT_COUNT];

#endif
