#include "windows.h"

windows windows_over(int32_t length, int32_t longest) {
    if (length <= longest) {
        return (windows){length, length, 1};
    }
    const int32_t stride = longest / 2;
    return (windows){length, longest, 1 + (length - longest + stride - 1) / stride};
}

static int32_t start_of(windows all, int32_t number) {
    return number == 0 ? 0 : (int32_t)((int64_t)(all.length - all.size) * number / (all.count - 1));
}

static int32_t first_of(windows all, int32_t number) {
    return number == 0 ? 0
           : number == all.count
               ? all.length
               : (start_of(all, number - 1) + start_of(all, number) + all.size) / 2;
}

window windows_at(windows all, int32_t number) {
    return (window){start_of(all, number), first_of(all, number), first_of(all, number + 1)};
}

int32_t windows_find(windows all, int32_t index) {
    int32_t low = 0;
    for (int32_t high = all.count - 1; low < high;) {
        const int32_t middle = (low + high + 1) / 2;
        if (first_of(all, middle) <= index) {
            low = middle;
        } else {
            high = middle - 1;
        }
    }
    return low;
}
