/* The few helper macros that the API headers and their clients use. */
#ifndef WEFT_UCS_SYS_COMPILER_DEF_H
#define WEFT_UCS_SYS_COMPILER_DEF_H

/** Gives C linkage to the declarations between the two. */
#ifdef __cplusplus
#define BEGIN_C_DECLS extern "C" {
#define END_C_DECLS }
#else
#define BEGIN_C_DECLS
#define END_C_DECLS
#endif

/** Stores an enum or struct in as few bytes as possible. */
#define UCS_S_PACKED __attribute__((__packed__))

/** A statement that doesn't compile if the constant is false. */
#define UCS_STATIC_ASSERT(constant) ((void)sizeof(char[(constant) ? 1 : -1]))

/** An unsigned long with one bit set. */
#define UCS_BIT(position) ((unsigned long)1 << (position))

/** The bit of `value` at a position: 0 or 1. */
#define UCS_BIT_GET(value, position) (((value)&UCS_BIT(position)) != 0)

/** An unsigned long with its lowest `width` bits set; all of them from a width of 64. */
#define UCS_MASK(width) (((unsigned long)((width) < 64) << ((width) % 64)) - 1)

/** The value of a condition, with a hint to the compiler that it is usually 1, or usually 0. */
#define ucs_likely(condition) __builtin_expect((condition), 1)
#define ucs_unlikely(condition) __builtin_expect((condition), 0)

#endif
