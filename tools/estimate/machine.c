/* Describes a machine from the table as a device, and measures the CPU's rates. */
#include "estimate/card.h"
#include "estimate/estimate.h"

rt_device_info machine_info(const dry_job *job, const machine *of) {
    rt_device_info info = of->is_card ? card_info(of) : job->opened->device->info;
    if (!of->is_card && of->memory_bytes > 0) {
        info.free_bytes = (uint64_t)of->memory_bytes;
    }
    const uint64_t limit = (uint64_t)runtime_setting(&job->runtime, &option_memory_limit).integer;
    info.free_bytes = limit > 0 && limit < info.free_bytes ? limit : info.free_bytes;
    return info;
}

static rt_status measure(rt_device *device, rt_precision precision, rt_ceilings *found,
                         rt_error *error) {
    *found = (rt_ceilings){.size = sizeof *found};
    if (device->backend->measure == NULL) {
        return RT_FAIL(error, RT_ERROR_UNAVAILABLE, "backend %s cannot measure its rates",
                       device->name);
    }
    rt_status status;
    WITH_DEVICE(device,
                status = device->backend->measure(device->context, precision, found, error));
    return status;
}

static double first_known(double a, double b) { return a > 0 ? a : b; }

/* A report's peaks are better than this moment's, when the machine may be busy. It has no rate for
 * f32 beside a narrower precision, so the ratio of the two is measured now. */
rt_status machine_rate(const dry_job *job, const json_t *report, machine *processor,
                       rt_error *error) {
    const rt_precision precision = job->opened->precision;
    if (precision != RT_PRECISION_F32 && precision != processor->narrow_precision) {
        processor->narrow_flops = 0;
        processor->narrow_precision = precision;
    }
    if (processor->bytes_per_second > 0 && processor->f32_flops > 0 &&
        (processor->narrow_flops > 0 || precision == RT_PRECISION_F32)) {
        return RT_OK;
    }
    rt_ceilings wide;
    RT_TRY(measure(job->opened->device, RT_PRECISION_F32, &wide, error));
    rt_ceilings narrow = wide;
    RT_TRY(precision != RT_PRECISION_F32 ? measure(job->opened->device, precision, &narrow, error)
                                         : RT_OK);

    const char *theirs = report_text(report, "precision");
    const double flops = report_number(report, "ceiling_flops_per_second");
    const bool is_alike = strcmp(theirs, rt_precision_name(precision)) == 0;
    const double pace = is_alike && flops > 0 ? flops / narrow.flops_per_second : 1;
    const double bytes = report_number(report, "ceiling_bytes_per_second");
    processor->f32_flops = first_known(processor->f32_flops, pace * wide.flops_per_second);
    if (precision != RT_PRECISION_F32) {
        processor->narrow_flops =
            first_known(processor->narrow_flops, pace * narrow.flops_per_second);
    }
    processor->bytes_per_second =
        first_known(processor->bytes_per_second,
                    first_known(bytes, fmax(wide.bytes_per_second, narrow.bytes_per_second)));
    return RT_OK;
}
