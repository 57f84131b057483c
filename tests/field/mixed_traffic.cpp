#include "tests/field/mixed_traffic.hpp"

#include <sched.h>

#include <cstring>

namespace weft::test {

namespace {

constexpr std::size_t longest_message = MiB;
constexpr std::size_t posted_receives = 24;
constexpr std::size_t operations_in_flight = 6;
constexpr unsigned traffic_id = 1;

// A station's memory is a pattern, which puts write again and gets read, and then a counter.
constexpr std::uint64_t memory_seed = 77;
constexpr std::size_t counter_offset = longest_message;

// A stream is one pattern over and over.
constexpr std::uint64_t stream_seed = 78;
constexpr std::size_t stream_period = 50'000;

constexpr std::size_t key_room = 1024 + sizeof(void*);

} // namespace

Station::Station(const Settings& settings, std::uint32_t own_number)
    : number(own_number), context(settings),
      memory_(context, number % 2 == 0 ? Owner::caller : Owner::library, counter_offset + 8),
      handler_(worker, traffic_id, [this](const Arrival& got) { return on_active_message(got); }) {
    std::memcpy(memory_.data(), Buffer::pattern(longest_message, memory_seed).data(),
                longest_message);
}

std::string Station::card() const {
    std::string key = memory_.pack();
    key.resize(key_room);
    return key + worker.address();
}

ucs_status_t Station::on_active_message(const Arrival& arrival) {
    wrong_messages_ += arrival.header == std::to_string(arrival.length) ? 0 : 1;
    if (!arrival.is_rendezvous()) {
        wrong_messages_ += is_pattern(arrival.data, arrival.length, arrival.length) ? 0 : 1;
        return UCS_OK;
    }
    Buffer buffer = Buffer::blank(arrival.length);
    Operation fetch = receive_payload(worker, arrival.data, buffer);
    fetches_.push_back({0, std::move(buffer), std::move(fetch)});
    return UCS_INPROGRESS;
}

bool Station::harvest(Receive& ended) {
    const Operation& operation = ended.operation;
    if (!operation.done())
        return false;
    if (operation.status() == UCS_OK)
        expect(is_pattern(ended.buffer.data(), operation.length(), operation.tag()),
               "a message to be whole");
    if (operation.status() != UCS_ERR_CANCELED)
        matched_[ended.serial] = operation.tag();
    spare_buffers_.push_back(std::move(ended.buffer));
    return true;
}

void Station::step() {
    if (ucp_worker_progress(worker) == 0)
        ::sched_yield();
    receives_.remove_if([this](Receive& each) { return harvest(each); });
    fetches_.remove_if([](const Receive& fetch) {
        expect(fetch.operation.status() != UCS_OK || fetch.buffer.holds(fetch.buffer.size()),
               "an active message to be whole");
        return fetch.operation.done();
    });
    // A few at a time, so that some messages are unexpected.
    if (receives_.size() == posted_receives)
        return;
    if (spare_buffers_.empty())
        spare_buffers_.push_back(Buffer::blank(longest_message));
    Operation operation = receive(worker, spare_buffers_.back(), 0, 0);
    receives_.push_back({next_serial_++, std::move(spare_buffers_.back()), std::move(operation)});
    spare_buffers_.pop_back();
}

bool Station::has_matched_receives() {
    for (const Receive& posted : receives_)
        if (!posted.operation.done())
            posted.operation.cancel();
    receives_.remove_if([this](Receive& each) { return harvest(each); });
    return !receives_.empty() || !fetches_.empty();
}

void Station::check() const {
    expect(wrong_messages_ == 0, "active messages to be whole");
    expect(is_pattern(memory_.data(), longest_message, memory_seed), "puts to be in their places");
    std::map<std::uint32_t, std::uint32_t> received;
    for (const auto& [serial, tag] : matched_)
        if (receives_.empty() || serial < receives_.front().serial)
            expect(static_cast<std::uint32_t>(tag) == received[tag >> 32]++, "each sender's order");
}

Conversation::Conversation(const Station& station, const std::string& card,
                           ucp_err_handling_mode_t mode, std::uint64_t seed)
    : endpoint(station.worker, card.substr(key_room), mode), own_number_(station.number),
      memory_(endpoint, card), random_(seed), stream_buffer_(Buffer::blank(stream_period)) {}

void Conversation::start() {
    constexpr std::size_t limits[] = {50, 50, 4 * KiB, 60 * KiB, longest_message};
    const std::size_t size = 1 + random_() % limits[random_() % std::size(limits)];
    const Layout layout = layouts[random_() % layouts.size()];
    const ucp_tag_t tag = std::uint64_t{own_number_} << 32 | messages_;
    const auto add = [&](Buffer buffer) -> Pending& {
        return pending_.emplace_back(Pending{std::move(buffer)});
    };
    switch (const std::uint64_t kind = random_() % 10) {
    case 0: {
        Pending& added = add(Buffer::pattern(size, size, layout));
        added.operation = send_am(endpoint, traffic_id, std::to_string(size), added.buffer);
        return;
    }
    case 1: {
        Pending& added = add(Buffer::pattern(stream_period, stream_seed, layout));
        added.operation = send_bytes(endpoint, added.buffer);
        return;
    }
    case 2: {
        Pending& added = add(Buffer::pattern(size, memory_seed));
        added.operation = memory_.put(added.buffer);
        return;
    }
    case 3: {
        Pending& added = add(Buffer::blank(size));
        added.is_get = true;
        added.operation = memory_.get(added.buffer);
        return;
    }
    case 4: {
        Pending& added = add(Buffer::blank(8));
        added.is_fetch = true;
        added.operation =
            memory_.atomic(UCP_ATOMIC_OP_ADD, 2, 8, added.buffer.data(), counter_offset);
        return;
    }
    case 5: add(Buffer::blank(0)).operation = flush(endpoint); return;
    default: {
        Pending& added = add(Buffer::pattern(size, tag, layout));
        added.operation = (kind == 6 ? send_sync : send)(endpoint, added.buffer, tag, {});
        ++messages_;
    }
    }
}

bool Conversation::ended_well(const Operation& operation) {
    const ucs_status_t status = operation.status();
    failed_ = failed_ || UCS_STATUS_IS_ERR(status);
    successes_ += status == UCS_OK ? 1 : 0;
    return status == UCS_OK;
}

bool Conversation::harvest(const Pending& pending) {
    if (!ended_well(*pending.operation))
        return pending.operation->done();
    expect(!pending.is_get || pending.buffer.holds(memory_seed), "a get to be whole");
    if (std::uint64_t count = 0; pending.is_fetch) {
        std::memcpy(&count, pending.buffer.data(), sizeof count);
        expect(count % 2 == 0 && count < UINT32_MAX, "a value that the counter has had");
    }
    return true;
}

void Conversation::step(bool start_more) {
    pending_.remove_if([this](const Pending& pending) { return harvest(pending); });
    if (stream_receive_ && stream_receive_->done()) {
        expect(!ended_well(*stream_receive_) || stream_buffer_.holds(stream_seed),
               "the stream's bytes in order");
        stream_buffer_.clear();
        stream_receive_.reset();
    }
    if (failed_ || !start_more)
        return;
    if (!stream_receive_)
        stream_receive_ = receive_bytes(endpoint, stream_buffer_, wait_all);
    if (pending_.size() < operations_in_flight)
        start();
}

} // namespace weft::test
