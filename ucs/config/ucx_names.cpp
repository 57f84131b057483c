#include "ucs/config/ucx_names.hpp"

#include "ucs/config/text.hpp"

// The names are those that `ucx_info -c -f` lists in UCX 1.13 and 1.22, and a few older ones.
// A final `*` stands for any ending. Families that people often type in are spelled out, so that
// their typos are caught.

namespace weft::ucs::config {
namespace {

constexpr std::string_view general =
    "ACC_DEVICES ADAPTIVE_PROGRESS ADDRESS_DEBUG_INFO ADDRESS_VERSION ALLOC ALLOC_PRIO "
    "ASYNC_MAX_EVENTS ASYNC_SIGNO ATOMIC_MODE BCOPY_BW BCOPY_THRESH BUILTIN_MEMCPY_* "
    "CONNECT_ALL_TO_ALL CUDA_* DEBUG_SIGNO DISTANCE_* DYNAMIC_TL_* EFA_* ERROR_MAIL_* "
    "ERROR_SIGNALS EXTRA_OP_ATTR_FLAGS FAILURE FENCE_MODE FLUSH_WORKER_EPS GDB_COMMAND "
    "GDR_COPY_* GVA_* HANDLE_ERRORS KEEPALIVE_INTERVAL KEEPALIVE_NUM_EPS KNEM_* "
    "LISTENER_BACKLOG LOG_BUFFER LOG_DATA_SIZE LOG_FILE LOG_FILE_FILTER LOG_FILE_ROTATE "
    "LOG_FILE_SIZE LOG_LEVEL LOG_LEVEL_TRIGGER LOG_PRINT_ENABLE MAX_COMPONENT_MDS "
    "MAX_EAGER_LANES MAX_EAGER_RAILS MAX_HCA_PER_GPU MAX_NUM_EPS MAX_PRIORITY_EPS MAX_RMA_RAILS "
    "MAX_RNDV_LANES MAX_RNDV_RAILS MAX_WORKER_ADDRESS_NAME MAX_WORKER_NAME MEMTRACK_* "
    "MEMTYPE_CACHE MEMTYPE_COPY_ENABLE MEMTYPE_REG_WHOLE_ALLOC_TYPES MEM_* MIN_RMA_CHUNK_SIZE "
    "MIN_RNDV_CHUNK_SIZE MODULES MODULE_* MULTI_LANE_MAX_RATIO MULTI_PATH_RATIO NET_DEVICES "
    "NODE_LOCAL_ID NT_BUFFER_TRANSFER_MIN NUM_EPS NUM_PPN PLUGIN_PATH PREFER_OFFLOAD "
    "PRINT_TRANSPORT_TABLES PROFILE_* PROTOS PROTO_EMULATION_ENABLE PROTO_ENABLE "
    "PROTO_INDIRECT_ID PROTO_INFO PROTO_INFO_DIR PROTO_OVERHEAD PROTO_REQUEST_RESET RCACHE_* "
    "RECOVERY_RETRIES REG_NONBLOCK_* RESOLVE_REMOTE_EP_ID RKEY_MPOOL_MAX_MD RKEY_PTR_SEG_SIZE "
    "RMA_PPLN_ENABLE RMA_ZCOPY_MAX_SEG_SIZE RNDV_ALIGN_THRESH RNDV_FRAG_* "
    "RNDV_MEMTYPE_DIRECT_SIZE RNDV_PERF_DIFF RNDV_PIPELINE_* RNDV_PUT_FORCE_FLUSH RNDV_SCHEME "
    "RNDV_SEND_NBR_THRESH RNDV_THRESH RNDV_THRESH_FALLBACK ROCM_* RX_MPOOL_SIZES "
    "SA_DATA_VERSION SEG_SIZE SELECT_DISTANCE_MD SHM_DEVICES SINGLE_NET_DEVICE SOCKADDR_AUX_TLS "
    "SOCKADDR_CM_ENABLE SOCKADDR_TLS_PRIORITY STATS_* TLS TM_* TOPO_PRIO UGNI_* UNIFIED_MODE "
    "USE_MT_MUTEX VFS_* WARN_INVALID_CONFIG WARN_UNUSED_ENV_VARS WIREUP_VIA_AM_LANE XPMEM_* "
    "ZCOPY_THRESH ZE_*";

/// Each transport setting is accepted after each of these.
constexpr std::string_view transports =
    "CMA_ CM_ DC_ DC_MLX5_ GGA_ GGA_MLX5_ IB_ MM_ POSIX_ RC_ RC_MLX5_ RC_VERBS_ RDMA_CM_ SCOPY_ "
    "SELF_ SM_ SRD_ SYSV_ TCP_ TCP_CM_ UD_ UD_MLX5_ UD_VERBS_";

constexpr std::string_view transport_settings =
    "ADDR_TYPE AF_PRIO ALLOC AR_ENABLE ASYNC_EVENTS ASYNC_TIMER_TICK BRIDGE_ENABLE BW "
    "COMPACT_AV CONN_NB COUNTER_SET_ID CQE_ZIPPING_ENABLE DCI* DCT_* DDP_ENABLE DEVICES "
    "DEVICE_SPECS DIR DIRECT_NIC DM_* ECE EP_BIND_SRC_ADDR ERROR_HANDLING "
    "ETH_DGID_CHECK ETH_PAUSE_ON EXP_BACKOFF FAILURE FC_* FENCE FIFO_* FLID_ROUTE FLUSH_MODE "
    "FORK_INIT GDA_* GID_INDEX GPU_DIRECT_RDMA HOP_LIMIT HUGETLB_MODE INDIRECT_ATOMIC IS_GLOBAL "
    "KEEPCNT KEEPIDLE KEEPINTVL LAG_PORT_AFFINITY LID_PATH_BITS LINGER_TIMEOUT LOG_ACK_REQ_FREQ "
    "MAX_AM_HDR MAX_BW MAX_CONN_RETRIES MAX_GET_ZCOPY MAX_IDLE_RKEY_COUNT MAX_IOV MAX_NUM_EPS "
    "MAX_POLL MAX_RD_ATOMIC MAX_WINDOW MEMORY_INVALIDATE MEM_REG_* MIN_POKE_TIME MLX5_* "
    "MMIO_MODE NODELAY NUM_DCI NUM_DCI_CHANNELS NUM_DEVICES NUM_PATHS ODP_* PATH_MTU PCI_BW "
    "PCI_RELAXED_ORDERING PKEY PORT_RANGE PREFER_DEFAULT PREFER_NEAREST_DEVICE PRIV_DATA_LEN "
    "PUT_ENABLE QUOTA RAND_DCI_SEED RCACHE_* RCVBUF RECV_OVERHEAD REG_* RESERVED_QPN "
    "RETRY_COUNT REUSEADDR REVERSE_SL RNR_* ROCE_* RX_ASYNC_MAX_POLL RX_BUFS_GROW RX_CQ* "
    "RX_GROW_FACTOR RX_INLINE RX_MAX_BATCH RX_MAX_BUFS RX_MAX_CHUNK_SIZE RX_MAX_POLL "
    "RX_QUEUE_LEN RX_QUEUE_LEN_INIT RX_SEG_SIZE SEG_SIZE SENDV_THRESH SEND_OVERHEAD "
    "SHM_MIN_SIZE SL SMKEY_BLOCK_SIZE SNDBUF SOURCE_ADDRESS SRQ_TOPO SUBNET_PREFIX SYN_CNT "
    "TIMEOUT TIMER_BACKOFF TIMER_TICK TM_* TRAFFIC_CLASS TX_BUFS_GROW TX_CQ* TX_GROW_FACTOR "
    "TX_INLINE_RESP TX_MAX_BATCH TX_MAX_BB TX_MAX_BUFS TX_MAX_CHUNK_SIZE TX_MAX_POLL TX_MAX_WR "
    "TX_MIN_* TX_NUM_GET_BYTES TX_POLICY TX_POLL_ALWAYS TX_QUEUE_LEN TX_QUOTA TX_SEG_SIZE "
    "USER_TIMEOUT USE_ALL_DEVICES USE_PROC_LINK XGVMI_UMR_ENABLE";

/// What site modules and build scripts export, where files are searched, and Weft's own tests.
constexpr std::string_view not_settings =
    "BASE BIN* BRANCH CFLAGS CONFIG_DIR DIR HOME INC* INSTALL* LDFLAGS LIB* MAN* PATH PREFIX "
    "RELEASE ROOT* SRC* TEST_* VER*";

bool lists(std::string_view words, std::string_view name) {
    while (!words.empty()) {
        const std::string_view word = take_until(words, ' ');
        if (word.ends_with('*') ? name.starts_with(word.substr(0, word.size() - 1)) : name == word)
            return true;
    }
    return false;
}

} // namespace

bool is_ucx_name(std::string_view name) {
    for (std::string_view rest = transports; !rest.empty();) {
        const std::string_view transport = take_until(rest, ' ');
        if (name.starts_with(transport) && lists(transport_settings, name.substr(transport.size())))
            return true;
    }
    return lists(general, name) || lists(not_settings, name);
}

std::vector<std::string> ucx_names_near(std::string_view name) {
    std::vector<std::string> names;
    const auto add = [&](std::string_view prefix, std::string_view words) {
        while (!words.empty())
            if (const std::string_view word = take_until(words, ' '); !word.ends_with('*'))
                names.push_back(std::string(prefix).append(word));
    };
    add("", general);
    for (std::string_view rest = transports; !rest.empty();)
        if (const std::string_view transport = take_until(rest, ' '); name.starts_with(transport))
            add(transport, transport_settings);
    return names;
}

} // namespace weft::ucs::config
