#include "transports/module/domain.hpp"

#include "transports/module/remote_memory.hpp"

#include <unordered_map>

namespace weft::module {

namespace {

/// A module carries plain bytes: this, the header, and then the payload.
struct Prefix {
    uct::Kind kind;
    std::uint8_t header_size;
};

constexpr std::size_t overhead = sizeof(Prefix) + uct::max_header;
static_assert(WEFT_TRANSPORT_LEAST_MAX_MESSAGE >= overhead + uct::least_max_payload);

/// Sizes that don't add up give a message with neither header nor payload.
uct::Message parse(ucs::Bytes bytes) noexcept {
    if (bytes.size() < sizeof(Prefix))
        return {};
    const Prefix prefix = *ucs::read_as<Prefix>(bytes.first(sizeof(Prefix)));
    const ucs::Bytes rest = bytes.subspan(sizeof prefix);
    if (prefix.header_size > std::min(uct::max_header, rest.size()))
        return {prefix.kind, {}, {}};
    return {prefix.kind, rest.first(prefix.header_size), rest.subspan(prefix.header_size)};
}

void check(ucs::Status status, const char* reason) {
    if (status != UCS_OK)
        throw ucs::Error(status, "{}", reason != nullptr ? reason : "the module gives no reason");
}

class ModuleChannel final : public uct::Channel {
public:
    ModuleChannel(const weft_transport_t& calls, const uct::Attributes& attributes,
                  weft_channel_t& handle, Completions& completions) noexcept
        : calls_(calls), attributes_(attributes), handle_(handle),
          transfers_(calls, handle, completions) {}

    const uct::Attributes& attributes() const noexcept override { return attributes_; }

    std::string describe_peer() const override {
        return ucs::format("a peer over {}", attributes_.transport);
    }

    uct::Reservation reserve(std::size_t header_size, std::size_t payload_size) noexcept override {
        room_ = static_cast<std::byte*>(
            calls_.reserve(&handle_, sizeof(Prefix) + header_size + payload_size));
        if (room_ == nullptr)
            return {};
        return {room_ + sizeof(Prefix), room_ + sizeof(Prefix) + header_size};
    }

    void commit(uct::Kind kind, std::size_t header_size,
                std::size_t payload_size) noexcept override {
        const Prefix prefix{kind, static_cast<std::uint8_t>(header_size)};
        std::memcpy(std::exchange(room_, nullptr), &prefix, sizeof prefix);
        calls_.commit(&handle_, sizeof prefix + header_size + payload_size);
    }

    uct::Status flush(uct::Completion& completion) noexcept override {
        return transfers_.flush(completion);
    }

    uct::RemoteAccess* remote_access() noexcept override {
        return transfers_.usable() ? &transfers_ : nullptr;
    }

private:
    const weft_transport_t& calls_;
    const uct::Attributes& attributes_;
    weft_channel_t& handle_;
    Transfers transfers_;
    std::byte* room_ = nullptr; ///< reserved
};

class ModulePort final : public uct::Port {
public:
    ModulePort(const weft_transport_t& calls, const uct::Attributes& attributes,
               uct::Receiver& receiver, bool wakeup)
        : calls_(calls), attributes_(attributes), receiver_(receiver), wakeup_(wakeup),
          address_(calls.address_size), port_(nullptr, calls.close) {
        weft_port_t* port = nullptr;
        const char* reason = nullptr;
        const ucs::Status status = calls.open(&port, address_.data(), &reason);
        check(status, reason);
        port_.reset(port);
    }

    ucs::Bytes address() const noexcept override { return address_; }

    uct::Channel& connect(ucs::Bytes address) override {
        if (address.size() != address_.size())
            throw ucs::Error(UCS_ERR_INVALID_ADDR, "its address is of another size; use the same "
                                                   "version of the module everywhere");
        weft_channel_t* handle = nullptr;
        const char* reason = nullptr;
        const ucs::Status status = calls_.connect(port_.get(), address.data(), &handle, &reason);
        check(status, reason);
        return channel_of(*handle);
    }

    unsigned progress() noexcept override {
        const unsigned events = poll({*this, receiver_, true});
        return events + completions_.notify();
    }

    unsigned deliver(uct::Receiver& receiver) noexcept override {
        return poll({*this, receiver, false});
    }

    int event_fd() const noexcept override { return wakeup_ ? calls_.event_fd(port_.get()) : -1; }
    uct::Status arm() noexcept override {
        return completions_.empty() && calls_.arm(port_.get()) != 0 ? uct::done : uct::busy;
    }

private:
    struct Delivery {
        ModulePort& port;
        uct::Receiver& receiver;
        bool failures_too;
    };

    unsigned poll(Delivery delivery) noexcept {
        const weft_receiver_t events{&delivery, on_message, on_failure, on_completion};
        return calls_.progress(port_.get(), &events);
    }

    static int on_message(void* context, weft_channel_t* from, const void* message,
                          std::size_t size) noexcept {
        const auto& [port, receiver, failures_too] = *static_cast<Delivery*>(context);
        try {
            return receiver.on_message(port.channel_of(*from),
                                       parse({static_cast<const std::byte*>(message), size}));
        } catch (const std::bad_alloc&) {
            return 0;
        }
    }

