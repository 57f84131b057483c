#pragma once

#include "transports/fabric/lossless_channel.hpp"
#include "transports/fabric/lossy_channel.hpp"
#include "transports/fabric/port.hpp"

#include <map>
#include <random>
#include <variant>

/// A back end for transports/fabric with no device, thread or real clock. Its wire misbehaves by a
/// seed, and the test decides when each port's owner and service thread run.
namespace weft::test::scripted_fabric {

using namespace std::chrono_literals;
using Data = std::vector<std::byte>;

constexpr fabric::Timeouts timeouts{1s, 8s, 20s, "THE_SETTING"};
constexpr std::size_t longest_payload = 1000;
constexpr uct::Kind test_control = fabric::Frame::first_of_back_end;

enum class Wire { lossy, lossless };

/// The chance of each, for one datagram.
struct Faults {
    double loss = 0;
    double duplication = 0;
    double reordering = 0;
    double no_room = 0;
};

struct Datagram {
    std::uint64_t from_port;
    ucs::SlotId to_channel;
    std::variant<std::monostate, fabric::LinkHeader, fabric::ConnectRequest> head;
    Data body;
};

class Host;

/// The wire and the clock.
class Network {
public:
    explicit Network(Wire kind, unsigned seed = 1) : wire(kind), random(seed) {}

    /// False if there is no room.
    bool launch(std::uint64_t to_port, const Datagram& datagram) {
        if (happens(faults.no_room))
            return false;
        for (int copies = happens(faults.duplication) ? 2 : 1; copies != 0; --copies) {
            const auto delay = 100us * (happens(faults.reordering) ? 1 + random() % 20 : 0);
            if (!happens(faults.loss))
                flying[to_port].emplace(now + delay, datagram);
        }
        return true;
    }

    /// Moves the clock on, and gives each host a turn.
    void step(ucs::Duration time = 100us);

    void run_for(ucs::Duration time) {
        for (const ucs::Time until = now + time; now < until;)
            step(5ms);
    }

    /// False if that takes longer than `limit`. The steps grow, so that long waits cost little.
    bool run_until(const std::function<bool()>& done, ucs::Duration limit = 60s) {
        for (const ucs::Time start = now; !done() && now - start < limit;)
            step(std::clamp<ucs::Duration>((now - start) / 100, 100us, 5ms));
        return done();
    }

    bool happens(double chance) { return std::bernoulli_distribution(chance)(random); }

    const Wire wire;
    Faults faults;
    bool recovers = false; ///< on a lossy wire, for channels that are made from now on
    std::mt19937_64 random;
    ucs::Time now{1s};
    std::vector<Host*> hosts; ///< by port id; null once gone
    std::map<std::uint64_t, std::multimap<ucs::Time, Datagram>> flying;
};

/// A port and the process that it is in.
class Host final : public fabric::Port {
public:
    enum class Mode {
        polls,
        computes, ///< only the service thread runs
        stopped,  ///< nothing runs
    };

    Host(Network& net, uct::Receiver& receiver, const uct::PortOptions& options = {})
        : Port(receiver, options, scripted_fabric::timeouts), network(net), id(net.hosts.size()) {
        network.hosts.push_back(this);
    }

    ~Host() override {
        mode = Mode::stopped; // From here on, `close` does the polling.
        close();
        stop();
        network.hosts[id] = nullptr;
    }

    ucs::Bytes address() const noexcept override { return ucs::bytes_of(id); }

    uct::Channel& connect(ucs::Bytes address) override {
        return channel_to(ucs::read_as<std::uint64_t>(address).value());
    }

    fabric::Channel& channel_to(std::uint64_t port) {
        fabric::Channel* known = channels().find_remote(port);
        return known != nullptr ? *known : add_channel(make_channel(port));
    }

    void take_turn() {
        if (mode == Mode::stopped)
            return;
        if (mode == Mode::polls) {
            progress();
            tick(now());
        }
        if (now() >= wake_at_) {
            wake_at_ = ucs::never;
            on_time(now());
        }
        if (const fabric::PortLock lock(mutex); !owner_polls() && has_arrival())
            poll_for_owner();
    }

    ucs::Time now() const noexcept override { return network.now; }

    bool send(std::uint64_t to_port, ucs::SlotId to_channel, decltype(Datagram::head) head,
              ucs::Bytes body = {}) noexcept {
        ++datagrams_sent;
        return network.launch(to_port, {id, to_channel, head, {body.begin(), body.end()}});
    }

    Network& network;
    const std::uint64_t id;
    Mode mode = Mode::polls;
    std::size_t datagrams_sent = 0;
    std::size_t controls_received = 0;

private:
    std::unique_ptr<fabric::Channel> make_channel(std::uint64_t port);
    bool poll_device() noexcept override;
    void on_request(std::uint64_t from_port, const fabric::ConnectRequest& request);
    void wake_by(ucs::Time time) noexcept override { wake_at_ = std::min(wake_at_, time); }
    void pause(ucs::Duration /*time*/) noexcept override { network.step(1ms); }

