/* Reads a text file line by line, however it was saved: LF, CRLF or bare CR, with or without a
 * byte-order mark, UTF-8 or UTF-16, plain, gzip or BGZF. BCF comes as VCF. Compressed data that is
 * damaged or cut short is an error. */
#ifndef RT_TEXT_H
#define RT_TEXT_H

#include "rt/status.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct rt_text rt_text;

/* "-" is standard input. A line of more than `longest` bytes will be an error. */
RT_API rt_status rt_text_open(const char *path, size_t longest, rt_text **text, rt_error *error);
RT_API void rt_text_close(rt_text *text);

/* Gives the next line without its ending, or NULL after the last. The caller may change it, and it
 * lasts until the next call. No-break spaces come as plain ones. */
RT_API rt_status rt_text_read(rt_text *text, char **line, rt_error *error);

/* The number of the line last read, from 1. */
RT_API uint64_t rt_text_line_number(const rt_text *text);

/* False if the file stopped within the line last read. */
RT_API bool rt_text_line_is_ended(const rt_text *text);

#endif
