/* Reporting bad data from a kernel; the host's side is hk_fault in core/graph/device.h. */
#ifndef FAULT_CL
#define FAULT_CL

#define FAULT_INDEX 1
#define FAULT_LABEL 2
#define FAULT_LOSS 3
#define FAULT_DIVISION 4
#define FAULT_GRADIENT 5
#define FAULT_WEIGHT 6
#define FAULT_OVERFLOW 7
#define FAULT_KIND_MASK 0xff

/* Only the work-item that claims the record fills it in. */
INLINE void raise_fault(volatile __global int *fault, int step, int kind, long value, long limit) {
    if (atomic_cmpxchg(fault, 0, kind) != 0) return;
    fault[1] = step;
    fault[2] = convert_int_sat(value);
    fault[3] = convert_int_sat(limit);
}

#define RAISE_FAULT(kind, value, limit) raise_fault(fault, (int)run.s5, kind, value, limit)

#endif
