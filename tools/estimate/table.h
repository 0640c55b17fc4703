/* The table of devices: this machine's processor, and then the cards of an INI file. */
#ifndef RT_ESTIMATE_TABLE_H
#define RT_ESTIMATE_TABLE_H

#include "base/support.h"
#include "rt/config.h"

/* Of the processor, a number that the file does not give is 0. */
typedef struct machine {
    const char *id, *name;
    const char *reported_as; /* ends of the name that its driver gives, parted by commas */
    bool is_card;
    double memory_bytes, bytes_per_second;
    double f32_flops, narrow_flops; /* a second */
    rt_precision narrow_precision;  /* that of `narrow_flops` */
    int64_t multiprocessors;
    bool fuses_products;
    double dollars_per_hour; /* NaN if it has no price */
} machine;

typedef struct table {
    char *path;
    rt_config *file; /* owns the strings */
    LIST(machine) machines;
} table;

/* Reads the file that `named` gives, or else the installed one. Free the zeroed `devices` whether
 * or not this succeeds. */
rt_status device_table_read(rt_setting named, table *devices, rt_error *error);
void table_free(table *devices);

/* The index of the card that a driver calls `name`, or 0 if there is none. */
size_t table_find_card(const table *devices, const char *name);

#endif
