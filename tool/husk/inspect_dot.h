#ifndef HUSK_TOOL_INSPECT_DOT_H
#define HUSK_TOOL_INSPECT_DOT_H

#include <husk/husk.h>

/* Shows the graph in Graphviz's language: a box for each layer and for each op outside one. */
bool show_as_dot(const husk_graph *graph);

#endif
