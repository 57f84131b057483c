#pragma once

#include "ucs/list.hpp"
#include "uct/memory.hpp"

#include <weft/transport.h>

#include <list>

/// A module's remote memory, as `uct::Registration` and `uct::RemoteAccess`.
namespace weft::module {

inline bool has_remote_memory(const weft_transport_t& calls) noexcept {
    return calls.transfer != nullptr;
}

/// Null if peers get no rights, or the module refuses.
std::unique_ptr<uct::Registration>
make_registration(const weft_transport_t& calls, std::span<std::byte> memory, uct::Rights rights);

class Transfers;

/// A read, a put, a get or a flush, from its posting until its completion runs. It is linked into
/// `Completions` once it has ended.
struct Transfer : weft_transfer_t, ucs::ListHook<> {
    enum class Kind { exposed_read, put_or_get, flush };

    Kind kind;
    Transfers* owner;
    std::list<Transfer>::iterator place; ///< in the owner's list
    uct::Completion* completion;
    uct::Status status;
};

/// The transfers of one port that have ended. They wait here because only the worker's own progress
/// may run a completion, while the progress thread polls the module too.
class Completions {
public:
    bool empty() const noexcept { return ended_.empty(); }
    void add(Transfer& transfer, uct::Status status) noexcept;

    /// Runs a bounded number of completions, and returns how many.
    unsigned notify() noexcept;

private:
    ucs::List<Transfer> ended_;
};

/// Owns what is posted on one channel, and cancels what is left when it is destroyed. A module
/// takes buffers of one piece, so others go as messages.
class Transfers final : public uct::RemoteAccess {
public:
    Transfers(const weft_transport_t& calls, weft_channel_t& channel,
              Completions& completions) noexcept
        : calls_(calls), channel_(channel), completions_(completions) {}
    ~Transfers();

    bool usable() const noexcept override { return has_remote_memory(calls_); }

    std::optional<uct::RemoteBuffer> expose(const uct::Region& source) noexcept override;
    void withdraw(const uct::RemoteBuffer& buffer) noexcept override;
    uct::Status read(const uct::RemoteBuffer& source, const uct::Region& target, std::size_t offset,
                     uct::Completion& completion) noexcept override;

    std::optional<Grant> open(ucs::Bytes key) const noexcept override;
    uct::Status transfer(uct::Direction direction, const uct::Region& local, std::uint64_t address,
                         Grant grant, uct::Completion& completion) noexcept override;

    void cancel(uct::Completion& completion) noexcept override;

    /// As `uct::Channel::flush`.
    uct::Status flush(uct::Completion& completion) noexcept;

    /// Destroys a transfer that the module doesn't hold.
    void remove(Transfer& transfer) noexcept;

private:
    /// Null if there is no memory.
    Transfer* add(Transfer::Kind kind, const weft_transfer_t& described,
                  uct::Completion& completion) noexcept;
    void drop(Transfer& transfer) noexcept;

    const weft_transport_t& calls_;
    weft_channel_t& channel_;
    Completions& completions_;
    std::list<Transfer> posted_; ///< in order; a flush ends when it comes first
};

} // namespace weft::module
