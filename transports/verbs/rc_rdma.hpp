#pragma once

#include "transports/verbs/copier.hpp"

namespace weft::verbs {

/// An RC channel's `uct::RemoteAccess`. It pins memory without the port's lock, and then takes the
/// lock to expose the memory or to give the channel's copier an operation. It has no state of its
/// own.
class RcRdma final : public uct::RemoteAccess {
public:
    RcRdma(RcResources& resources, RcChannel& channel, Copier& copier) noexcept
        : resources_(resources), port_(resources.port), channel_(channel), copier_(copier) {}

    bool usable() const noexcept override { return true; }
    std::optional<uct::RemoteBuffer> expose(const uct::Region& source) noexcept override;
    void release(const uct::RemoteBuffer& window) noexcept override;
    void withdraw(const uct::RemoteBuffer& window) noexcept override;
    uct::Status read(const uct::RemoteBuffer& source, const uct::Region& target, std::size_t offset,
                     uct::Completion& completion) noexcept override;

    std::optional<Grant> open(ucs::Bytes key) const noexcept override;
    uct::Status transfer(uct::Direction direction, const uct::Region& local, std::uint64_t address,
                         Grant grant, uct::Completion& completion) noexcept override;
    uct::Status apply(const uct::DeviceAtomic& atomic, std::uint64_t address, Grant grant,
                      std::uint64_t& before, uct::Completion& completion) noexcept override;
    uct::Status take_late_error() noexcept override;
    void cancel(uct::Completion& completion) noexcept override;

private:
    bool can_begin() noexcept;
    uct::Status begin(std::unique_ptr<Operation> operation, std::uint64_t address,
                      std::uint32_t key, uct::Completion& completion) noexcept;

    RcResources& resources_;
    VerbsPort& port_;
    RcChannel& channel_;
    Copier& copier_;
};

} // namespace weft::verbs
