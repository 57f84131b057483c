#pragma once

#include "transports/fabric/channel.hpp"
#include "transports/ofi/copier.hpp"

namespace weft::ofi {

class OfiPort;

/// A channel's `uct::RemoteAccess`. It owns the channel's share of the port's copier and its leases
/// of the peer's regions, and speaks the control frames of `RmaControl`. The methods of
/// `uct::RemoteAccess` take the port's lock, and all others need it.
class Rma final : public uct::RemoteAccess {
public:
    Rma(OfiPort& port, fabric::Channel& channel, const Remote& remote) noexcept
        : port_(port), channel_(channel), remote_(remote) {}
    ~Rma();

    bool usable() const noexcept override;
    std::optional<uct::RemoteBuffer> expose(const uct::Region& source) noexcept override;
    void withdraw(const uct::RemoteBuffer& exposure) noexcept override;
    void release(const uct::RemoteBuffer& exposure) noexcept override;
    uct::Status read(const uct::RemoteBuffer& source, const uct::Region& target, std::size_t offset,
                     uct::Completion& completion) noexcept override;

    std::optional<Grant> open(ucs::Bytes key) const noexcept override;
    uct::Status transfer(uct::Direction direction, const uct::Region& local, std::uint64_t address,
                         Grant grant, uct::Completion& completion) noexcept override;
    uct::Status apply(const uct::DeviceAtomic& atomic, std::uint64_t address, Grant grant,
                      std::uint64_t& before, uct::Completion& completion) noexcept override;
    uct::Status take_late_error() noexcept override;
    void cancel(uct::Completion& completion) noexcept override;

    // For its channel.

    std::uint32_t begun() const noexcept { return copies_.begun(); }
    bool has_copied(std::uint32_t count) noexcept;

    /// False if the frame is malformed.
    bool on_control(const uct::Message& frame) noexcept;

    /// Answers the peer's recall, if one waits and no earlier exposed buffer is being read any
    /// more. Gives the time to try again, or `never`.
    ucs::Time confirm_recall() noexcept;

    /// Fails all reads of the peer's exposed buffers, because the peer will recall no more of them.
    void invalidate_exposures() noexcept;

private:
    bool can_begin() noexcept;
    uct::Status begin_in_region(Description operation) noexcept;
    uct::Status begin(const Description& operation) noexcept;

    OfiPort& port_;
    fabric::Channel& channel_;
    const Remote& remote_;
    Copies copies_{remote_.name};
    std::unordered_map<std::uint32_t, Lease> leases_; ///< by the region's number

    // This side's recalls; see `ExposureWords`. The peer's are counted in `copies_`.
    std::uint32_t recalls_ = 0;
    std::uint32_t recalls_confirmed_ = 0;
    bool owes_confirmation_ = false;
};

} // namespace weft::ofi
