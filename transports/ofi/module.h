/*
 * The interface of libweft_ofi.so, which alone links libfabric. All other calls are inline in its
 * headers, and go through the tables of the objects that these make.
 */

#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>

struct weft_ofi {
    __typeof__(&fi_dupinfo) dupinfo;
    __typeof__(&fi_fabric) fabric;
    __typeof__(&fi_freeinfo) freeinfo;
    __typeof__(&fi_getinfo) getinfo;
    __typeof__(&fi_strerror) strerror;
    __typeof__(&fi_version) version;
};

#define WEFT_OFI_TABLE "weft_ofi_table"
