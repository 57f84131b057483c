#include "ucp/route/no_channel.hpp"

namespace weft::ucp {

namespace {

class NoChannel final : public uct::Channel {
    const uct::Attributes& attributes() const noexcept override {
        static constexpr uct::Attributes none{.transport = "none",
                                              .device = "none",
                                              .latency = 15e-6,
                                              .bandwidth = 1e9,
                                              .max_payload = uct::least_max_payload,
                                              .least_fragment = uct::least_max_payload};
        return none;
    }
    std::string describe_peer() const override { return "a peer that is not connected yet"; }
    uct::Reservation reserve(std::size_t, std::size_t) noexcept override { return {}; }
    void commit(uct::Kind, std::size_t, std::size_t) noexcept override {}
    uct::Status flush(uct::Completion&) noexcept override { return uct::busy; }
};

} // namespace

uct::Channel& no_channel() noexcept {
    static NoChannel channel;
    return channel;
}

} // namespace weft::ucp
