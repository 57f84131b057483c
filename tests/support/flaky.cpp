#include "tests/support/flaky.hpp"

#include <deque>

namespace weft::test {

class FlakyChannel final : public uct::Channel,
                           public uct::ConnectionControl,
                           public uct::TransmitQueue,
                           public uct::Recovery,
                           public uct::Gather {
public:
    enum class State { connecting, open, cut, failed };

    struct Frame {
        uct::Kind kind;
        std::vector<std::byte> header;
        std::vector<std::byte> payload;
        bool divisible = false;
    };

    FlakyChannel(FlakyNetwork& network, const uct::Attributes& attributes)
        : network_(network), attributes_(attributes) {
        capabilities_ = {.connection = this,
                         .transmit_queue = this,
                         .recovery = this,
                         .gather = attributes.gathers ? this : nullptr};
    }
    ~FlakyChannel() { disconnect(cause_ == Cause::broken ? State::cut : State::failed); }

    void join(FlakyChannel& other) {
        far = &other;
        other.far = this;
        state = other.state = State::open;
    }

    void reset() {
        if (network_.drops_acknowledged)
            arrived.clear();
        cause_ = Cause::broken;
        state = State::cut;
        disconnect(State::cut);
    }

    void fail(Cause cause) {
        cause_ = cause;
        state = State::failed;
    }

    /// Moves some frames, or parts of them, to the far end.
    void transmit() {
        while (state == State::open && !unsent_.empty() && network_.chance(0.7)) {
            Frame& frame = unsent_.front();
            const std::size_t part =
                frame.divisible ? 1 + network_.below(2 * frame.payload.size()) : SIZE_MAX;
            if (part >= frame.payload.size()) {
                far->arrived.push_back(std::move(frame));
                unsent_.pop_front();
                continue;
            }
            const auto end = frame.payload.begin() + static_cast<std::ptrdiff_t>(part);
            far->arrived.push_back({frame.kind, frame.header, {frame.payload.begin(), end}});
            frame.payload.erase(frame.payload.begin(), end);
            uct::advance_position(frame.header, part);
        }
    }

    bool wants_to_connect() const { return state == State::connecting && !unsent_.empty(); }

    const uct::Attributes& attributes() const noexcept override { return attributes_; }
    std::string describe_peer() const override { return "the other worker"; }

    uct::Reservation reserve(std::size_t header_size, std::size_t payload_size) noexcept override {
        if (!has_room())
            return {};
        draft_ = {0, std::vector<std::byte>(header_size), std::vector<std::byte>(payload_size)};
        return {draft_.header.data(), draft_.payload.data()};
    }
    void commit(uct::Kind kind, std::size_t, std::size_t payload_size) noexcept override {
        draft_.kind = kind;
        draft_.payload.resize(payload_size);
        unsent_.push_back(std::move(draft_));
    }
    bool take_over(const uct::Message& message) noexcept override {
        unsent_.push_back({message.kind,
                           {message.header.begin(), message.header.end()},
                           {message.payload.begin(), message.payload.end()}});
        return true;
    }
    std::size_t send_from(uct::Kind kind, ucs::Bytes header,
                          const uct::Slice& payload) noexcept override {
        if (!has_room() || connecting())
            return 0;
        const uct::Slice part{payload.region, payload.offset,
                              std::min(payload.length, 1 + network_.below(100'000))};
        unsent_.push_back(
            {kind, {header.begin(), header.end()}, std::vector<std::byte>(part.length), true});
        part.copy_to(unsent_.back().payload.data());
        return part.length;
    }
    uct::Status flush(uct::Completion&) noexcept override { return uct::done; }

    // A send is complete at once, so that its buffer is soon overwritten.
    std::uint64_t position() const noexcept override { return 0; }
    bool has_sent(std::uint64_t) noexcept override { return true; }

    bool connecting() const noexcept override { return !has_connected; }
    uct::Status hand_over(uct::Channel& successor) noexcept override {
        if (has_connected)
            return uct::busy;
        for (const Frame& frame : std::exchange(unsent_, {}))
            successor.take_over({frame.kind, frame.header, frame.payload});
        return uct::done;
    }
    void guard() noexcept override {}
    bool hang_up() noexcept override {
        if (state != State::failed)
            fail(Cause::final);
        return true;
    }
    std::string_view failure_reason() const noexcept override { return ""; }

    // Acknowledgements may be late.
    Tail unacknowledged() noexcept override {
        if (!attributes_.gathers)
            return {.messages = unsent_.size() + network_.below(3)};
        std::size_t bytes = network_.chance(0.5) ? network_.below(3000) : 0;
        for (const Frame& frame : unsent_)
            bytes += frame.header.size() + frame.payload.size();
        return {.bytes = bytes};
    }
    bool is_unanswered() noexcept override { return false; }
    void sever() noexcept override {
        if (network_.chance(0.5))
            arrived.clear();
        fail(Cause::broken);
        disconnect(State::cut);
    }
    Cause cause() const noexcept override { return cause_; }

    State state = State::connecting;
    bool has_connected = false;
    FlakyChannel* far = nullptr;
    std::deque<Frame> arrived;

private:
    bool has_room() {
        return state != State::failed && unsent_.size() < 16 && network_.chance(0.8);
    }

    void disconnect(State far_state) {
        if (far == nullptr)
            return;
        if (far->state == State::open) {
            far->state = far_state;
            far->cause_ = far_state == State::cut ? Cause::broken : Cause::final;
        }
        std::exchange(far, nullptr)->far = nullptr;
    }

    FlakyNetwork& network_;
    const uct::Attributes& attributes_;
    Cause cause_ = Cause::final;
    std::deque<Frame> unsent_;
    Frame draft_{};
};

class FlakyPort final : public uct::Port {
public:
    using State = FlakyChannel::State;

    FlakyPort(FlakyNetwork& network, const uct::Attributes& attributes, uct::Receiver& receiver)
        : network_(network), attributes_(attributes), receiver_(receiver),
          id_(network.next_port++ << 8 | static_cast<std::uint8_t>(attributes.device[0])) {
        network_.ports[id_] = this;
    }

    // A process that is killed resets its connections.
    ~FlakyPort() override {
        network_.ports.erase(id_);
        for (const auto& [remote, channel] : channels)
            channel->sever();
    }

    ucs::Bytes address() const noexcept override { return ucs::bytes_of(id_); }

    uct::Reach reach(ucs::Bytes address) const noexcept override {
        return address[0] == this->address()[0] ? uct::Reach{}
                                                : uct::Reach{uct::Reach::Way::none, 0, "no link"};
    }

    uct::Channel& connect(ucs::Bytes address) override {
        return channel_to(*ucs::read_as<std::uint64_t>(address));
    }

    unsigned progress() noexcept override {
        unsigned events = 0;
        for (auto next = channels.begin(); next != channels.end();) {
            const std::uint64_t remote = next->first;
            FlakyChannel& channel = *next->second;
            if (channel.wants_to_connect() && network_.chance(0.3))
                call(remote, channel);
            channel.transmit();
            for (; !channel.arrived.empty() && network_.chance(0.7); ++events) {
                const FlakyChannel::Frame frame = std::move(channel.arrived.front());
                channel.arrived.pop_front();
                receiver_.on_message(channel, {frame.kind, frame.header, frame.payload});
            }
            if (channel.state == State::cut && network_.chance(0.1))
                channel.state = State::failed;
            if (channel.state == State::failed && channel.arrived.empty()) {
                const auto departed = channels.extract(remote);
                receiver_.on_failure(channel, channel.connecting() ? UCS_ERR_UNREACHABLE
                                                                   : UCS_ERR_CONNECTION_RESET);
            }
            next = channels.upper_bound(remote);
        }
        return events;
    }

    unsigned deliver(uct::Receiver&) noexcept override { return 0; }
    uct::Status arm() noexcept override { return uct::busy; }

    std::map<std::uint64_t, std::unique_ptr<FlakyChannel>> channels;

private:
    FlakyChannel& channel_to(std::uint64_t remote) {
        std::unique_ptr<FlakyChannel>& channel = channels[remote];
        if (!channel)
            channel = std::make_unique<FlakyChannel>(network_, attributes_);
        return *channel;
    }

    /// It has to wait while the far port has an earlier connection.
    void call(std::uint64_t remote, FlakyChannel& channel) {
        const auto port = network_.ports.find(remote);
        if (port == network_.ports.end())
            return channel.fail(uct::Recovery::Cause::refused);
        if (FlakyChannel& far = port->second->channel_to(id_); far.state == State::connecting) {
            channel.join(far);
            channel.has_connected = far.has_connected = true;
        }
    }

    FlakyNetwork& network_;
    const uct::Attributes& attributes_;
    uct::Receiver& receiver_;
    std::uint64_t id_; ///< Its lowest byte is the device's name.
};

namespace {

class FlakyDomain final : public uct::Domain {
public:
    FlakyDomain(FlakyNetwork& network, std::string_view device, bool gathers)
        : network_(network), attributes_{.transport = gathers ? "bytes" : "packets",
                                         .device = device,
                                         .setup = uct::Setup::handshake,
                                         .latency = 1e-5,
                                         .bandwidth = 1e9,
                                         .max_payload = gathers ? 4096U : 1024U,
                                         .least_fragment = 1024,
                                         .durability = uct::Durability::when_transmitted,
                                         .recovers = true,
                                         .gathers = gathers} {}

    const uct::Attributes& attributes() const noexcept override { return attributes_; }

    std::unique_ptr<uct::Port> open_port(uct::Receiver& receiver,
                                         const uct::PortOptions&) const override {
        return std::make_unique<FlakyPort>(network_, attributes_, receiver);
    }

private:
    FlakyNetwork& network_;
    uct::Attributes attributes_;
};

} // namespace

uct::Inventory FlakyNetwork::make_inventory() {
    uct::Inventory inventory;
    for (const std::string_view device : {"a", "b"})
        inventory.domains.push_back(std::make_unique<FlakyDomain>(*this, device, chance(0.6)));
    return inventory;
}

void FlakyNetwork::reset_one() {
    std::vector<FlakyChannel*> open;
    for (const auto& [id, port] : ports)
        for (const auto& [remote, channel] : port->channels)
            if (channel->state == FlakyChannel::State::open)
                open.push_back(channel.get());
    if (open.empty())
        return;
    ++resets;
    open[below(open.size())]->reset();
}

} // namespace weft::test
