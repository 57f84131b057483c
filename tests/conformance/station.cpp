#include "tests/conformance/station.hpp"

#include "tests/support/module.hpp"
#include "tests/support/rdma.hpp"

#include <algorithm>
#include <cstring>

namespace weft::test {

Data pattern(std::size_t size, std::uint64_t seed) {
    Data data(size);
    std::byte* out = data.data();
    std::uint64_t state = seed * 0x9e3779b97f4a7c15 + 1;
    for (std::size_t i = 0; i < size; i += sizeof state) {
        state = state * 6364136223846793005 + 1442695040888963407;
        std::memcpy(out + i, &state, std::min(sizeof state, size - i));
    }
    return data;
}

bool Station::on_message(uct::Channel& from, const uct::Message& message) noexcept {
    if (!refusing)
        received.push_back({&from, message.kind, Data(message.header.begin(), message.header.end()),
                            Data(message.payload.begin(), message.payload.end())});
    return !refusing;
}

void Station::on_failure(uct::Channel& channel, uct::Status status) noexcept {
    if (before_failure)
        before_failure(channel);
    failures.push_back(status);
    received_before_failure = received.size();
}

void Station::poll_and_tick() {
    clock_ += std::chrono::seconds(1);
    port->tick(clock_);
    port->progress();
}

Waiter::Waiter()
    : uct::Completion{[](uct::Completion& completion, uct::Status result) noexcept {
                          auto& self = static_cast<Waiter&>(completion);
                          self.status = result;
                          ++self.calls;
                      },
                      nullptr} {}

bool try_send(uct::Channel& channel, uct::Kind kind, const Data& header, const Data& payload) {
    const uct::Reservation room = channel.reserve(header.size(), payload.size());
    if (!room)
        return false;
    std::copy(header.begin(), header.end(), room.header);
    std::copy(payload.begin(), payload.end(), room.payload);
    channel.commit(kind, header.size(), payload.size());
    return true;
}

bool eventually(const std::function<bool()>& step) {
    for (const ucs::Time deadline = ucs::now() + std::chrono::seconds(30); ucs::now() < deadline;)
        if (step())
            return true;
    return false;
}

std::unique_ptr<uct::Domain> select_domain(const std::vector<Setting>& settings) {
    // A real fabric may need the site's settings, such as its partition.
    ucs::config::Source source = std::getenv("WEFT_TEST_DEVICE") != nullptr
                                     ? ucs::config::Source::load({}, {})
                                     : ucs::config::Source();
    for (const auto& [name, value] : settings)
        source.set(name, value);
    return std::move(uct::take_inventory(source).domains.at(0));
}

std::vector<Subject> all_subjects() {
    if (const std::vector<Setting> module = module_under_test(); !module.empty())
        return {{"a module", module, false, true}, {"a module to itself", module, true, true}};
    if (const std::string name = rdma_under_test(); !name.empty())
        return {{name, over_rdma(name), false, true},
                {name + " to itself", over_rdma(name), true, true}};
    return {
        {"self", {{"TLS", "self"}}, true, true},
        {"shm", {{"TLS", "shm"}}, false, true},
        {"shm to itself", {{"TLS", "shm"}}, true, true},
        {"shm without single copy", {{"TLS", "posix"}}, false, true},
        {"shm, shared queue only", {{"TLS", "shm"}, {"SHM_MAX_RINGS", "0"}}, false, true},
        {"shm, large rings", {{"TLS", "shm"}, {"SHM_LARGE_RINGS", "2"}}, false, true},
        {"shm, smallest limits",
         {{"TLS", "shm"},
          {"SHM_RING_SIZE", "64K"},
          {"SHM_LARGE_RINGS", "0"},
          {"CMA_SEG_SIZE", "4K"},
          {"CMA_MAX_IOV", "1"}},
         false,
         true},
        {"tcp", {{"TLS", "tcp"}, {"NET_DEVICES", "lo"}}, false, true},
        {"tcp to itself", {{"TLS", "tcp"}, {"NET_DEVICES", "lo"}}, true, true},
        {"scripted", {}, false, false},
    };
}

Link::Link(const Subject& subject, const std::vector<Setting>& more,
           const uct::PortOptions& options) {
    if (subject.settings.empty()) {
        domain_ = network_.emplace(Script{.bulk = true}).make_domain();
    } else {
        std::vector<Setting> settings = subject.settings;
        settings.insert(settings.end(), more.begin(), more.end());
        domain_ = select_domain(settings);
    }
    first_ = std::make_unique<Station>(*domain_, options);
    if (!subject.loopback)
        second_ = std::make_unique<Station>(*domain_, options);
    forward_ = &a().port->connect(b().port->address());
    if (!uct::is_connecting(*forward_))
        return;
    if (!try_send(*forward_, 0, {}, {}) || !eventually([&] {
            return progress(), !b().received.empty() && !uct::is_connecting(*forward_);
        }))
        throw std::runtime_error("the channel did not connect");
    b().received.clear();
}

void Link::progress() const {
    a().port->progress();
    b().port->progress();
}

} // namespace weft::test
