/* Records in memory: a task's input in place of a file, and its results in place of bytes.
 *
 * They are held by column. A field has one value for each record, and all its values have one type
 * and shape. docs/api.md lists each task's fields. */
#ifndef RT_RECORDS_H
#define RT_RECORDS_H

#include "rt/tensor.h"

typedef enum rt_field_type {
    RT_FIELD_TEXT = 0, /* const char *, UTF-8; in input, NULL for no value */
    RT_FIELD_I64 = 1,  /* INT64_MIN for no value */
    RT_FIELD_F32 = 2,  /* NaN for no value, here and in the next */
    RT_FIELD_F64 = 3,
} rt_field_type;

typedef struct rt_field {
    const char *name;
    rt_field_type type;
    rt_shape shape;   /* of one record's value; rank 0, as it is when left out, for a single one */
    const void *data; /* the records' values, one after the other, each in row-major order */
} rt_field;

typedef struct rt_records {
    size_t size; /* sizeof(rt_records) */
    int64_t count;
    const rt_field *fields;
    size_t field_count;
    /* Of results whose input came from memory: the input record that each is for, from 0. A record
     * that was skipped has no result. Otherwise NULL. */
    const int64_t *origins;
} rt_records;

/* NULL if there is no field of that name. */
static inline const rt_field *rt_records_field(const rt_records *records, const char *name) {
    for (size_t i = 0; i < records->field_count; i++) {
        if (strcmp(records->fields[i].name, name) == 0) {
            return &records->fields[i];
        }
    }
    return NULL;
}

#endif
