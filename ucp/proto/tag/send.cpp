#include "ucp/proto/eager/send.hpp"
#include "ucp/proto/rendezvous/send.hpp"
#include "ucp/proto/tag/tag.hpp"

namespace weft::ucp::tag {

namespace {

class OfferedSend final : public rendezvous::Send {
public:
    explicit OfferedSend(std::uint64_t tag) noexcept : tag_(tag) {}

private:
    bool send_offer(const wire::Offer& offer) noexcept override {
        if (!peer().lane.try_send(wire::TagOffer{tag_, offer}))
            return false;
        WEFT_LOG(data, "sent tag {:#x}, {} bytes, to {}: rendezvous", tag_, offer.length,
                 peer().describe());
        return true;
    }

    std::optional<std::uint64_t> tag() const noexcept override { return tag_; }

    std::uint64_t tag_;
};

/// Every send starts as this. It becomes an offer only at the head of the queue, where the credit
/// is known.
class EagerSend final : public eager::Send {
public:
    EagerSend(std::uint64_t tag, Mode mode) noexcept : Send(mode == Mode::synchronous), tag_(tag) {}

private:
    bool send_first() noexcept override {
        SendCredit& credit = peer().send_credit;
        const std::size_t length = data().length();
        if (credit.throttled() ||
            (length >= request().attachment.plan->rendezvous_from && !stays_eager()))
            return request().start<OfferedSend>(tag_).advance();
        if (credit.exhausted() || (awaits_match() && !peer().ensure_id(request())))
            return false;
        const Fragment fragment = send_next(wire::TagFirst{tag_, length, request().attachment.id});
        if (fragment == Fragment::no_room)
            return false;
        WEFT_LOG(data, "sent tag {:#x}, {} bytes, to {}: eager", tag_, length, peer().describe());
        credit.spend(length);
        peer().lane.traffic().add(1, 0);
        after(fragment);
        return true;
    }

    std::optional<std::uint64_t> tag() const noexcept override { return tag_; }

    std::uint64_t tag_;
};

} // namespace

ucs_status_ptr_t send(Endpoint& endpoint, const Buffer& buffer, std::uint64_t tag, Mode mode,
                      const Reporting& reporting) noexcept {
    if (mode == Mode::standard && try_send(endpoint, buffer, tag, false)) {
        WEFT_LOG(data, "sent tag {:#x}, {} bytes, to {}: eager", tag, buffer.contiguous_length(),
                 endpoint.peer().describe());
        return endpoint.report_sent(reporting);
    }
    return endpoint.post_send(buffer, reporting, [&](Request& request) {
        request.start<EagerSend>(tag, mode);
        endpoint.peer().queues.push_message(request);
    });
}

} // namespace weft::ucp::tag
