/* The kinds of memory that a buffer can live in. */
#ifndef WEFT_UCS_MEMORY_MEMORY_TYPE_H
#define WEFT_UCS_MEMORY_MEMORY_TYPE_H

#include <ucs/sys/compiler_def.h>

BEGIN_C_DECLS

typedef enum ucs_memory_type {
    UCS_MEMORY_TYPE_HOST = 0,         /**< Ordinary process memory. */
    UCS_MEMORY_TYPE_CUDA = 1,         /**< On an NVIDIA GPU. */
    UCS_MEMORY_TYPE_CUDA_MANAGED = 2, /**< Migrates between the host and an NVIDIA GPU. */
    UCS_MEMORY_TYPE_ROCM = 3,         /**< On an AMD GPU. */
    UCS_MEMORY_TYPE_ROCM_MANAGED = 4, /**< Migrates between the host and an AMD GPU. */
    UCS_MEMORY_TYPE_RDMA = 5,         /**< On a network adapter. */
    UCS_MEMORY_TYPE_ZE_HOST = 6,      /**< Host memory allocated through Level Zero. */
    UCS_MEMORY_TYPE_ZE_DEVICE = 7,    /**< On a Level Zero device. */
    UCS_MEMORY_TYPE_ZE_MANAGED = 8,   /**< Migrates between the host and a Level Zero device. */
    UCS_MEMORY_TYPE_GAUDI = 9,        /**< On a Gaudi accelerator. */
    UCS_MEMORY_TYPE_LAST = 10,
    /** Asks the library to find out. Programs built with older headers pass a lower number. */
    UCS_MEMORY_TYPE_UNKNOWN = UCS_MEMORY_TYPE_LAST
} ucs_memory_type_t;

/** Properties of a piece of memory. */
typedef enum ucs_mem_flags {
    UCS_MEM_FLAG_REGISTRABLE = UCS_BIT(0) /**< It can be registered with a device. */
} ucs_mem_flags_t;

/** The types that the CPU may read and write directly, as a set of UCS_BIT(type). */
#define UCS_MEMORY_TYPES_CPU_ACCESSIBLE                                                            \
    (UCS_BIT(UCS_MEMORY_TYPE_HOST) + UCS_BIT(UCS_MEMORY_TYPE_ZE_HOST) +                            \
     UCS_BIT(UCS_MEMORY_TYPE_ZE_MANAGED) + UCS_BIT(UCS_MEMORY_TYPE_ROCM_MANAGED))

/** The head of a loop that sets the variable `type` to each memory type in turn. */
#define ucs_memory_type_for_each(type)                                                             \
    for ((type) = (ucs_memory_type_t)0; (type) != UCS_MEMORY_TYPE_LAST;                            \
         (type) = (ucs_memory_type_t)((type) + 1))

/** A short name and a description of each type, UCS_MEMORY_TYPE_UNKNOWN included. */
extern const char* ucs_memory_type_names[];
extern const char* ucs_memory_type_descs[];

END_C_DECLS

#endif
