#include "ucp/proto/rma/short_puts.hpp"

namespace weft::ucp::rma {

namespace {
constexpr auto put_kind = static_cast<uct::Kind>(wire::Put::kind);
} // namespace

void ShortPuts::keep(uct::TransmitQueue& queue, std::uint64_t position, const wire::Put& put,
                     const uct::Slice& data) noexcept {
    data.for_each_run([&](std::span<std::byte> run, std::size_t at) {
        const Header header{position, {put.region, put.address + at}};
        const std::size_t size = MessageLog::size_for(sizeof header, run.size());
        if (!log_.has_room(size))
            drop_done(queue);
        is_whole_ = is_whole_ && log_.make_room(size);
        if (is_whole_)
            log_.append(put_kind, ucs::bytes_of(header), run);
        return is_whole_;
    });
}

void ShortPuts::drop_done(uct::TransmitQueue& queue) noexcept {
    while (!log_.empty() && queue.has_sent(ucs::read_as<Header>(log_.front().header)->position))
        log_.drop_front(log_.front().payload.length);
}

void ShortPuts::drop_all() noexcept {
    log_.drop_until(log_.end());
    is_whole_ = true;
}

bool ShortPuts::move_to(MessageLog& messages) noexcept {
    for (; is_whole_ && !log_.empty(); log_.drop_front(log_.front().payload.length)) {
        const MessageLog::Front front = log_.front();
        const wire::Put put = ucs::read_as<Header>(front.header)->put;
        if (!messages.make_room(MessageLog::size_for(sizeof put, front.payload.length)))
            return false;
        messages.append(
            put_kind, ucs::bytes_of(put),
            {static_cast<const std::byte*>(front.payload.region.base), front.payload.length});
    }
    return is_whole_;
}

} // namespace weft::ucp::rma
