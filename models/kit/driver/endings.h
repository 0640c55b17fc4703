/* What the ending of an output's name promises. A file holds that, or is not written. */
#ifndef RT_KIT_ENDINGS_H
#define RT_KIT_ENDINGS_H

#include "driver/receipt.h"

/* Whether `path`, which may be NULL, ends as files of that format do, such as "tsv". */
bool endings_promise(const char *path, const char *format);

/* Whether two names end in ways that promise the same format of rt's. */
bool endings_agree(const char *first, const char *second);

/* Fails if `path`, which may be NULL, promises another format than the file has. With `is_chosen`
 * the user has asked for that format, and may give it the ending of any other that rt writes. */
rt_status endings_check(const char *path, const file_facts *file, bool is_chosen, rt_error *error);

#endif
