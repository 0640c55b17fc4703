#include "driver/receipt.h"
#include "results/results.h"
