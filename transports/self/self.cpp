#include "transports/self/self.hpp"

#include "transports/local/own_space.hpp"
#include "transports/local/ring.hpp"
#include "transports/local/single_copy.hpp"
#include "ucs/events.hpp"
#include "ucs/host.hpp"
#include "ucs/mapping.hpp"

namespace weft::self {

namespace {

constexpr uct::Attributes self_attributes{
    .transport = "self",
    .device = "memory",
    .scope = uct::Scope::worker,
    .latency = 30e-9,
    .bandwidth = 16e9,
    .max_payload = local::max_ring_payload,
    .least_fragment = local::max_ring_payload,
    .bulk = "self",
    .copier = uct::Copier::cpu,
    .max_bulk = local::CopyState::max_length,
};

constexpr unsigned messages_per_poll = 64;

struct Memory {
    std::atomic<local::Position> consumed;
    local::Cell cells[256];
    std::byte data[4 * local::max_ring_payload];
    local::StateWord states[65536];

    local::RingView ring() noexcept {
        return {&consumed, cells, data, static_cast<std::uint32_t>(std::size(cells)), sizeof data};
    }
};

/// Wakes a thread that sleeps on the worker when another thread sends to it.
struct Alarm {
    std::optional<ucs::Bell> bell;
    bool armed = false;
};

/// Messages wait in a ring for progress, as on any transport, so no callback runs inside a send.
class SelfChannel final : public uct::Channel {
public:
    SelfChannel(Alarm& alarm, std::atomic<bool>* attention)
        : alarm_(alarm), attention_(attention), writer_(memory_->ring()), reader_(memory_->ring()),
          engine_({}, memory_->states), copies_(engine_, space_, memory_->states) {}

    const uct::Attributes& attributes() const noexcept override { return self_attributes; }
    std::string describe_peer() const override { return "this worker"; }

    uct::Reservation reserve(std::size_t header_size, std::size_t payload_size) noexcept override {
        return writer_.reserve(header_size, payload_size);
    }

    void commit(uct::Kind kind, std::size_t header_size,
                std::size_t payload_size) noexcept override {
        writer_.commit(kind, header_size, payload_size);
        note_use();
        if (std::exchange(alarm_.armed, false))
            alarm_.bell->ring();
    }

    uct::RemoteAccess* remote_access() noexcept override {
        note_use();
        return &copies_;
    }

    uct::Status flush(uct::Completion& completion) noexcept override {
        return copies_.flush(completion);
    }

    bool has_work() const noexcept { return reader_.ready() || !engine_.idle(); }

    /// MPI libraries connect to their own rank and seldom send to it, so an idle channel rests.
    bool needs_polling() noexcept {
        const bool is_idle = state_ != State::used && !has_work();
        state_ = is_idle && attention_ != nullptr ? State::resting : State::polled;
        return state_ == State::polled;
    }

    unsigned deliver(uct::Receiver& receiver) noexcept {
        return reader_.drain(messages_per_poll, [&](const uct::Message& message) {
            return receiver.on_message(*this, message);
        });
    }

    [[gnu::noinline]] unsigned progress(uct::Receiver& receiver) noexcept {
        const unsigned delivered = deliver(receiver);
        return delivered + engine_.progress();
    }

private:
    enum class State { resting, polled, used };

    void note_use() noexcept {
        if (std::exchange(state_, State::used) == State::resting && attention_ != nullptr)
            attention_->store(true, std::memory_order_relaxed);
    }

    Alarm& alarm_;
    std::atomic<bool>* attention_;
    State state_ = State::resting;
    ucs::Mapping mapping_{sizeof(Memory)};
    Memory* memory_ = reinterpret_cast<Memory*>(mapping_.base());
    local::RingWriter writer_;
    local::RingReader reader_;
    local::OwnSpace space_;
    local::CopyEngine engine_;
    local::CopyQueue copies_;
};

class SelfPort final : public uct::Port {
public:
    SelfPort(uct::Receiver& receiver, const uct::PortOptions& options)
        : receiver_(receiver), attention_(options.attention) {
        if (options.wakeup && !options.wakeup_on_request)
            alarm_.bell.emplace();
    }

    ucs::Bytes address() const noexcept override { return ucs::bytes_of(id_); }

    uct::Channel& connect(ucs::Bytes address) override {
        if (ucs::read_as<std::uint64_t>(address) != id_)
            throw ucs::Error(UCS_ERR_UNREACHABLE, "the peer is another worker");
        if (!channel_)
            channel_.emplace(alarm_, attention_);
        return *channel_;
    }

    bool needs_polling(bool /*others_busy*/) noexcept override {
        return channel_ && channel_->needs_polling();
    }

    unsigned progress() noexcept override { return has_work() ? channel_->progress(receiver_) : 0; }
    unsigned deliver(uct::Receiver& receiver) noexcept override {
        return channel_ ? channel_->deliver(receiver) : 0;
    }

    int event_fd() const noexcept override { return alarm_.bell ? alarm_.bell->fd() : -1; }

    uct::Status arm() noexcept override {
        if (alarm_.bell && !std::exchange(alarm_.armed, true))
            alarm_.bell->clear();
        return has_work() ? uct::busy : uct::done;
    }

private:
    bool has_work() const noexcept { return channel_ && channel_->has_work(); }

    uct::Receiver& receiver_;
    std::atomic<bool>* attention_;
    Alarm alarm_;
    std::uint64_t id_ = ucs::random_id();
    std::optional<SelfChannel> channel_;
};

class SelfDomain final : public uct::Domain {
public:
    const uct::Attributes& attributes() const noexcept override { return self_attributes; }

    std::unique_ptr<uct::Port> open_port(uct::Receiver& receiver,
                                         const uct::PortOptions& options) const override {
        return std::make_unique<SelfPort>(receiver, options);
    }
};

} // namespace

std::unique_ptr<uct::Domain> make_domain() {
    return std::make_unique<SelfDomain>();
}

} // namespace weft::self
