#ifndef RT_BETARHO_WARM_START_H
#define RT_BETARHO_WARM_START_H

#include "model.h"

/* Copies what fits of a model of other sizes into a new one that is being trained, head for head
 * and point for point, and says what it did. A copied row gets zeros for the inputs that it lacked.
 */
rt_status warm_start(const rt_network *old, const rt_network *target, const rt_observer *observer,
                     rt_error *error);

#endif
