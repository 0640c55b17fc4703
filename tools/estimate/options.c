/* The options of rt estimate. */
#include "runtime/options.h"

#include "estimate/options.h"

const rt_option option_devices = RT_OPTION(
    "devices", .placeholder = "FILE", .help = "the table of devices, in place of conf/devices.ini");
const rt_option option_measured =
    RT_OPTION("measured", .placeholder = "REPORT[,...]",
              .help = "reports of rt bench, whose efficiencies replace the assumed ones");

const rt_option *const estimate_options[] = {&option_devices, &option_measured, &option_json, NULL};
