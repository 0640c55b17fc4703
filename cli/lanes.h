/* --device all: a process for each device computes a lane of the job, and the lanes are merged. */
#ifndef RT_CLI_LANES_H
#define RT_CLI_LANES_H

#include "cli.h"

#include <limits.h>

/* lane_folder.c: OUTPUT.rt-lanes, or a temporary folder if the output is no file. */

typedef struct lane_folder {
    char path[PATH_MAX];
    bool is_temporary;
    bool is_resumed; /* it had work in it */
    int lock;        /* −1 until it is open */
    rt_lane lanes;
} lane_folder;

/* `output` may be NULL. */
void lane_folder_find(const char *output, lane_folder *found);
bool lane_folder_has_work(const lane_folder *folder);

/* A job that is resumed keeps its number of lanes; a new one gets `count`. */
rt_status lane_folder_open(lane_folder *folder, bool resumes, int32_t count, rt_error *error);
void lane_folder_close(lane_folder *folder, bool keeps);

/* lane_processes.c */

/* With no backend, the one device that the settings name. */
typedef struct device_list {
    char backend[64];
    int32_t count;
    int32_t numbers[RT_MOST_LANES];
} device_list;

/* Asks in a process of its own, since one that has touched a GPU cannot fork. */
rt_status list_all_devices(const rt_runtime *runtime, device_list *found, rt_error *error);

/* Runs every lane, and counts their records in `work`. If one fails, the others are stopped. */
rt_status run_lanes(rt_config *config, const char *task, const rt_lane *lanes,
                    const device_list *devices, const rt_observer *terminal, rt_work *work,
                    rt_error *error);

#endif
