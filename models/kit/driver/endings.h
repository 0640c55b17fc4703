#include "driver/provenance.h"
#include "results/results.h"
