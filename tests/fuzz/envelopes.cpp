// Worker addresses and remote keys, mostly with their checksums put right after the damage.

#include "tests/fuzz/input.hpp"
#include "ucp/worker/worker.hpp"
#include "ucs/checksum.hpp"

#include <sys/prctl.h>
#include <sys/socket.h>

#include <csignal>

namespace weft::fuzz {

namespace {

constexpr std::size_t header_size = 16;
constexpr std::size_t region_size = 64 * ucs::KiB;
constexpr unsigned inputs_per_worker = 2000;
const ucp_request_param_t plain{};

ucp::Context* context = nullptr;
std::vector<std::byte> valid_address;
std::vector<std::byte> valid_key;

ucp::Context* make_context() {
    // Single copy is left out: what it is told to touch is the kernel's to check.
    ucs::config::Source source = on_loopback("self,posix,tcp,ofi");
    source.set("OFI_PROVIDER", "udp");
    source.set("OFI_LINGER", "0s");
    return new ucp::Context({.features = UCP_FEATURE_TAG | UCP_FEATURE_RMA},
                            ucp::Settings::read(source), uct::take_inventory(source));
}

/// Another process, since a key of this one's would be taken at its word.
[[noreturn]] void be_the_peer(int socket) {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    const ucp::Worker worker(*(context = make_context()), {});
    const ucp_mem_map_params_t params{.field_mask = UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                                                    UCP_MEM_MAP_PARAM_FIELD_FLAGS,
                                      .length = region_size,
                                      .flags = UCP_MEM_MAP_ALLOCATE};
    auto* handle = reinterpret_cast<ucp_context_h>(context);
    ucp_mem_h memory = nullptr;
    void* key = nullptr;
    std::size_t size = 0;
    insist(ucp_mem_map(handle, &params, &memory) == UCS_OK &&
               ucp_rkey_pack(handle, memory, &key, &size) == UCS_OK,
           "a key");
    const std::vector<std::byte> address = worker.address(false).pack();
    ::send(socket, address.data(), address.size(), 0);
    ::send(socket, key, size, 0);
    for (;;)
        ::pause();
}

/// A header that is intact is believed, so the bytes are at least as many as it says.
std::vector<std::byte> forge(Input& input, ucs::Bytes valid) {
    if (input.below(16) == 15) {
        std::vector<std::byte> raw = input.damage(valid);
        raw.resize(std::max(raw.size(), valid.size()));
        return raw;
    }
    const std::vector<std::byte> body = input.damage(valid.subspan(header_size));
    std::vector<std::byte> packed(header_size + body.size());
    std::ranges::copy(valid.first(header_size), packed.begin());
    std::ranges::copy(body, packed.begin() + header_size);
    const auto store = [&](std::size_t offset, auto value) {
        std::memcpy(&packed[offset], &value, sizeof value);
    };
    store(6, static_cast<std::uint16_t>(body.size()));
    store(8, ucs::checksum(body));
    store(12, ucs::checksum(std::span(packed).first(12)));
    return packed;
}

void let_go(ucs_status_ptr_t request) {
    if (UCS_PTR_IS_PTR(request))
        ucp_request_free(request);
}

/// Both ends of the range that the key claims.
void read_through(ucp_ep_h endpoint, const std::vector<std::byte>& packed) {
    ucp_rkey_h key = nullptr;
    if (ucp_ep_rkey_unpack(endpoint, packed.data(), &key) != UCS_OK)
        return;
    static std::uint64_t word = 0;
    const ucp::Extent extent = ucp::RemoteKey::from(key).extent;
    for (const std::uint64_t at : {extent.address, extent.address + extent.length - sizeof word})
        let_go(ucp_get_nbx(endpoint, &word, sizeof word, at, key, &plain));
    ucp_rkey_destroy(key);
}

} // namespace

void set_up() {
    insist_on_isolation();
    std::array<int, 2> ends{};
    insist(::socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()) == 0, "a socket pair");
    if (::fork() == 0)
        be_the_peer(ends[1]);
    ::close(ends[1]);
    for (std::vector<std::byte>* bytes : {&valid_address, &valid_key}) {
        bytes->resize(ucp::Address::max_size);
        bytes->resize(std::max<ssize_t>(::recv(ends[0], bytes->data(), bytes->size(), 0), 0));
        insist(!bytes->empty(), "the peer to start");
    }
    context = make_context();
}

void fuzz(Input& input) {
    static ucp::Worker* worker = nullptr;
    if (static unsigned inputs = 0; inputs++ % inputs_per_worker == 0) {
        delete worker;
        worker = new ucp::Worker(*context, {});
    }
    const bool forges_key = input.ConsumeBool();
    const std::vector<std::byte> address = forges_key ? valid_address : forge(input, valid_address);
    const ucp_ep_params_t params{.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                                 .address = reinterpret_cast<const ucp_address_t*>(address.data())};
    ucp_ep_h endpoint = nullptr;
    if (ucp_ep_create(worker->handle(), &params, &endpoint) != UCS_OK)
        return;
    ucp::Endpoint::from(endpoint).describe();
    if (forges_key)
        read_through(endpoint, forge(input, valid_key));
    let_go(ucp_ep_close_nb(endpoint, UCP_EP_CLOSE_MODE_FORCE));
    worker->progress();
}

} // namespace weft::fuzz
