#include "ucp/proto/eager/send.hpp"
#include "ucp/core/worker_core.hpp"
#include "ucp/proto/am/am.hpp"
#include "ucp/proto/rendezvous/send.hpp"
#include "ucs/log.hpp"

namespace weft::ucp::am {

namespace {

void trace(const Peer& peer, const wire::AmEnvelope& envelope, std::size_t length,
           const char* protocol) noexcept {
    WEFT_LOG(data, "sent active message {}, {} + {} bytes, to {}: {}", envelope.id,
             envelope.header_size, length, peer.describe(), protocol);
}

/// The envelope and the user's header of a message that has a request. The header is the caller's
/// until `keep`, and then a copy that this owns.
class Heading {
public:
    Heading(const wire::AmEnvelope& envelope, const std::byte* header) noexcept
        : envelope_(envelope), header_(header) {}

    /// A client's endpoint learns its partner only after it has taken operations.
    wire::AmEnvelope envelope_for(const Request& request) const noexcept {
        wire::AmEnvelope envelope = envelope_;
        if (envelope.reply_to != wire::AmEnvelope::no_reply)
            envelope.reply_to = request.attachment.partner + 1;
        return envelope;
    }

    /// Sends a message whose payload is the user's header.
    template <class Header>
    bool send(Peer& peer, const Header& header) noexcept {
        if (!peer.lane.try_send_copy(header, {header_, envelope_.header_size}))
            return false;
        header_ = nullptr;
        peer.lane.traffic().add(0, envelope_.header_size);
        return true;
    }

    /// Copies the header, unless it has been sent. False if memory has run out.
    bool keep() noexcept {
        if (header_ == nullptr || envelope_.header_size == 0)
            return true;
        copy_ = new (std::nothrow) std::byte[envelope_.header_size];
        if (copy_ == nullptr)
            return false;
        std::memcpy(copy_, header_, envelope_.header_size);
        header_ = copy_;
        return true;
    }

    void release() noexcept { delete[] std::exchange(copy_, nullptr); }

private:
    wire::AmEnvelope envelope_;
    const std::byte* header_;
    std::byte* copy_ = nullptr;
};

class EagerSend final : public eager::Send {
public:
    explicit EagerSend(const Heading& given) noexcept : Send(false), heading(given) {}

    Heading heading;

private:
    bool send_first() noexcept override {
        const wire::AmFirst header{heading.envelope_for(request()), data().length()};
        if (header.length != 0)
            peer().lane.expect_more();
        if (!heading.send(peer(), header))
            return false;
        trace(peer(), header.envelope, header.length, "eager");
        peer().lane.traffic().add(1, 0);
        after(Fragment::sent);
        return true;
    }

    void release(Status /*status*/) noexcept override { heading.release(); }
};

class OfferedSend final : public rendezvous::Send {
public:
    explicit OfferedSend(const Heading& given) noexcept : heading(given) {}

    Heading heading;

private:
    bool send_offer(const wire::Offer& offer) noexcept override {
        const wire::AmOffer header{heading.envelope_for(request()), offer};
        if (!heading.send(peer(), header))
            return false;
        trace(peer(), header.envelope, offer.length, "rendezvous");
        return true;
    }

    void release(Status status) noexcept override {
        heading.release();
        Send::release(status);
    }
};

template <class Send>
void start_send(Request& request, const Heading& heading) noexcept {
    Peer& peer = *request.peer;
    request.start<Send>(heading);
    peer.queues.push_message(request);
    // The caller may reuse its header once the call returns.
    if (request.kind == Send::kind && !request.as<Send>().heading.keep()) {
        WEFT_LOG(error, "out of memory for the header of an active message");
        peer.finish(request, UCS_ERR_NO_MEMORY);
    }
}

bool try_send_whole(Endpoint& endpoint, const wire::AmEnvelope& envelope, ucs::Bytes user_header,
                    const Buffer& buffer) noexcept {
    std::size_t length = 0;
    if (!buffer.is_plain(length) || !endpoint.can_send_whole(length))
        return false;
    const std::size_t size = length + user_header.size();
    Peer& peer = endpoint.peer();
    const auto fill = [&](std::byte* payload) {
        ucs::copy(payload, buffer.base, length);
        ucs::copy(payload + length, user_header.data(), user_header.size());
        return size;
    };
    if (size > endpoint.plan().attributes.max_payload)
        return false;
    const wire::AmWhole header{envelope};
    if (!(user_header.empty()
              ? peer.lane.outlet().send(static_cast<uct::Kind>(wire::AmWhole::kind),
                                        std::bit_cast<std::uint64_t>(header),
                                        {static_cast<const std::byte*>(buffer.base), length})
              : peer.lane.send_now(header, size, fill)))
        return false;
    trace(peer, envelope, length, "eager");
    peer.lane.traffic().add(1, size);
    return true;
}

[[gnu::cold]] ucs_status_ptr_t refuse(const Outgoing& message, std::size_t header_limit) noexcept {
    if (message.id > max_id)
        WEFT_LOG(error, "active message id {} is over the limit of {}", message.id, max_id);
    else if (message.header.size() > header_limit)
        WEFT_LOG(error,
                 "an active message header of {} bytes is over the limit of {}; send the "
                 "rest as data",
                 message.header.size(), header_limit);
    else
        WEFT_LOG(error, "an active message header of {} bytes is a null pointer",
                 message.header.size());
    return UCS_STATUS_PTR(UCS_ERR_INVALID_PARAM);
}

} // namespace

ucs_status_ptr_t send(Endpoint& endpoint, const Outgoing& message, const Buffer& buffer,
                      const Reporting& reporting) noexcept {
    WorkerCore& worker = endpoint.worker();
    if (message.id > max_id || message.header.size() > max_header(worker) ||
        (message.header.data() == nullptr && !message.header.empty())) [[unlikely]]
        return refuse(message, max_header(worker));
    const wire::AmEnvelope envelope{
        static_cast<std::uint16_t>(message.id), static_cast<std::uint16_t>(message.header.size()),
        message.wants_reply ? endpoint.partner() + 1 : wire::AmEnvelope::no_reply};
    if (message.protocol != Protocol::rendezvous &&
        try_send_whole(endpoint, envelope, message.header, buffer)) [[likely]]
        return endpoint.report_sent(reporting);

    return endpoint.post_send(buffer, reporting, [&](Request& request) {
        const bool offer = message.protocol == Protocol::automatic
                               ? request.data.length() >= endpoint.plan().rendezvous_from
                               : message.protocol == Protocol::rendezvous;
        const Heading heading(envelope, message.header.data());
        offer ? start_send<OfferedSend>(request, heading) : start_send<EagerSend>(request, heading);
    });
}

} // namespace weft::ucp::am
