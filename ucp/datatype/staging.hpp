#pragma once

#include "ucp/datatype/layout.hpp"
#include "ucp/datatype/packer.hpp"
#include "uct/accelerator.hpp"
#include "uct/region.hpp"

namespace weft::ucp {

/// Packs or unpacks one buffer in an accelerator's memory, through two stages in turn: the
/// accelerator copies one while the transport has the other. It takes them only once bytes move, so
/// an operation that is waiting holds none.
class Staging final : public Packer {
public:
    /// With a layout, the region is its first address and its size.
    Staging(uct::Accelerator& accelerator, const uct::Region& region,
            const std::optional<Layout>& layout = std::nullopt) noexcept
        : accelerator_(accelerator), region_(region), layout_(layout) {}
    ~Staging() override { give_back_stages(); }

    /// Copy a few bytes inside the call.
    static Status read(uct::Accelerator& accelerator, const void* address,
                       std::span<std::byte> target) noexcept;
    static Status write(uct::Accelerator& accelerator, void* address, ucs::Bytes source) noexcept;

    std::size_t pack(void* state, std::size_t offset,
                     std::span<std::byte> target) noexcept override;
    Status unpack(void* state, std::size_t offset, ucs::Bytes source) noexcept override;
    Status finish(void* state) noexcept override;

private:
    /// A stage, and the offsets of the bytes that it has or is getting.
    struct Turn {
        bool has(std::size_t offset) const noexcept { return begin <= offset && offset < end; }

        std::unique_ptr<uct::Stage> stage;
        std::size_t begin = 0;
        std::size_t end = 0;
        bool copying = false;
    };

    bool make_ready(Turn& turn) noexcept;
    void await_program_copies(uct::Stage& stage) const noexcept;
    void start(Turn& turn, uct::Direction direction) noexcept;
    void fetch(Turn& turn, std::size_t offset) noexcept;
    void write_out() noexcept;
    void give_back_stages() noexcept;

    uct::Accelerator& accelerator_;
    uct::Region region_;
    std::optional<Layout> layout_;
    uct::RegionWalker walker_;
    Turn current_;
    Turn other_;
    bool started_ = false;    ///< a copy has been started
    bool unwritten_ = false;  ///< `current_` has bytes that are yet to be sent to the accelerator
    Status failure_ = UCS_OK; ///< the first, after which nothing is copied
};

} // namespace weft::ucp
