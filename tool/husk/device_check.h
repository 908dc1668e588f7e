/* husk devices --check */
#ifndef HUSK_TOOL_DEVICE_CHECK_H
#define HUSK_TOOL_DEVICE_CHECK_H

#include "tool/husk/session.h"

/* Opens the session's device, calls `opened`, and compares the device's kernels with the reference. True only
 * if every case ran and agreed. */
bool check_device(session *s, bool (*opened)(session *s));

#endif
