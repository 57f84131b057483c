#include "reference.h"

#include <string.h>

typedef enum Scalar { NONE, SIGNED, UNSIGNED, REAL } Scalar;

/* A type as one or two numbers. */
typedef struct Fields {
    Scalar first;
    size_t first_size;
    Scalar second;
    size_t second_size;
    size_t second_offset;
    size_t size;
} Fields;

#define ONE(kind, type)                                                                            \
    { kind, sizeof(type), NONE, 0, 0, sizeof(type) }
#define PAIR(type, other)                                                                          \
    struct {                                                                                       \
        type value;                                                                                \
        other next;                                                                                \
    }
#define TWO(kind, type, other_kind, other)                                                         \
    {                                                                                              \
        kind, sizeof(type), other_kind, sizeof(other), sizeof(PAIR(type, other)) / 2,              \
            sizeof(PAIR(type, other))                                                              \
    }

static const Fields all_fields[WEFT_TYPE_LAST] = {
    [WEFT_TYPE_BYTE] = ONE(UNSIGNED, uint8_t),
    [WEFT_TYPE_INT8] = ONE(SIGNED, int8_t),
    [WEFT_TYPE_INT16] = ONE(SIGNED, int16_t),
    [WEFT_TYPE_INT32] = ONE(SIGNED, int32_t),
    [WEFT_TYPE_INT64] = ONE(SIGNED, int64_t),
    [WEFT_TYPE_UINT8] = ONE(UNSIGNED, uint8_t),
    [WEFT_TYPE_UINT16] = ONE(UNSIGNED, uint16_t),
    [WEFT_TYPE_UINT32] = ONE(UNSIGNED, uint32_t),
    [WEFT_TYPE_UINT64] = ONE(UNSIGNED, uint64_t),
    [WEFT_TYPE_FLOAT] = ONE(REAL, float),
    [WEFT_TYPE_DOUBLE] = ONE(REAL, double),
    [WEFT_TYPE_LONG_DOUBLE] = ONE(REAL, long double),
    [WEFT_TYPE_FLOAT_COMPLEX] = TWO(REAL, float, REAL, float),
    [WEFT_TYPE_DOUBLE_COMPLEX] = TWO(REAL, double, REAL, double),
    [WEFT_TYPE_LONG_DOUBLE_COMPLEX] = TWO(REAL, long double, REAL, long double),
    [WEFT_TYPE_INT16_INT32] = TWO(SIGNED, int16_t, SIGNED, int32_t),
    [WEFT_TYPE_INT32_INT32] = TWO(SIGNED, int32_t, SIGNED, int32_t),
    [WEFT_TYPE_INT64_INT32] = TWO(SIGNED, int64_t, SIGNED, int32_t),
    [WEFT_TYPE_FLOAT_INT32] = TWO(REAL, float, SIGNED, int32_t),
    [WEFT_TYPE_DOUBLE_INT32] = TWO(REAL, double, SIGNED, int32_t),
    [WEFT_TYPE_LONG_DOUBLE_INT32] = TWO(REAL, long double, SIGNED, int32_t),
    [WEFT_TYPE_FLOAT_FLOAT] = TWO(REAL, float, REAL, float),
    [WEFT_TYPE_DOUBLE_DOUBLE] = TWO(REAL, double, REAL, double),
};

/* Every number here is whole, and 128 bits hold either kind of 64-bit integer. */
typedef __int128 Number;

typedef union Storage {
    uint64_t bits; /* Narrower integers are its first bytes, as the host is little-endian. */
    float single;
    double twice;
    long double extended;
} Storage;

static Number load(Scalar kind, size_t size, const unsigned char* place) {
    Storage storage = {0};
    memcpy(&storage, place, size);
    if (kind == REAL)
        return size == 4   ? (Number)storage.single
               : size == 8 ? (Number)storage.twice
                           : (Number)storage.extended;
    const bool is_negative = kind == SIGNED && storage.bits >> (8 * size - 1) != 0;
    return storage.bits - (is_negative ? (Number)1 << 8 * size : 0);
}

