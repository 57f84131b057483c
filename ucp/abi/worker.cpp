#include "ucp/abi/translate.hpp"
#include "ucp/proto/am/am.hpp"
#include "ucp/proto/rma/flush.hpp"

#include <bit>
#include <cstdlib>

using namespace weft;
using namespace weft::ucp;

namespace {

constexpr std::size_t max_am_alignment = 2 * ucs::MiB;

WorkerOptions options_from(const ucp_worker_params_t& params) {
    WorkerOptions options{
        .thread_mode = abi::field(params, UCP_WORKER_PARAM_FIELD_THREAD_MODE, params.thread_mode,
                                  UCS_THREAD_MODE_SINGLE),
        .am_alignment = std::max<std::size_t>(
            abi::field(params, UCP_WORKER_PARAM_FIELD_AM_ALIGNMENT, params.am_alignment), 1),
        .wakeup = {(abi::field(params, UCP_WORKER_PARAM_FIELD_EVENTS, params.events) &
                    UCP_WAKEUP_EDGE) != 0,
                   abi::field(params, UCP_WORKER_PARAM_FIELD_EVENT_FD, params.event_fd, -1),
                   abi::field(params, UCP_WORKER_PARAM_FIELD_USER_DATA, params.user_data)},
        .client_id = abi::field(params, UCP_WORKER_PARAM_FIELD_CLIENT_ID, params.client_id),
        .name = abi::name_field(params, UCP_WORKER_PARAM_FIELD_NAME),
    };
    if (options.thread_mode >= UCS_THREAD_MODE_LAST)
        throw ucs::Error(UCS_ERR_INVALID_PARAM,
                         "thread mode {} is none of single, serialized and multi",
                         static_cast<unsigned>(options.thread_mode));
    if (!std::has_single_bit(options.am_alignment) || options.am_alignment > max_am_alignment)
        throw ucs::Error(UCS_ERR_INVALID_PARAM, "am_alignment is {}; give a power of two up to {}",
                         options.am_alignment, max_am_alignment);
    return options;
}

void export_address(const Worker& worker, bool network_only, ucp_address_t*& address,
                    std::size_t& length) {
    const std::vector<std::byte> packed = worker.address(network_only).pack();
    address = static_cast<ucp_address_t*>(abi::copy_for_client(packed, Address::max_size));
    length = packed.size();
}

/// Runs `body` on a worker that can sleep.
template <class Body>
Status with_wakeup(const char* function, ucp_worker_h handle, Body&& body) noexcept {
    Worker& worker = Worker::from(handle);
    if (worker.wakeup() != nullptr)
        return body(worker, *worker.wakeup());
    WEFT_LOG(error, "{}: the worker can't sleep; ask for UCP_FEATURE_WAKEUP in ucp_init", function);
    return UCS_ERR_INVALID_PARAM;
}

Status arm(Worker& worker, Wakeup& /*wakeup*/) noexcept {
    const Worker::ScopedLock lock(worker);
    return worker.arm();
}

ucs_status_ptr_t flush_worker(ucp_worker_h handle, const Reporting& reporting) noexcept {
    WEFT_PROFILE(call, "flush", 0);
    const Worker::ScopedLock lock(Worker::from(handle));
    return rma::flush(Worker::from(handle), reporting);
}

} // namespace

WEFT_API ucs_status_t ucp_worker_create(ucp_context_h context, const ucp_worker_params_t* params,
                                        ucp_worker_h* worker_p) {
    return abi::catching(__func__, [&] {
        abi::require(context, "context");
        abi::require(params, "params");
        abi::require(worker_p, "worker_p");
        WEFT_PROFILE(call, "create worker", 0);
        *worker_p = (new Worker(abi::context_of(context), options_from(*params)))->handle();
    });
}

// A forked child's exit handlers may come here. Its copy shares sockets with the parent's worker,
// and has locks that the parent's threads held, so it is left alone.
WEFT_API void ucp_worker_destroy(ucp_worker_h worker) {
    if (worker != nullptr && !Worker::from(worker).inherited())
        delete &Worker::from(worker);
}

