#include "transports/verbs/channel.hpp"

#include "transports/verbs/port.hpp"

namespace weft::verbs {

VerbsChannel::VerbsChannel(VerbsPort& port, const PortAddress& remote)
    : LossyChannel(port, remote.id, port.config.attributes,
                   std::min(port.config.datagram_size, bytes_in(port.device.path_mtu(remote))) -
                       sizeof(DatagramHeader)),
      remote_(remote) {
    attributes_.bandwidth = std::min(attributes_.bandwidth, remote.megabits * 1e6 / 8);
}

std::string VerbsChannel::describe_peer() const {
    return ucs::format("the worker at {}, queue pair {}", describe(remote_), remote_.queue_pair);
}

VerbsPort& VerbsChannel::port() const noexcept {
    return static_cast<VerbsPort&>(port_);
}

void VerbsChannel::on_handshake_begun() {
    port().prepare_for_handshake();
}

bool VerbsChannel::resolve_route() {
    destination_ = port().destination_of(remote_);
    return destination_.path != nullptr;
}

void VerbsChannel::transmit_request(const fabric::ConnectRequest& request) noexcept {
    port().send_request(destination_, request);
}

bool VerbsChannel::transmit(const fabric::LinkHeader& header, ucs::Bytes body) noexcept {
    return port().datagrams.send(destination_, {remote_id(), header}, body);
}

void VerbsChannel::note_repeats(std::uint64_t datagrams) noexcept {
    port().device.repeated_datagrams += datagrams;
}

} // namespace weft::verbs
