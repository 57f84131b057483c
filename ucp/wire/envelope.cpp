#include "ucp/wire/envelope.hpp"

#include "ucs/checksum.hpp"
#include "ucs/error.hpp"

#include <algorithm>
#include <iterator>

namespace weft::ucp::envelope {

namespace {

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

} // namespace

Writer::Writer() : packed_(sizeof(Header)) {}

void Writer::append(ucs::Bytes bytes) {
    std::ranges::copy(bytes, std::back_inserter(packed_));
}

void Writer::append_sized(ucs::Bytes bytes) {
    value(static_cast<std::uint16_t>(bytes.size()));
    append(bytes);
}

void Writer::text(std::string_view text) {
    append_sized(std::as_bytes(std::span(text)));
}

std::vector<std::byte> Writer::finish(const Format& format, std::span<const Part> parts) && {
    for (const Part& part : parts) {
        text(part.transport);
        append_sized(part.bytes);
    }
    if (packed_.size() > format.max_size)
        throw ucs::Error(UCS_ERR_EXCEEDS_LIMIT,
                         "the {} takes {} bytes, and the limit is {}; select fewer devices with "
                         "WEFT_NET_DEVICES",
                         format.noun, packed_.size(), format.max_size);
    const ucs::Bytes body = std::span(packed_).subspan(sizeof(Header));
    Header header{format.magic, format.version, static_cast<std::uint16_t>(body.size()),
                  ucs::checksum(body), 0};
    header.checksum = header.own_checksum();
    std::memcpy(packed_.data(), &header, sizeof header);
    return std::move(packed_);
}

Reader::Reader(const Format& format, const void* packed) : format_(format) {
    if (packed == nullptr)
        throw ucs::Error(UCS_ERR_INVALID_PARAM, "the {} is a null pointer", format.noun);
    // Stops at the first difference: someone else's bytes may be fewer than our header's.
    if (!std::equal(format.magic.begin(), format.magic.end(), static_cast<const char*>(packed),
                    [](char ours, char theirs) { return ours == theirs; }))
        throw ucs::Error(UCS_ERR_INVALID_ADDR,
                         "this is Weft " WEFT_VERSION ", and the {} is not Weft's: it is damaged, "
                         "or comes from UCX; start every process with weft_run",
                         format.noun);
    Header header{};
    std::memcpy(&header, packed, sizeof header);
    if (header.checksum != header.own_checksum())
        refuse_damaged();
    if (header.version != format.version)
        throw ucs::Error(UCS_ERR_UNSUPPORTED,
                         "the {} has format {}, and Weft " WEFT_VERSION " uses format {}; run the "
                         "same version of Weft in every process",
                         format.noun, header.version, format.version);
    rest_ = {static_cast<const std::byte*>(packed) + sizeof header, header.body_size};
    if (sizeof header + rest_.size() > format.max_size ||
        header.body_checksum != ucs::checksum(rest_))
        refuse_damaged();
}

ucs::Bytes Reader::take(std::size_t size) {
    if (size > rest_.size())
        refuse_damaged();
    const ucs::Bytes taken = rest_.first(size);
    rest_ = rest_.subspan(size);
    return taken;
}

std::string Reader::text() {
    const ucs::Bytes bytes = take(value<std::uint16_t>());
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

std::vector<Part> Reader::parts() {
    std::vector<Part> all;
    while (!rest_.empty()) {
        std::string transport = text();
        const ucs::Bytes bytes = take(value<std::uint16_t>());
        all.push_back({std::move(transport), {bytes.begin(), bytes.end()}});
    }
    return all;
}

void Reader::refuse_damaged() const {
    throw ucs::Error(UCS_ERR_INVALID_ADDR,
                     "the {} is damaged: its checksum or layout is wrong; pass on all of its "
                     "bytes, unchanged",
                     format_.noun);
}

} // namespace weft::ucp::envelope
