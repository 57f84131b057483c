#pragma once

#include "tests/support/scripted.hpp"
#include "ucs/config/source.hpp"
#include "uct/inventory.hpp"

#include <deque>
#include <functional>
#include <optional>

namespace weft::test {

using Data = std::vector<std::byte>;

Data pattern(std::size_t size, std::uint64_t seed);

struct Received {
    uct::Channel* from;
    uct::Kind kind;
    Data header;
    Data payload;
};

/// A port, and a record of all that it delivers.
class Station final : public uct::Receiver {
public:
    explicit Station(const uct::Domain& domain, const uct::PortOptions& options = {})
        : port(domain.open_port(*this, options)) {}

    bool on_message(uct::Channel& from, const uct::Message& message) noexcept override;
    uct::Slice place(uct::Channel& /*from*/, uct::Kind /*kind*/, ucs::Bytes header,
                     std::size_t size) noexcept override {
        return placer ? placer(header, size) : uct::Slice{};
    }
    void on_placed(uct::Channel& /*from*/, uct::Kind /*kind*/, ucs::Bytes header,
                   std::size_t size) noexcept override {
        after_placing(header, size);
    }
    void on_failure(uct::Channel& channel, uct::Status status) noexcept override;

    /// Progress, with a tick as if a long time had passed.
    void poll_and_tick();

    std::deque<Received> received;
    std::vector<uct::Status> failures;
    std::size_t received_before_failure = 0;
    bool refusing = false;
    std::function<uct::Slice(ucs::Bytes header, std::size_t size)> placer;
    std::function<void(ucs::Bytes header, std::size_t size)> after_placing;
    std::function<void(uct::Channel& channel)> before_failure;
    std::unique_ptr<uct::Port> port;

private:
    ucs::Time clock_{};
};

struct Waiter : uct::Completion {
    Waiter();
    uct::Status status = UCS_INPROGRESS;
    unsigned calls = 0;
};

bool try_send(uct::Channel& channel, uct::Kind kind, const Data& header, const Data& payload);

/// Repeats `step` until it says true. False if it never does, within a generous bound.
bool eventually(const std::function<bool()>& step);

using Setting = std::pair<std::string, std::string>;

/// The domain that these settings select.
std::unique_ptr<uct::Domain> select_domain(const std::vector<Setting>& settings);

/// One row of the suite: a transport, and how it is set up.
struct Subject {
    std::string name;
    std::vector<Setting> settings; ///< empty for the scripted transport
    bool loopback = false;
    bool can_sleep = false;
};

std::vector<Subject> all_subjects();

/// Runs the rest of a test case once for each `subject`.
#define FOR_EACH_SUBJECT                                                                           \
    const Subject subject = GENERATE(from_range(all_subjects()));                                  \
    INFO("transport: " << subject.name)

/// Two stations, or one that talks to itself, with `a` connected to `b`.
class Link {
public:
    explicit Link(const Subject& subject, const std::vector<Setting>& more = {},
                  const uct::PortOptions& options = {});

    Station& a() const { return *first_; }
    Station& b() const { return second_ ? *second_ : *first_; }
    uct::Channel& forward() const { return *forward_; }
    uct::Channel& backward() const { return b().port->connect(a().port->address()); }
    const uct::Domain& domain() const { return *domain_; }

    void progress() const;
    void destroy_a() { first_.reset(); }

private:
    std::optional<ScriptedNetwork> network_;
    std::unique_ptr<uct::Domain> domain_;
    std::unique_ptr<Station> first_;
    std::unique_ptr<Station> second_;
    uct::Channel* forward_;
};

} // namespace weft::test
