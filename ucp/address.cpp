#include "ucp/address.hpp"

#include "ucs/checksum.hpp"
#include "ucs/error.hpp"

#include <algorithm>
#include <array>
#include <iterator>

namespace weft::ucp {

namespace {

constexpr std::array<char, 4> magic{'W', 'E', 'F', 'T'};

/// The same in every version, so that any release can tell what it was given.
struct Header {
    std::array<char, 4> magic;
    std::uint16_t version;
    std::uint16_t body_size;
    std::uint32_t body_checksum;
    std::uint32_t checksum; ///< of the fields above

    std::uint32_t own_checksum() const noexcept {
        return ucs::checksum(ucs::bytes_of(*this).first(offsetof(Header, checksum)));
    }
};

[[noreturn]] void refuse_damaged() {
    throw ucs::Error(UCS_ERR_INVALID_ADDR,
                     "the worker address is damaged: its checksum or layout is wrong; pass on all "
                     "the bytes that ucp_worker_query gave, unchanged");
}

void append(std::vector<std::byte>& body, ucs::Bytes bytes) {
    std::ranges::copy(bytes, std::back_inserter(body));
}

void append_sized(std::vector<std::byte>& body, ucs::Bytes bytes) {
    append(body, ucs::bytes_of(static_cast<std::uint16_t>(bytes.size())));
    append(body, bytes);
}

class Reader {
public:
    explicit Reader(ucs::Bytes bytes) noexcept : rest_(bytes) {}

    bool at_end() const noexcept { return rest_.empty(); }

    template <class T>
    T number() {
        T value;
        std::memcpy(&value, take(sizeof value).data(), sizeof value);
        return value;
    }

    ucs::Bytes sized() { return take(number<std::uint16_t>()); }

    std::string text() {
        const ucs::Bytes bytes = sized();
        return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
    }

private:
    ucs::Bytes take(std::size_t size) {
        if (size > rest_.size())
            refuse_damaged();
        const ucs::Bytes taken = rest_.first(size);
        rest_ = rest_.subspan(size);
        return taken;
    }

    ucs::Bytes rest_;
};

} // namespace

std::vector<std::byte> Address::pack() const {
    std::vector<std::byte> packed(sizeof(Header));
    append(packed, ucs::bytes_of(worker));
    append_sized(packed, std::as_bytes(std::span(name)));
    for (const Port& port : ports) {
        append_sized(packed, std::as_bytes(std::span(port.transport)));
        append_sized(packed, port.address);
    }
    if (packed.size() > max_size)
        throw ucs::Error(UCS_ERR_EXCEEDS_LIMIT,
                         "the worker address takes {} bytes, and the limit is {}; select fewer "
                         "devices with WEFT_NET_DEVICES",
                         packed.size(), max_size);
    const ucs::Bytes body = std::span(packed).subspan(sizeof(Header));
    Header header{magic, version, static_cast<std::uint16_t>(body.size()), ucs::checksum(body), 0};
    header.checksum = header.own_checksum();
    std::memcpy(packed.data(), &header, sizeof header);
    return packed;
}

Address Address::unpack(const void* packed) {
    if (packed == nullptr)
        throw ucs::Error(UCS_ERR_INVALID_PARAM, "the worker address is a null pointer");
    // Stops at the first difference: someone else's address may be shorter than our header.
    if (!std::equal(magic.begin(), magic.end(), static_cast<const char*>(packed),
                    [](char ours, char theirs) { return ours == theirs; }))
        throw ucs::Error(UCS_ERR_INVALID_ADDR,
                         "this is Weft " WEFT_VERSION ", and the worker address is not Weft's: it "
                         "is damaged, or comes from UCX; start every process with weft_run");
    Header header{};
    std::memcpy(&header, packed, sizeof header);
    if (header.checksum != header.own_checksum())
        refuse_damaged();
    if (header.version != version)
        throw ucs::Error(UCS_ERR_UNSUPPORTED,
                         "the worker address has format {}, and Weft " WEFT_VERSION " uses format "
                         "{}; run the same version of Weft in every process",
                         header.version, version);
    const ucs::Bytes body(static_cast<const std::byte*>(packed) + sizeof header, header.body_size);
    if (sizeof header + body.size() > max_size || header.body_checksum != ucs::checksum(body))
        refuse_damaged();

    Reader reader(body);
    Address address{.worker = reader.number<std::uint64_t>(), .name = reader.text()};
    while (!reader.at_end()) {
        std::string transport = reader.text();
        const ucs::Bytes bytes = reader.sized();
        address.ports.push_back({std::move(transport), {bytes.begin(), bytes.end()}});
    }
    return address;
}

} // namespace weft::ucp