WEFT_API ucs_status_t ucp_worker_query(ucp_worker_h worker, ucp_worker_attr_t* attr) {
    return abi::catching(__func__, [&] {
        abi::require(attr, "attr");
        const Worker& self = Worker::from(worker);
        if ((attr->field_mask & UCP_WORKER_ATTR_FIELD_THREAD_MODE) != 0)
            attr->thread_mode = self.options().thread_mode;
        if ((attr->field_mask & UCP_WORKER_ATTR_FIELD_MAX_AM_HEADER) != 0)
            attr->max_am_header = am::max_header(self);
        if ((attr->field_mask & UCP_WORKER_ATTR_FIELD_NAME) != 0)
            abi::copy_name(attr->name, self.options().name);
        if ((attr->field_mask & UCP_WORKER_ATTR_FIELD_MAX_INFO_STRING) != 0)
            attr->max_debug_string = Request::max_description;
        if ((attr->field_mask & UCP_WORKER_ATTR_FIELD_ADDRESS) != 0) {
            const std::uint32_t flags =
                abi::field(*attr, UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS, attr->address_flags);
            export_address(self, (flags & UCP_WORKER_ADDRESS_FLAG_NET_ONLY) != 0, attr->address,
                           attr->address_length);
        }
    });
}

WEFT_API ucs_status_t ucp_worker_get_address(ucp_worker_h worker, ucp_address_t** address_p,
                                             size_t* address_length_p) {
    return abi::catching(__func__, [&] {
        abi::require(address_p, "address_p");
        abi::require(address_length_p, "address_length_p");
        export_address(Worker::from(worker), false, *address_p, *address_length_p);
    });
}

WEFT_API void ucp_worker_release_address(ucp_worker_h /*worker*/, ucp_address_t* address) {
    std::free(address);
}

WEFT_API ucs_status_t ucp_worker_address_query(ucp_address_t* address,
                                               ucp_worker_address_attr_t* attr) {
    return abi::catching(__func__, [&] {
        abi::require(attr, "attr");
        const std::uint64_t id = Address::unpack(address).worker;
        if ((attr->field_mask & UCP_WORKER_ADDRESS_ATTR_FIELD_UID) != 0)
            attr->worker_uid = id;
    });
}

WEFT_API void ucp_worker_print_info(ucp_worker_h worker, FILE* stream) {
    abi::catching(__func__, [&] { abi::print_info(stream, Worker::from(worker).describe()); });
}

WEFT_API unsigned ucp_worker_progress(ucp_worker_h worker) {
    return Worker::from(worker).progress();
}

WEFT_API ucs_status_t ucp_worker_get_efd(ucp_worker_h worker, int* fd) {
    return with_wakeup(__func__, worker, [&](Worker& self, Wakeup& wakeup) {
        if (self.options().wakeup.client_epoll >= 0) {
            WEFT_LOG(error, "ucp_worker_get_efd: the worker reports to the event_fd that it was "
                            "created with; wait on that");
            return UCS_ERR_UNSUPPORTED;
        }
        *fd = wakeup.fd();
        return UCS_OK;
    });
}

WEFT_API ucs_status_t ucp_worker_arm(ucp_worker_h worker) {
    return with_wakeup(__func__, worker, arm);
}

WEFT_API ucs_status_t ucp_worker_wait(ucp_worker_h worker) {
    return with_wakeup(__func__, worker, [](Worker& self, Wakeup& wakeup) {
        WEFT_PROFILE(call, "wait", 0);
        if (arm(self, wakeup) == UCS_OK)
            wakeup.wait();
        return UCS_OK;
    });
}

WEFT_API ucs_status_t ucp_worker_signal(ucp_worker_h worker) {
    return with_wakeup(__func__, worker, [](Worker&, Wakeup& wakeup) {
        wakeup.signal();
        return UCS_OK;
    });
}

WEFT_API ucs_status_t ucp_worker_fence(ucp_worker_h worker) {
    WEFT_PROFILE(call, "fence", 0);
    const Worker::ScopedLock lock(Worker::from(worker));
    rma::fence(Worker::from(worker));
    return UCS_OK;
}

// A peer's store wakes nobody, so all that can be done is to let the peer run.
WEFT_API void ucp_worker_wait_mem(ucp_worker_h worker, void* /*address*/) {
    Worker::from(worker).relax();
}

WEFT_API ucs_status_ptr_t ucp_worker_flush_nbx(ucp_worker_h worker,
                                               const ucp_request_param_t* param) {
    return flush_worker(worker, abi::Parameters(param).reporting(Callback::Shape::send_nbx));
}

WEFT_API ucs_status_ptr_t ucp_worker_flush_nb(ucp_worker_h worker, unsigned /*flags*/,
                                              ucp_send_callback_t cb) {
    return flush_worker(worker, abi::legacy_reporting(cb));
}

WEFT_API ucs_status_t ucp_worker_flush(ucp_worker_h worker) {
    return Worker::from(worker).wait_for(flush_worker(worker, {}));
}
