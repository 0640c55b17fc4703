/* A meter runs a program's steps, and gives their times and costs to the recorder. */
#ifndef RT_PROFILE_METER_H
#define RT_PROFILE_METER_H

#include "profile/recorder.h"

/* Fills in the hook's functions for meters, each of which takes the locks that it needs. */
void meter_attach(profiler *hook);

#endif
