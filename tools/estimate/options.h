#ifndef RT_ESTIMATE_OPTIONS_H
#define RT_ESTIMATE_OPTIONS_H

#include "rt/config.h"

extern const rt_option option_devices, option_measured;

#endif
