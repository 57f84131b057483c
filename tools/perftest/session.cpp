#include "tools/perftest/session.hpp"

#include "tools/perftest/cuda.hpp"

#include <sched.h>

#include <set>

namespace weft::perftest {

namespace {

/// A library that doesn't know a memory type would read it as the host's, and crash.
void require_memory_type(ucp_context_h context, ucs_memory_type_t type) {
    ucp_context_attr_t attr{.field_mask = UCP_ATTR_FIELD_MEMORY_TYPES};
    require_ok(ucp_context_query(context, &attr), "asking for the memory types");
    if (type != UCS_MEMORY_TYPE_HOST && (attr.memory_types & UCS_BIT(type)) == 0)
        throw std::runtime_error("this library can't use " + name_of(type) +
                                 " memory with these settings; use -m host");
}

} // namespace

void require_ok(ucs_status_t status, const char* what) {
    if (status != UCS_OK)
        throw std::runtime_error(std::string(what) + " failed: " + ucs_status_string(status));
}

Json as_binary(const void* data, std::size_t size) {
    const auto* bytes = static_cast<const std::uint8_t*>(data);
    return Json::binary({bytes, bytes + size});
}

// UCP reads addresses and keys without a length, so a damaged one is padded with as many bytes as
// it could claim.
std::vector<std::uint8_t> padded(const Json& binary) {
    std::vector<std::uint8_t> bytes = binary.get_binary();
    bytes.resize(bytes.size() + (1 << 16));
    return bytes;
}

Session::Session(std::span<const Control> controls, const Job& agreed, Place own,
                 const std::string& devices)
    : job(agreed), place(own), controls_(controls), endpoints_(job.processes) {
    // UCX looks for a current context as it starts.
    if (job.uses_device())
        cuda::start(place.rank_on_host);
    start_library(devices);
    for (const ucs_memory_type_t type : {job.source_memory, job.target_memory})
        require_memory_type(context(), type);
    const ucp_worker_params_t worker_params{};
    ucp_worker_h made = nullptr;
    require_ok(ucp_worker_create(context(), &worker_params, &made), "making a worker");
    worker_.reset(made);

    gather_addresses();
    const unsigned next = (place.rank + 1) % job.processes;
    connect(next);
    next_ = endpoints_[next];
}

void Session::start_library(const std::string& devices) {
    // This program can load CUDA, so Weft would look up every buffer. A run on host memory is to
    // measure what a program without CUDA gets.
    ::setenv("WEFT_MEMTYPE_DETECT", job.uses_device() ? "y" : "n", job.uses_device() ? 1 : 0);
    ucp_config_t* read = nullptr;
    require_ok(ucp_config_read(nullptr, nullptr, &read), "reading the settings");
    config_.reset(read);
    if (!job.transports.empty())
        require_ok(ucp_config_modify(read, "TLS", job.transports.c_str()),
                   "choosing the transports");
    if (!devices.empty())
        require_ok(ucp_config_modify(read, "NET_DEVICES", devices.c_str()), "choosing the devices");
    const ucp_params_t params{.field_mask =
                                  UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_ESTIMATED_NUM_PPN,
                              .features = UCP_FEATURE_TAG | UCP_FEATURE_AM | UCP_FEATURE_STREAM |
                                          UCP_FEATURE_RMA | UCP_FEATURE_AMO32 | UCP_FEATURE_AMO64,
                              .estimated_num_ppn = place.processes_on_host};
    ucp_context_h made = nullptr;
    require_ok(ucp_init(&params, read, &made), "starting the library");
    context_.reset(made);
}

void Session::gather_addresses() {
    ucp_worker_attr_t attr{.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
    require_ok(ucp_worker_query(worker(), &attr), "getting the worker's address");
    const Json ours{{"address", as_binary(attr.address, attr.address_length)}};
    ucp_worker_release_address(worker(), attr.address);
    if (!leads()) {
        tell(ours);
        while (addresses_.size() < job.processes)
            addresses_.push_back(receive());
        return;
    }
    addresses_.push_back(ours);
    for (const Control& control : controls_)
        addresses_.push_back(receive(control));
    for (const Json& address : addresses_)
        tell(address);
}

void Session::connect(unsigned rank) {
    const std::vector<std::uint8_t> address = padded(addresses_[rank].at("address"));
    const ucp_ep_params_t params{
        .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE,
        .address = reinterpret_cast<const ucp_address_t*>(address.data()),
        .err_mode = job.guarded ? UCP_ERR_HANDLING_MODE_PEER : UCP_ERR_HANDLING_MODE_NONE};
    require_ok(ucp_ep_create(worker(), &params, &endpoints_[rank]), "connecting");
}

void Session::connect_all() {
    for (unsigned rank = 0; rank < job.processes; ++rank)
        if (endpoints_[rank] == nullptr)
            connect(rank);
}

std::string Session::transports() const {
    std::string names;
    std::set<std::string> seen;
    for (ucp_ep_h endpoint : endpoints_) {
        std::array<ucp_transport_entry_t, 16> entries{};
        ucp_ep_attr_t attr{.field_mask = UCP_EP_ATTR_FIELD_TRANSPORTS,
                           .transports = {entries.data(), entries.size(), sizeof entries[0]}};
        if (endpoint == nullptr || endpoint == endpoints_[place.rank] ||
            ucp_ep_query(endpoint, &attr) != UCS_OK)
            continue;
        for (const ucp_transport_entry_t& entry : entries)
            if (entry.transport_name != nullptr && seen.insert(entry.transport_name).second)
                names.append(names.empty() ? "" : "+").append(entry.transport_name);
    }
    return names;
}

bool Session::has_lost_peer() const noexcept {
    return std::ranges::any_of(controls_, &Control::has_ended);
}

void Session::check_peers() const {
    for (const Control& control : controls_)
        while (control.has_ended())
            control.receive();
}

void Session::check_peers_and_yield() const {
    check_peers();
    ::sched_yield(); // Another process may be waiting for this CPU.
}

void Session::finish(ucs_status_ptr_t request, const char* what) {
    if (!UCS_PTR_IS_PTR(request))
        return require_ok(UCS_PTR_STATUS(request), what);
    const std::unique_ptr<void, decltype(&ucp_request_free)> owner(request, ucp_request_free);
    poll_until([&] { return ucp_request_check_status(request) != UCS_INPROGRESS; });
    require_ok(ucp_request_check_status(request), what);
}

void Session::tell(const Json& message) const {
    for (const Control& control : controls_)
        control.send(message);
}

Json Session::receive(const Control& control) {
    // The target of one-sided operations waits here, so the socket is polled only when the worker
    // has been idle for a while.
    constexpr unsigned idle_polls_per_check_of_socket = 1 << 10;
    for (unsigned idle = 0; idle % idle_polls_per_check_of_socket != 0 || !control.is_readable();) {
        // The awaited follower may itself wait for one that has died.
        if (idle != 0 && idle % idle_polls_per_check_of_socket == 0) {
            for (const Control& other : controls_)
                while (&other != &control && other.has_ended())
                    other.receive();
            ::sched_yield();
        }
        idle = ucp_worker_progress(worker()) == 0 ? idle + 1 : 1;
    }
    return control.receive();
}

Json Session::exchange(const Json& ours) {
    tell(ours);
    return receive();
}

double Session::longest(double seconds) {
    if (!leads())
        return exchange({{"seconds", seconds}}).at("seconds");
    for (const Control& control : controls_)
        seconds = std::max<double>(seconds, receive(control).at("seconds"));
    tell({{"seconds", seconds}});
    return seconds;
}

void Session::barrier() const {
    if (!leads())
        tell(Json::object());
    for (const Control& control : controls_) {
        while (!control.is_readable())
            ::sched_yield();
        control.receive();
    }
    if (leads())
        tell(Json::object());
}

void Session::close() {
    const ucp_request_param_t plain{};
    std::vector<ucs_status_ptr_t> closing;
    for (ucp_ep_h endpoint : std::exchange(endpoints_, {}))
        if (endpoint != nullptr)
            closing.push_back(ucp_ep_close_nbx(endpoint, &plain));
    for (ucs_status_ptr_t request : closing)
        finish(request, "closing an endpoint");
    longest(0);
}

} // namespace weft::perftest