    static int on_failure(void* context, weft_channel_t* handle, ucs_status_t status) noexcept {
        const auto& [port, receiver, failures_too] = *static_cast<Delivery*>(context);
        if (handle->owner == nullptr)
            return 1;
        if (!failures_too)
            return 0;
        // A transfer that has ended is not lost with the channel.
        port.completions_.notify();
        receiver.on_failure(*static_cast<ModuleChannel*>(handle->owner), status);
        port.channels_.erase(handle);
        return 1;
    }

    static void on_completion(void* context, weft_transfer_t* transfer,
                              ucs_status_t status) noexcept {
        static_cast<Delivery*>(context)->port.completions_.add(static_cast<Transfer&>(*transfer),
                                                               status);
    }

    ModuleChannel& channel_of(weft_channel_t& handle) {
        if (handle.owner == nullptr)
            handle.owner =
                &channels_.try_emplace(&handle, calls_, attributes_, handle, completions_)
                     .first->second;
        return *static_cast<ModuleChannel*>(handle.owner);
    }

    const weft_transport_t& calls_;
    const uct::Attributes& attributes_;
    uct::Receiver& receiver_;
    bool wakeup_;
    std::vector<std::byte> address_;
    std::unique_ptr<weft_port_t, void (*)(weft_port_t*)> port_;
    Completions completions_;
    std::unordered_map<weft_channel_t*, ModuleChannel> channels_;
};

class ModuleDomain final : public uct::Domain {
public:
    ModuleDomain(std::string name, const weft_transport_t& calls)
        : calls_(calls), name_(std::move(name)), bulk_name_(name_ + "_rma") {
        const std::size_t max_payload = calls.max_message - overhead;
        attributes_ = {
            .transport = name_,
            .device = "module",
            .scope = calls.on_host != 0 ? uct::Scope::host : uct::Scope::network,
            // Only so is it ranked among the networks.
            .setup = calls.on_host != 0 ? uct::Setup::none : uct::Setup::handshake,
            .latency = calls.latency,
            .bandwidth = calls.bandwidth,
            .max_payload = max_payload,
            .least_fragment = max_payload,
        };
        if (has_remote_memory(calls)) {
            attributes_.bulk = bulk_name_;
            attributes_.copier = uct::Copier::device;
            attributes_.bulk_from = calls.read_from;
            attributes_.max_bulk = SIZE_MAX;
        }
    }

    const uct::Attributes& attributes() const noexcept override { return attributes_; }

    std::unique_ptr<uct::Port> open_port(uct::Receiver& receiver,
                                         const uct::PortOptions& options) const override {
        return std::make_unique<ModulePort>(calls_, attributes_, receiver, options.wakeup);
    }

    std::unique_ptr<uct::Registration> register_memory(std::span<std::byte> memory,
                                                       uct::Rights rights) const override {
        return has_remote_memory(calls_) ? make_registration(calls_, memory, rights) : nullptr;
    }

private:
    const weft_transport_t calls_;
    std::string name_;
    std::string bulk_name_;
    uct::Attributes attributes_;
};

/// A module's struct ends where its version does. The members that it lacks become null.
weft_transport_t widen(const weft_transport_t* given) noexcept {
    weft_transport_t calls{};
    std::memcpy(&calls, given, offsetof(weft_transport_t, read_from));
    if (calls.version == WEFT_TRANSPORT_VERSION)
        std::memcpy(&calls, given, sizeof calls);
    return calls;
}

/// What is wrong with the calls, or null.
const char* find_fault(const weft_transport_t& calls) noexcept {
    if (calls.version == 0 || calls.version > WEFT_TRANSPORT_VERSION)
        return "its version is unknown to this Weft";
    if (!calls.open || !calls.close || !calls.connect || !calls.reserve || !calls.commit ||
        !calls.progress || !calls.event_fd || !calls.arm)
        return "one of its calls is missing";
    if (calls.max_message < WEFT_TRANSPORT_LEAST_MAX_MESSAGE)
        return "its max_message is too small";
    if (calls.address_size == 0 || calls.address_size > WEFT_TRANSPORT_MAX_ADDRESS)
        return "its address_size is out of range";
    if (!(calls.latency > 0 && calls.latency <= 1 && calls.bandwidth >= 1 &&
          calls.bandwidth <= 1e15))
        return "its latency is not in seconds, or its bandwidth not in bytes a second";
    const std::array is_set{calls.read_from != 0, calls.register_memory != nullptr,
                            calls.deregister_memory != nullptr, calls.transfer != nullptr,
                            calls.cancel != nullptr};
    if (std::ranges::find(is_set, !has_remote_memory(calls)) != is_set.end())
        return "it must set all of read_from, register_memory, deregister_memory, transfer and "
               "cancel, or none";
    return nullptr;
}

} // namespace

std::unique_ptr<uct::Domain> make_domain(std::string name, const weft_transport_t* given) {
    const weft_transport_t calls = widen(given);
    if (const char* fault = find_fault(calls))
        throw ucs::Error(UCS_ERR_UNSUPPORTED, "{}; build it against this Weft's weft/transport.h",
                         fault);
    return std::make_unique<ModuleDomain>(std::move(name), calls);
}

} // namespace weft::module
