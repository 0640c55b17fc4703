/* The bytes of an input file or pipe, through htslib: plain, or out of gzip or BGZF. BCF comes as
 * the VCF text that it stands for. */
#ifndef RT_INPUT_H
#define RT_INPUT_H

#include "rt/status.h"

#include <stddef.h>

typedef struct input input;

/* "-" is standard input, and any other path is a file's, never a URL. It refuses a format that
 * htslib knows to hold no text. Close it whatever happens. */
rt_status input_open(const char *path, input **made, rt_error *error);
void input_close(input *file);

/* For messages */
const char *input_title(const input *file);

/* Gives the next bytes, which a zero byte follows and which last until the next call. `size` is 0
 * at the end of a whole file; one that is damaged or cut short is an error. */
rt_status input_read(input *file, const char **bytes, size_t *size, rt_error *error);

#endif