static void store(Scalar kind, size_t size, unsigned char* place, Number value) {
    Storage storage;
    memset(&storage, 0, sizeof storage);
    if (kind != REAL)
        storage.bits = (uint64_t)value;
    else if (size == 4)
        storage.single = (float)value;
    else if (size == 8)
        storage.twice = (double)value;
    else
        storage.extended = (long double)value;
    memcpy(place, &storage, size);
}

typedef struct Value {
    Number first;
    Number second;
} Value;

static Value read_value(weft_type_t type, const unsigned char* element) {
    const Fields* f = &all_fields[type];
    return (Value){load(f->first, f->first_size, element),
                   load(f->second, f->second_size, element + f->second_offset)};
}

static void write_value(weft_type_t type, unsigned char* element, Value value) {
    const Fields* f = &all_fields[type];
    store(f->first, f->first_size, element, value.first);
    store(f->second, f->second_size, element + f->second_offset, value.second);
}

static bool is_integer(weft_type_t type) {
    return type < WEFT_TYPE_FLOAT;
}

static bool is_complex(weft_type_t type) {
    return type >= WEFT_TYPE_FLOAT_COMPLEX && type <= WEFT_TYPE_LONG_DOUBLE_COMPLEX;
}

size_t element_size(weft_type_t type) {
    return all_fields[type].size;
}

weft_op_t some_op(weft_type_t type, uint64_t random) {
    return type == WEFT_TYPE_BYTE         ? WEFT_OP_BITWISE_AND + random % 3
           : is_integer(type)             ? random % WEFT_OP_MIN_LOCATION
           : is_complex(type)             ? random % 2
           : type < WEFT_TYPE_INT16_INT32 ? random % 4
                                          : WEFT_OP_MIN_LOCATION + random % 2;
}

void make_operand(weft_type_t type, uint64_t random, unsigned char* element) {
    /* Most factors are 1 or -1, so that a product of many stays exact in a float. */
    static const int small[] = {1, -1, 1, -1, 1, -1, 2, -3};
    Value value = {small[random % 8], (Number)(random / 8 % 5)};
    if (is_integer(type))
        value.first = random % 8 == 0 ? 0 : random ^ random >> 32;
    else if (is_complex(type))
        value = (Value){small[random % 2], random / 8 % 4 == 0};
    write_value(type, element, value);
}

void reduce_plainly(weft_type_t type, weft_op_t op, unsigned char* result,
                    const unsigned char* operand) {
    const Value x = read_value(type, result);
    const Value y = read_value(type, operand);
    const Number a = x.first;
    const Number b = y.first;
    const bool is_earlier = a == b && y.second < x.second;
    Value z = {0, 0};
    switch (op) {
    case WEFT_OP_SUM: z = (Value){a + b, x.second + y.second}; break;
    case WEFT_OP_PRODUCT:
        z = is_integer(type) ? (Value){(uint64_t)a * (uint64_t)b, 0}
                             : (Value){a * b - x.second * y.second, a * y.second + x.second * b};
        break;
    case WEFT_OP_MIN: z.first = a < b ? a : b; break;
    case WEFT_OP_MAX: z.first = a > b ? a : b; break;
    case WEFT_OP_LOGICAL_AND: z.first = a && b; break;
    case WEFT_OP_LOGICAL_OR: z.first = a || b; break;
    case WEFT_OP_LOGICAL_XOR: z.first = !a != !b; break;
    case WEFT_OP_BITWISE_AND: z.first = a & b; break;
    case WEFT_OP_BITWISE_OR: z.first = a | b; break;
    case WEFT_OP_BITWISE_XOR: z.first = a ^ b; break;
    case WEFT_OP_MIN_LOCATION: z = b < a || is_earlier ? y : x; break;
    default: z = b > a || is_earlier ? y : x;
    }
    write_value(type, result, z);
}

bool same_value(weft_type_t type, const unsigned char* a, const unsigned char* b) {
    const Value x = read_value(type, a);
    const Value y = read_value(type, b);
    return x.first == y.first && x.second == y.second;
}