    bool has_arrival() {
        const auto& queue = network.flying[id];
        return !queue.empty() && queue.begin()->first <= now();
    }

    ucs::Time wake_at_ = ucs::never;
};

/// What the two kinds of channel have in common here.
template <class Base>
class ScriptedChannel : public Base {
public:
    template <class... More>
    ScriptedChannel(Host& host, std::uint64_t port, More... more)
        : Base(host, port,
               {.transport = "scripted",
                .max_payload = longest_payload,
                .recovers = host.network.recovers},
               more...),
          host_(host) {}

    std::string describe_peer() const override { return "a scripted peer"; }

protected:
    void on_handshake_begun() override {}

    bool on_control(const uct::Message& frame) noexcept override {
        host_.controls_received += frame.kind == test_control ? 1 : 0;
        return frame.kind == test_control || Base::on_control(frame);
    }

    bool send_datagram(decltype(Datagram::head) head, ucs::Bytes body = {}) noexcept {
        return host_.send(this->remote_port(), this->remote_id(), head, body);
    }

private:
    Host& host_;
};

class Lossy final : public ScriptedChannel<fabric::LossyChannel> {
public:
    Lossy(Host& host, std::uint64_t port) : ScriptedChannel(host, port, std::size_t{400}) {}

    /// Frames that a device has acknowledged, and that no poll has found yet.
    fabric::Buffers unpolled;

private:
    void collect_arrivals() noexcept override {
        while (fabric::Buffer* frame = unpolled.first()) {
            frame->unlink();
            arrive(*frame);
        }
    }

    void request_answer() noexcept override {
        link_.request_ack();
        link_.probe();
    }

    bool expects_answer() const noexcept override { return link_.awaits_answer(); }

    bool resolve_route() override { return ++route_polls_ > 2; }

    fabric::Buffer* make_room(std::size_t size) noexcept override {
        return link_.has_room() ? fabric::Buffer::make(size) : nullptr;
    }

    void transmit_request(const fabric::ConnectRequest& request) noexcept override {
        send_datagram(request);
    }

    bool transmit(const fabric::LinkHeader& header, ucs::Bytes body) noexcept override {
        return send_datagram(header, body);
    }

    int route_polls_ = 0;
};

class Lossless final : public ScriptedChannel<fabric::LosslessChannel> {
public:
    using ScriptedChannel::ScriptedChannel;

private:
    struct Heap final : fabric::Buffer::Pool {
        void take_back(fabric::Buffer& buffer) noexcept override { ::operator delete(&buffer); }
    };

    fabric::Buffer* make_room(std::size_t size) noexcept override {
        static Heap heap;
        fabric::Buffer* buffer = fabric::Buffer::make(size);
        buffer->pool = &heap;
        return buffer;
    }

    bool transmit_request(const fabric::ConnectRequest& request) noexcept override {
        return send_datagram(request);
    }

    bool transmit(fabric::Buffer& frame) noexcept override {
        if (!transmit_copy(frame.bytes()))
            return false;
        frame.release();
        return true;
    }

    bool transmit_copy(ucs::Bytes frame) noexcept override { return send_datagram({}, frame); }
};

inline void Network::step(ucs::Duration time) {
    now += time;
    for (Host* host : hosts)
        if (host != nullptr)
            host->take_turn();
}

inline std::unique_ptr<fabric::Channel> Host::make_channel(std::uint64_t port) {
    if (network.wire == Wire::lossy)
        return std::make_unique<Lossy>(*this, port);
    return std::make_unique<Lossless>(*this, port);
}

inline bool Host::poll_device() noexcept {
    int count = 0;
    for (auto& queue = network.flying[id]; count < 16 && has_arrival(); ++count) {
        const Datagram datagram = std::move(queue.extract(queue.begin()).mapped());
        fabric::Channel* channel = channels().find(datagram.to_channel);
        const auto* header = std::get_if<fabric::LinkHeader>(&datagram.head);
        if (channel != nullptr)
            channel->note_answered();
        if (const auto* request = std::get_if<fabric::ConnectRequest>(&datagram.head))
            on_request(datagram.from_port, *request);
        else if (channel != nullptr && header != nullptr)
            static_cast<Lossy*>(channel)->on_datagram(*header,
                                                      *fabric::Buffer::copy_of(datagram.body));
        else if (channel != nullptr)
            static_cast<Lossless*>(channel)->on_frame(*fabric::Buffer::copy_of(datagram.body));
    }
    return count != 0;
}

inline void Host::on_request(std::uint64_t from_port, const fabric::ConnectRequest& request) {
    using fabric::ConnectRequest;
    if ((request.flags & ConnectRequest::reject) != 0) {
        if (fabric::Channel* channel = channels().find(request.heard))
            static_cast<Lossy*>(channel)->on_reject(request);
    } else if (!route_request(from_port, request, [&] { return make_channel(from_port); }) &&
               (request.flags & ConnectRequest::wants_reply) != 0) {
        send(from_port, {}, request.make_reject(from_port));
    }
}

} // namespace weft::test::scripted_fabric
