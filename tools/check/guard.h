/* A device that watches another. It fills fresh memory with NaN, and each step's outputs again
 * before every run. A run fails if it changes any other byte, in a buffer or just past one. */
#ifndef RT_CHECK_GUARD_H
#define RT_CHECK_GUARD_H

#include "device/device.h"

/* Puts the guard between the core and the backend of a device that has nothing allocated yet. A
 * thread may have one at a time, and closing the device removes it. */
void guard_device(rt_device *device);

/* Takes it out and puts it back, between times when nothing is allocated. */
void guard_enable(rt_device *device, bool is_on);

#endif
