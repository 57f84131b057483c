/* Reductions done the plain way, on values that give the same result in any order. */
#pragma once

#include <weft/collective.h>

#include <stdbool.h>

size_t element_size(weft_type_t type);

/* Some operation that is defined for the type. */
weft_op_t some_op(weft_type_t type, uint64_t random);

/* Each writes one element, and leaves its padding as it is. */
void make_operand(weft_type_t type, uint64_t random, unsigned char* element);
void reduce_plainly(weft_type_t type, weft_op_t op, unsigned char* result,
                    const unsigned char* operand);

/* It ignores padding, and the sign of zero. */
bool same_value(weft_type_t type, const unsigned char* a, const unsigned char* b);
