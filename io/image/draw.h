/* Showing what was found in a picture. */
#ifndef HK_DRAW_H
#define HK_DRAW_H

#include <stdint.h>

/* 0xRRGGBB. Neighbouring classes differ much, and black text can be read on each. */
uint32_t hk_class_colour(int label);

#endif
