#include "transports/ofi/module.h"

__attribute__((visibility("default"))) const struct weft_ofi weft_ofi_table = {
    fi_dupinfo, fi_fabric, fi_freeinfo, fi_getinfo, fi_strerror, fi_version};
