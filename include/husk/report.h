/* Training reports. */
#ifndef HUSK_REPORT_H
#define HUSK_REPORT_H

#include "graph.h"

#endif
