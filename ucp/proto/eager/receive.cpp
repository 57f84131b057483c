#include "ucp/proto/eager/receive.hpp"

#include "ucp/core/worker_core.hpp"

namespace weft::ucp::eager {

namespace {

Assembly& assembly_of(const Peer& peer) noexcept {
    return peer.state<PeerState>().assembly;
}

/// The receive that the message in assembly has matched.
class Receive final : public Operation {
public:
    static constexpr RequestKind kind = RequestKind::eager_receive;

    void release(Status /*status*/) noexcept override {
        if (Assembly& assembly = assembly_of(peer()); assembly.request == &request())
            assembly.request = nullptr;
    }
};

bool fits(const Assembly& assembly, const wire::More& header, std::size_t size) noexcept {
    return header.offset == assembly.offset && size <= assembly.length - assembly.offset;
}

void end_assembly(Peer& peer, Status status) noexcept {
    const Assembly assembly = std::exchange(assembly_of(peer), {});
    if (assembly.request != nullptr)
        peer.finish(*assembly.request, status);
    else if (assembly.holder.message != nullptr)
        assembly.holder.on_end(peer, *assembly.holder.message, status);
}

} // namespace

void PeerState::on_failing(Peer& peer) noexcept {
    if (assembly.request != nullptr)
        loss::check_request(*assembly.request, peer.status());
    end_assembly(peer, peer.status());
}

void begin(Peer& peer, std::size_t arrived, std::size_t length, const Holder& holder) noexcept {
    assert(arrived < length && !is_assembling(peer));
    assembly_of(peer) = {arrived, length, nullptr, holder};
}

void stop_holding(Peer& peer, const HeldMessage& message) noexcept {
    if (Holder& holder = assembly_of(peer).holder; holder.message == &message)
        holder = {};
}

void direct_to(Peer& peer, Request& request) noexcept {
    if (!peer.attach(request))
        return;
    request.start<Receive>();
    assembly_of(peer).request = &request;
}

void on_more(Peer& peer, const wire::More& header, ucs::Bytes payload) {
    Assembly& assembly = assembly_of(peer);
    if (!fits(assembly, header, payload.size()))
        return peer.condemn(UCS_ERR_IO_ERROR, "it sent a fragment that belongs to no message");
    if (HeldMessage* message = assembly.holder.message)
        peer.worker().messages.append(*message, payload, assembly.holder.alignment);
    assembly.offset += payload.size();
    const Status status =
        assembly.request != nullptr ? assembly.request->data.unpack(payload) : UCS_OK;
    if (!assembly.active())
        end_assembly(peer, status);
    else if (status != UCS_OK)
        peer.finish(*assembly.request, status);
}

uct::Slice place_for(Peer& peer, const wire::More& header, std::size_t size) noexcept {
    const Assembly& assembly = assembly_of(peer);
    if (!fits(assembly, header, size))
        return {};
    if (assembly.request != nullptr)
        return assembly.request->data.next(size);
    const HeldMessage* message = assembly.holder.message;
    if (message == nullptr)
        return {};
    return {{message->data, 0, message->capacity},
            message->received,
            std::min(size, message->capacity - message->received)};
}

void on_placed(Peer& peer, const wire::More& /*header*/, std::size_t size) noexcept {
    Assembly& assembly = assembly_of(peer);
    assembly.offset += size;
    if (assembly.request != nullptr)
        assembly.request->data.skip(size);
    else
        assembly.holder.message->received += size;
    if (!assembly.active())
        end_assembly(peer, UCS_OK);
}

void on_abort(Peer& peer, const wire::Abort& /*header*/) noexcept {
    end_assembly(peer, UCS_ERR_CONNECTION_RESET);
}

} // namespace weft::ucp::eager
