/* Output that is a folder of files with names of the task's choosing. */
#ifndef RT_KIT_NAMED_FILES_H
#define RT_KIT_NAMED_FILES_H

#include "driver/driver.h"

/* For a result_writer. What is added under one name is joined in order. A name has no '/' and does
 * not start with '.'; buffer_add_key makes such a one of an id. */
void named_files_add(buffer *text, const char *name, const void *data, size_t size);

spool_assembler named_files_assemble;

/* Fills an empty folder from several. In all but the first, `table` loses its first `header_bytes`.
 */
rt_status named_files_join(const char *const *folders, size_t count, const char *table,
                           uint64_t header_bytes, const char *path, rt_error *error);

/* Goes through the files in a folder, but for hidden ones. */
typedef rt_status named_files_visitor(void *context, const char *name, const char *path,
                                      rt_error *error);
rt_status named_files_visit(const char *path, named_files_visitor *visit, void *context,
                            rt_error *error);

rt_status named_files_count(const char *path, uint64_t *count, rt_error *error);

/* The sum over those files of the CRC-32 of each one's bytes and then its name. */
rt_status named_files_checksum(const char *path, uint32_t *checksum, rt_error *error);

#endif
