#ifndef RT_SUPERCON_REWARD_H
#define RT_SUPERCON_REWARD_H

#include "runner.h"

/* How near a sampled formula is to the right one, by position. It is 100 if they are the same. */
double reward_for(const spelt *sample, const formula *target);

#endif
