/* The name tables that the public headers declare. */
#include <ucs/debug/log_def.h>
#include <ucs/memory/memory_type.h>
#include <ucs/type/thread_mode.h>

const char* ucs_log_level_names[UCS_LOG_LEVEL_PRINT + 1] = {
    "FATAL", "ERROR", "WARN",  "DIAG", "INFO", "DEBUG", "TRACE",
    "REQ",   "DATA",  "ASYNC", "FUNC", "POLL", NULL,    "PRINT"};

const char* ucs_thread_mode_names[UCS_THREAD_MODE_LAST] = {
    [UCS_THREAD_MODE_SINGLE] = "single",
    [UCS_THREAD_MODE_SERIALIZED] = "serialized",
    [UCS_THREAD_MODE_MULTI] = "multi",
};

/* Programs match their options against these, so they are spelled as in UCX, and end in NULL. */
const char* ucs_memory_type_names[UCS_MEMORY_TYPE_UNKNOWN + 2] = {
    [UCS_MEMORY_TYPE_HOST] = "host",
    [UCS_MEMORY_TYPE_CUDA] = "cuda",
    [UCS_MEMORY_TYPE_CUDA_MANAGED] = "cuda-managed",
    [UCS_MEMORY_TYPE_ROCM] = "rocm",
    [UCS_MEMORY_TYPE_ROCM_MANAGED] = "rocm-managed",
    [UCS_MEMORY_TYPE_RDMA] = "rdma",
    [UCS_MEMORY_TYPE_ZE_HOST] = "ze-host",
    [UCS_MEMORY_TYPE_ZE_DEVICE] = "ze-device",
    [UCS_MEMORY_TYPE_ZE_MANAGED] = "ze-managed",
    [UCS_MEMORY_TYPE_GAUDI] = "gaudi",
    [UCS_MEMORY_TYPE_UNKNOWN] = "unknown",
};

const char* ucs_memory_type_descs[UCS_MEMORY_TYPE_UNKNOWN + 1] = {
    [UCS_MEMORY_TYPE_HOST] = "Ordinary process memory",
    [UCS_MEMORY_TYPE_CUDA] = "On an NVIDIA GPU",
    [UCS_MEMORY_TYPE_CUDA_MANAGED] = "Migrates between the host and an NVIDIA GPU",
    [UCS_MEMORY_TYPE_ROCM] = "On an AMD GPU",
    [UCS_MEMORY_TYPE_ROCM_MANAGED] = "Migrates between the host and an AMD GPU",
    [UCS_MEMORY_TYPE_RDMA] = "On a network adapter",
    [UCS_MEMORY_TYPE_ZE_HOST] = "Host memory allocated through Level Zero",
    [UCS_MEMORY_TYPE_ZE_DEVICE] = "On a Level Zero device",
    [UCS_MEMORY_TYPE_ZE_MANAGED] = "Migrates between the host and a Level Zero device",
    [UCS_MEMORY_TYPE_GAUDI] = "On a Gaudi accelerator",
    [UCS_MEMORY_TYPE_UNKNOWN] = "Not known",
};
