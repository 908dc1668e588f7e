/* A new last layer for a published model, so that it can be trained on other classes. */
#ifndef HUSK_TOOL_HEAD_H
#define HUSK_TOOL_HEAD_H

#include "tool/husk/session.h"

#define NEW_HEAD "new_head"

/* Gives the model file a head for the training data, if it knows no classes and its outputs are not theirs.
 */
bool fit_head_to_data(session *s);
/* Gives it the head that an earlier run gave it, if the file of --resume or of --weights has one. */
bool restore_head(session *s);

#endif
