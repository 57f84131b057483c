#include "tools/perftest/session.hpp"

#include <sched.h>

#include <set>

namespace weft::perftest {

namespace {

// UCP reads addresses and keys without a length, so a damaged one is padded with as many bytes as
// it could claim.
constexpr std::size_t padding = 1 << 16;

Json as_binary(const void* data, std::size_t size) {
    const auto* bytes = static_cast<const std::uint8_t*>(data);
    return Json::binary({bytes, bytes + size});
}

std::vector<std::uint8_t> padded(const Json& binary) {
    std::vector<std::uint8_t> bytes = binary.get_binary();
    bytes.resize(bytes.size() + padding);
    return bytes;
}

ucp_context_h make_context(const std::string& transports, const std::string& devices) {
    ucp_config_t* read = nullptr;
    require_ok(ucp_config_read(nullptr, nullptr, &read), "reading the settings");
    const std::unique_ptr<ucp_config_t, decltype(&ucp_config_release)> config(read,
                                                                              ucp_config_release);
    if (!transports.empty())
        require_ok(ucp_config_modify(read, "TLS", transports.c_str()), "choosing the transports");
    if (!devices.empty())
        require_ok(ucp_config_modify(read, "NET_DEVICES", devices.c_str()), "choosing the devices");
    const ucp_params_t params{.field_mask = UCP_PARAM_FIELD_FEATURES,
                              .features = UCP_FEATURE_TAG | UCP_FEATURE_AM | UCP_FEATURE_STREAM |
                                          UCP_FEATURE_RMA | UCP_FEATURE_AMO32 | UCP_FEATURE_AMO64};
    ucp_context_h context = nullptr;
    require_ok(ucp_init(&params, read, &context), "starting the library");
    return context;
}

} // namespace

void require_ok(ucs_status_t status, const char* what) {
    if (status != UCS_OK)
        throw std::runtime_error(std::string(what) + " failed: " + ucs_status_string(status));
}

Session::Session(const Control& socket, const Job& agreed, const std::string& devices)
    : control(socket), job(agreed) {
    context_.reset(make_context(job.transports, devices));
    const ucp_worker_params_t worker_params{};
    ucp_worker_h made = nullptr;
    require_ok(ucp_worker_create(context(), &worker_params, &made), "making a worker");
    worker_.reset(made);

    ucp_worker_attr_t attr{.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
    require_ok(ucp_worker_query(worker(), &attr), "getting the worker's address");
    const Json ours = as_binary(attr.address, attr.address_length);
    ucp_worker_release_address(worker(), attr.address);
    const std::vector<std::uint8_t> theirs = padded(exchange({{"address", ours}}).at("address"));
    const ucp_ep_params_t params{
        .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE,
        .address = reinterpret_cast<const ucp_address_t*>(theirs.data()),
        .err_mode = job.guarded ? UCP_ERR_HANDLING_MODE_PEER : UCP_ERR_HANDLING_MODE_NONE};
    require_ok(ucp_ep_create(worker(), &params, &endpoint_), "connecting");
}

std::string Session::transports() const {
    std::array<ucp_transport_entry_t, 16> entries{};
    ucp_ep_attr_t attr{.field_mask = UCP_EP_ATTR_FIELD_TRANSPORTS,
                       .transports = {entries.data(), entries.size(), sizeof entries[0]}};
    std::string names;
    std::set<std::string> seen;
    if (ucp_ep_query(endpoint_, &attr) == UCS_OK)
        for (const ucp_transport_entry_t& entry : entries)
            if (entry.transport_name != nullptr && seen.insert(entry.transport_name).second)
                names.append(names.empty() ? "" : "+").append(entry.transport_name);
    return names;
}

void Session::check_peer_and_yield() const {
    while (control.has_ended())
        control.receive();
    ::sched_yield(); // The other side may be waiting for this CPU.
}

void Session::finish(ucs_status_ptr_t request, const char* what) {
    if (!UCS_PTR_IS_PTR(request))
        return require_ok(UCS_PTR_STATUS(request), what);
    const std::unique_ptr<void, decltype(&ucp_request_free)> owner(request, ucp_request_free);
    poll_until([&] { return ucp_request_check_status(request) != UCS_INPROGRESS; });
    require_ok(ucp_request_check_status(request), what);
}

Json Session::receive() {
    // The target of one-sided operations waits here, so the socket is polled only when the worker
    // has been idle for a while.
    constexpr unsigned idle_polls_per_check_of_socket = 1 << 10;
    for (unsigned idle = 0;;) {
        idle = ucp_worker_progress(worker()) == 0 ? idle + 1 : 0;
        if (idle % idle_polls_per_check_of_socket != 0 || idle == 0)
            continue;
        if (control.is_readable())
            return control.receive();
        ::sched_yield();
    }
}

Json Session::exchange(const Json& ours) {
    control.send(ours);
    return receive();
}

void Session::barrier() {
    control.send(Json::object());
    while (!control.is_readable())
        ::sched_yield();
    control.receive();
}

void Session::close() {
    const ucp_request_param_t plain{};
    finish(ucp_ep_close_nbx(std::exchange(endpoint_, nullptr), &plain), "closing the endpoint");
    exchange(Json::object());
}

Target::Target(Session& session, void* memory, std::size_t size)
    : mapping_(nullptr, {session.context()}) {
    const ucp_mem_map_params_t params{
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                      UCP_MEM_MAP_PARAM_FIELD_FLAGS,
        .address = memory,
        .length = size,
        .flags = memory == nullptr ? unsigned{UCP_MEM_MAP_ALLOCATE} : 0};
    ucp_mem_h mapping = nullptr;
    require_ok(ucp_mem_map(session.context(), &params, &mapping), "mapping memory");
    mapping_.reset(mapping);
    ucp_mem_attr_t attr{.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS};
    require_ok(ucp_mem_query(mapping, &attr), "finding mapped memory");
    data = static_cast<std::byte*>(memory != nullptr ? memory : attr.address);

    void* packed = nullptr;
    std::size_t packed_size = 0;
    require_ok(ucp_rkey_pack(session.context(), mapping, &packed, &packed_size), "packing a key");
    const Json ours = as_binary(packed, packed_size);
    ucp_rkey_buffer_release(packed);
    const Json theirs =
        session.exchange({{"key", ours}, {"at", reinterpret_cast<std::uint64_t>(data)}});
    remote_address = theirs.at("at");
    ucp_rkey_h unpacked = nullptr;
    require_ok(ucp_ep_rkey_unpack(session.endpoint(), padded(theirs.at("key")).data(), &unpacked),
               "unpacking a key");
    key_.reset(unpacked);
}

} // namespace weft::perftest
