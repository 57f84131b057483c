#include "transports/module/remote_memory.hpp"

#include <bit>

namespace weft::module {

namespace {

constexpr unsigned completions_per_poll = 64;

/// The contents of a `uct::RemoteBuffer`.
struct ExposedBuffer {
    std::uint64_t address;
    weft_memory_key_t key;
};

/// The bytes from `offset` to the end. Empty unless they are in one piece.
std::span<std::byte> single_piece(const uct::Region& region, std::size_t offset = 0) noexcept {
    const std::span<std::byte> run = uct::RegionWalker().run_at(region, offset);
    return run.size() == region.length - offset ? run : std::span<std::byte>();
}

class ModuleRegistration final : public uct::Registration {
public:
    ModuleRegistration(const weft_transport_t& calls, std::span<std::byte> memory,
                       unsigned access) noexcept
        : deregister_(calls.deregister_memory), memory_(memory),
          is_registered_(calls.register_memory(memory.data(), memory.size(), access, &key_) ==
                         UCS_OK) {}

    ~ModuleRegistration() override {
        if (is_registered_)
            deregister_(&key_);
    }

    bool is_registered() const noexcept { return is_registered_; }
    std::span<std::byte> memory() const noexcept override { return memory_; }
    ucs::Bytes key() const noexcept override { return ucs::bytes_of(key_); }

private:
    void (*deregister_)(const weft_memory_key_t*);
    std::span<std::byte> memory_;
    weft_memory_key_t key_{};
    bool is_registered_;
};

} // namespace

std::unique_ptr<uct::Registration>
make_registration(const weft_transport_t& calls, std::span<std::byte> memory, uct::Rights rights) {
    const unsigned access =
        (rights.read ? WEFT_REMOTE_READ : 0) | (rights.write ? WEFT_REMOTE_WRITE : 0);
    if (access == 0)
        return nullptr;
    auto registration = std::make_unique<ModuleRegistration>(calls, memory, access);
    return registration->is_registered() ? std::move(registration) : nullptr;
}

void Completions::add(Transfer& transfer, uct::Status status) noexcept {
    const bool is_withdrawn =
        transfer.kind == Transfer::Kind::exposed_read && status == UCS_ERR_INVALID_ADDR;
    transfer.status = is_withdrawn ? UCS_ERR_CANCELED : status;
    ended_.push_back(transfer);
}

unsigned Completions::notify() noexcept {
    unsigned count = 0;
    for (; count < completions_per_poll && !ended_.empty(); ++count) {
        Transfer& transfer = ended_.front();
        uct::Completion& completion = *transfer.completion;
        const uct::Status status = transfer.status;
        transfer.owner->remove(transfer);
        completion.notify(completion, status);
    }
    return count;
}

Transfers::~Transfers() {
    while (!posted_.empty())
        drop(posted_.back());
}

std::optional<uct::RemoteBuffer> Transfers::expose(const uct::Region& source) noexcept {
    const std::span<std::byte> bytes = single_piece(source);
    ExposedBuffer buffer{ucs::address_of(bytes.data()), {}};
    if (bytes.empty() ||
        calls_.register_memory(bytes.data(), bytes.size(), WEFT_REMOTE_READ, &buffer.key) != UCS_OK)
        return std::nullopt;
    return std::bit_cast<uct::RemoteBuffer>(buffer);
}

void Transfers::withdraw(const uct::RemoteBuffer& buffer) noexcept {
    const auto exposed = std::bit_cast<ExposedBuffer>(buffer);
    calls_.deregister_memory(&exposed.key);
}

uct::Status Transfers::read(const uct::RemoteBuffer& source, const uct::Region& target,
                            std::size_t offset, uct::Completion& completion) noexcept {
    const auto [address, key] = std::bit_cast<ExposedBuffer>(source);
    const std::span<std::byte> bytes = single_piece(target, offset);
    if (bytes.empty())
        return UCS_ERR_UNSUPPORTED;
    Transfer* added =
        add(Transfer::Kind::exposed_read,
            {WEFT_REMOTE_READ, bytes.data(), address + offset, bytes.size(), key}, completion);
    if (added == nullptr)
        return UCS_ERR_NO_MEMORY;
    const uct::Status status = calls_.transfer(&channel_, added);
    if (status == UCS_OK || status == UCS_ERR_INVALID_ADDR) {
        completions_.add(*added, status);
        return uct::posted;
    }
    if (status != uct::posted)
        remove(*added);
    return status;
}

std::optional<uct::RemoteAccess::Grant> Transfers::open(ucs::Bytes key) const noexcept {
    if (key.size() != sizeof(weft_memory_key_t))
        return std::nullopt;
    return Grant{.key = key};
}

uct::Status Transfers::transfer(uct::Direction direction, const uct::Region& local,
                                std::uint64_t address, Grant grant,
                                uct::Completion& completion) noexcept {
    const std::span<std::byte> bytes = single_piece(local);
    if (bytes.empty())
        return UCS_ERR_UNSUPPORTED;
    const unsigned access =
        direction == uct::Direction::read ? WEFT_REMOTE_READ : WEFT_REMOTE_WRITE;
    const weft_memory_key_t key = *ucs::read_as<weft_memory_key_t>(grant.key);
    Transfer* added = add(Transfer::Kind::put_or_get,
                          {access, bytes.data(), address, bytes.size(), key}, completion);
    if (added == nullptr)
        return UCS_ERR_NO_MEMORY;
    const uct::Status status = calls_.transfer(&channel_, added);
    if (status != uct::posted)
        remove(*added);
    return status;
}

void Transfers::cancel(uct::Completion& completion) noexcept {
    drop(*static_cast<Transfer*>(completion.handle));
}

uct::Status Transfers::flush(uct::Completion& completion) noexcept {
    if (posted_.empty())
        return uct::done;
    return add(Transfer::Kind::flush, {}, completion) != nullptr ? uct::posted : uct::busy;
}

Transfer* Transfers::add(Transfer::Kind kind, const weft_transfer_t& described,
                         uct::Completion& completion) noexcept {
    try {
        Transfer& added = posted_.emplace_back();
        static_cast<weft_transfer_t&>(added) = described;
        added.kind = kind;
        added.owner = this;
        added.place = std::prev(posted_.end());
        added.completion = &completion;
        completion.handle = &added;
        return &added;
    } catch (const std::bad_alloc&) {
        return nullptr;
    }
}

void Transfers::drop(Transfer& transfer) noexcept {
    if (transfer.kind != Transfer::Kind::flush && !transfer.linked())
        calls_.cancel(&channel_, &transfer);
    remove(transfer);
}

void Transfers::remove(Transfer& transfer) noexcept {
    transfer.unlink();
    posted_.erase(transfer.place);
    if (!posted_.empty() && posted_.front().kind == Transfer::Kind::flush)
        completions_.add(posted_.front(), UCS_OK);
}

} // namespace weft::module
