#include "tests/support/scripted.hpp"

#include "transports/local/own_space.hpp"
#include "transports/local/single_copy.hpp"

#include <deque>

namespace weft::test {

using States = std::vector<local::StateWord>;

struct Packet {
    uct::Kind kind = 0;
    std::vector<std::byte> header;
    std::vector<std::byte> payload;
};

class FaultySpace final : public local::AddressSpace {
public:
    FaultySpace(ScriptedNetwork& network, std::uint64_t peer) : network_(network), peer_(peer) {}

    uct::Status move(local::Direction direction, std::span<const iovec> here,
                     std::span<const iovec> there) noexcept override {
        if (!alive() || network_.chance(network_.script.copy_fault))
            return UCS_ERR_IO_ERROR;
        return local::OwnSpace().move(direction, here, there);
    }

    bool refused() const noexcept override { return false; }
    bool alive() const noexcept override { return network_.ports.contains(peer_); }

private:
    ScriptedNetwork& network_;
    std::uint64_t peer_;
};

class ScriptedChannel final : public uct::Channel {
public:
    ScriptedChannel(ScriptedNetwork& network, std::uint64_t peer, local::CopyEngine& engine,
                    std::shared_ptr<States> peer_states)
        : network_(network), peer_(peer), peer_states_(std::move(peer_states)),
          space_(network, peer), copies_(engine, space_, *peer_states_) {}

    const uct::Attributes& attributes() const noexcept override { return network_.attributes; }
    std::string describe_peer() const override { return ucs::format("port {}", peer_); }

    uct::Reservation reserve(std::size_t header_size, std::size_t payload_size) noexcept override {
        if (out->size() >= network_.script.capacity || network_.chance(network_.script.busy))
            return {};
        // Exact sizes, so that the sanitizers see an overrun.
        draft_ = {0, std::vector<std::byte>(std::max<std::size_t>(header_size, 1)),
                  std::vector<std::byte>(payload_size)};
        return {draft_.header.data(), draft_.payload.data()};
    }

    void commit(uct::Kind kind, std::size_t header_size,
                std::size_t payload_size) noexcept override {
        draft_.kind = kind;
        draft_.header.resize(header_size);
        draft_.payload.resize(payload_size);
        out->push_back(std::move(draft_));
    }

    uct::RemoteAccess* remote_access() noexcept override {
        return network_.script.bulk ? &copies_ : nullptr;
    }
    uct::Status flush(uct::Completion& completion) noexcept override {
        return copies_.flush(completion);
    }

    std::shared_ptr<std::deque<Packet>> in;
    std::shared_ptr<std::deque<Packet>> out;

private:
    ScriptedNetwork& network_;
    std::uint64_t peer_;
    std::shared_ptr<States> peer_states_;
    FaultySpace space_;
    local::CopyQueue copies_;
    Packet draft_;
};

class ScriptedPort final : public uct::Port {
public:
    ScriptedPort(ScriptedNetwork& network, uct::Receiver& receiver)
        : network_(network), receiver_(receiver), id_(network.next_port++),
          engine_({.segment_size = 4096, .max_iov = 3, .pool_grow = 1, .pool_limit = 6}, *states_) {
        network_.ports[id_] = this;
    }

    ~ScriptedPort() override { network_.ports.erase(id_); }

    ucs::Bytes address() const noexcept override { return ucs::bytes_of(id_); }

    uct::Channel& connect(ucs::Bytes address) override {
        const auto remote =
            network_.ports.find(ucs::read_as<std::uint64_t>(address).value_or(~0UL));
        if (remote == network_.ports.end())
            throw ucs::Error(UCS_ERR_UNREACHABLE, "no such port");
        if (!channels_.contains(remote->first)) {
            ScriptedChannel& here = add_channel(*remote->second);
            here.in = here.out = std::make_shared<std::deque<Packet>>();
            if (remote->second != this) {
                ScriptedChannel& there = remote->second->add_channel(*this);
                there.in = here.out;
                there.out = here.in = std::make_shared<std::deque<Packet>>();
            }
        }
        return *channels_[remote->first];
    }

    unsigned progress() noexcept override {
        unsigned events = 0;
        for (auto next = channels_.begin(); next != channels_.end();) {
            const std::uint64_t peer = next->first;
            ScriptedChannel& channel = *next->second;
            events += deliver(channel, receiver_);
            if (channel.in->empty() && !network_.ports.contains(peer)) {
                const auto departed = channels_.extract(peer);
                receiver_.on_failure(channel, UCS_ERR_CONNECTION_RESET);
                ++events;
            }
            next = channels_.upper_bound(peer);
        }
        return events + (network_.chance(network_.script.delay) ? 0 : engine_.progress());
    }

    unsigned deliver(uct::Receiver& receiver) noexcept override {
        unsigned events = 0;
        for (const auto& [peer, channel] : channels_)
            events += deliver(*channel, receiver);
        return events;
    }

    // Nothing could wake its owner.
    uct::Status arm() noexcept override { return uct::busy; }

    std::deque<Packet>& queue_to(std::uint64_t peer) { return *channels_.at(peer)->out; }

private:
    unsigned deliver(ScriptedChannel& channel, uct::Receiver& receiver) {
        unsigned count = 0;
        for (; !channel.in->empty() && !network_.chance(network_.script.delay); ++count) {
            const Packet& packet = channel.in->front();
            if (!receiver.on_message(channel, {packet.kind, packet.header, packet.payload}))
                break;
            channel.in->pop_front();
        }
        return count;
    }

    ScriptedChannel& add_channel(const ScriptedPort& peer) {
        return *(channels_[peer.id_] =
                     std::make_unique<ScriptedChannel>(network_, peer.id_, engine_, peer.states_));
    }

    ScriptedNetwork& network_;
    uct::Receiver& receiver_;
    std::uint64_t id_;
    std::shared_ptr<States> states_ = std::make_shared<States>(12);
    local::CopyEngine engine_;
    std::map<std::uint64_t, std::unique_ptr<ScriptedChannel>> channels_;
};

namespace {

class ScriptedDomain final : public uct::Domain {
public:
    explicit ScriptedDomain(ScriptedNetwork& network) : network_(network) {}

    const uct::Attributes& attributes() const noexcept override { return network_.attributes; }

    std::unique_ptr<uct::Port> open_port(uct::Receiver& receiver,
                                         const uct::PortOptions&) const override {
        return std::make_unique<ScriptedPort>(network_, receiver);
    }

private:
    ScriptedNetwork& network_;
};

} // namespace

ScriptedNetwork::ScriptedNetwork(const Script& chosen)
    : script(chosen), attributes{.transport = "scripted",
                                 .device = "memory",
                                 .latency = 1e-6,
                                 .bandwidth = 50e6,
                                 .max_payload = chosen.max_payload,
                                 .least_fragment = 16,
                                 .bulk = chosen.bulk ? "scripted" : "",
                                 .copier = chosen.bulk ? uct::Copier::both_cpus : uct::Copier::none,
                                 .bulk_from = 8192,
                                 .max_bulk = local::CopyState::max_length},
      random_(chosen.seed) {}

std::unique_ptr<uct::Domain> ScriptedNetwork::make_domain() {
    return std::make_unique<ScriptedDomain>(*this);
}

void ScriptedNetwork::inject(std::uint64_t from, std::uint64_t to, const uct::Message& message) {
    ports.at(from)->queue_to(to).push_back({message.kind,
                                            {message.header.begin(), message.header.end()},
                                            {message.payload.begin(), message.payload.end()}});
}

} // namespace weft::test
