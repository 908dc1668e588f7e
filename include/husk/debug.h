/* Finding where a NaN comes from. docs/debugging.md has the whole method. */
#ifndef HUSK_DEBUG_H
#define HUSK_DEBUG_H

#include "device.h"

/* Turns debug mode on or off for all graphs of the device, while no other thread uses it. HUSK_DEBUG=1 in the
 * environment turns it on for every device.
 *
 * Each run then waits, and is looked at. Where a step's loss or gradient is not finite, the HUSK_ERR_FAULT
 * that reports it also names the op in which that began, its layer, the pass and the ranges of its inputs. A
 * read or an evaluation that gives NaN fails in the same way. Results are otherwise the same, bit for bit. */
HUSK_API void husk_set_debug(husk_device *device, bool on);

#endif
