// What a transport with the bulk copy capability promises.

#include "tests/conformance/station.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/module.hpp"

#include <algorithm>

using namespace weft;
using namespace weft::test;
enum class Sharing : bool { alone, assisted };

namespace {

/// A buffer, seen whole or as pieces of random sizes, some of them empty.
struct Memory {
    Memory(Data contents, bool scattered, std::uint64_t seed) : bytes(std::move(contents)) {
        std::mt19937_64 random(seed);
        // Back to front in memory, so that no two pieces can be merged.
        for (std::size_t left = bytes.size(); scattered && left > 0;) {
            const std::size_t size = std::min<std::size_t>(left, random() % 4 * (random() % 700));
            left -= size;
            pieces.push_back({bytes.data() + left, size});
        }
    }

    uct::Region region() {
        return {pieces.empty() ? static_cast<void*>(bytes.data()) : pieces.data(), pieces.size(),
                bytes.size()};
    }

    Data in_order() const {
        Data all = pieces.empty() ? bytes : Data();
        for (const iovec& piece : pieces) {
            const auto* start = static_cast<const std::byte*>(piece.iov_base);
            all.insert(all.end(), start, start + piece.iov_len);
        }
        return all;
    }

    Data bytes;
    std::vector<iovec> pieces;
};

/// It reads without progress, and only from one piece.
bool has_device(const Link& link) {
    return link.forward().attributes().copier == uct::Copier::device;
}

/// It reads only into one piece, too.
bool is_module() {
    return !module_under_test().empty();
}

bool is_libfabric(const Link& link) {
    return link.forward().attributes().transport == "ofi";
}

/// One transfer from `a` to `b`.
struct Copy {
    Copy(const Link& link, std::size_t size, bool scattered_source = false,
         bool scattered_target = false)
        : source(pattern(size, size), scattered_source && !has_device(link), 1),
          target(Data(size), scattered_target && !is_module(), 2),
          owner(*link.forward().remote_access()), reader(*link.backward().remote_access()),
          window(owner.expose(source.region()).value()) {}

    uct::Status read(Sharing sharing, std::size_t offset = 0) {
        return sharing == Sharing::assisted
                   ? reader.assistance()->lead_read(window, target.region(), waiter)
                   : reader.read(window, target.region(), offset, waiter);
    }

    void assist() {
        owner.assistance()->assist_read(window, source.region(),
                                        reader.assistance()->describe(target.region()));
    }

    bool arrived() const {
        return waiter.status == UCS_OK && source.in_order() == target.in_order();
    }

    Memory source;
    Memory target;
    uct::RemoteAccess& owner;
    uct::RemoteAccess& reader;
    uct::RemoteBuffer window;
    Waiter waiter;
};

// It ticks, as a worker does: only then does a port notice that a refusal was lost.
bool ends(Station& station, const Waiter& waiter) {
    return eventually([&] {
        station.port->tick(ucs::now());
        station.port->progress();
        return waiter.calls != 0;
    });
}

bool has_bulk(const Link& link) {
    const uct::Attributes& attributes = link.forward().attributes();
    REQUIRE(attributes.bulk.empty() == (attributes.copier == uct::Copier::none));
    REQUIRE((attributes.bulk.empty() || link.forward().remote_access() != nullptr));
    return !attributes.bulk.empty();
}

bool can_assist(const Link& link) {
    return link.forward().attributes().copier == uct::Copier::both_cpus;
}

bool is_zero(ucs::Bytes bytes) {
    return std::all_of(bytes.begin(), bytes.end(), [](std::byte b) { return b == std::byte{}; });
}

const Subject shared_memory{"shm", {{"TLS", "shm"}}};

} // namespace

TEST_CASE("a read needs nothing from the window's owner, in any pairing of layouts") {
    FOR_EACH_SUBJECT;
    const Link link(subject);
    if (!has_bulk(link))
        return;
    for (const std::size_t size : {1, 4095, 8193, 700'001}) {
        for (unsigned variant = 0; variant < 8; ++variant) {
            INFO("size " << size << ", variant " << variant);
            Copy copy(link, size, (variant & 1) != 0, (variant & 2) != 0);
            const bool assisted = (variant & 4) != 0 && can_assist(link);
            REQUIRE(copy.read(assisted ? Sharing::assisted : Sharing::alone) == uct::posted);
            REQUIRE(copy.waiter.calls == 0);
            REQUIRE(ends(link.b(), copy.waiter));
            REQUIRE(copy.arrived());
            copy.owner.withdraw(copy.window);
        }
    }
}

TEST_CASE("a read from an offset leaves the bytes before it alone") {
    FOR_EACH_SUBJECT;
    const Link link(subject);
    if (!has_bulk(link))
        return;
    Copy copy(link, 50'000, true, true);
    REQUIRE(copy.read(Sharing::alone, 12'345) == uct::posted);
    REQUIRE(ends(link.b(), copy.waiter));
    Data expected = copy.source.in_order();
    std::fill_n(expected.begin(), 12'345, std::byte{});
    CHECK((copy.target.in_order() == expected));
}

TEST_CASE("the owner writes the second half when it assists") {
    FOR_EACH_SUBJECT;
    const Link link(subject);
    if (!can_assist(link) || subject.loopback)
        return;
    const bool scattered = GENERATE(false, true);
    Copy copy(link, 1'000'000, scattered, scattered);
    REQUIRE(copy.read(Sharing::assisted) == uct::posted);
    copy.assist();
    for (int i = 0; i < 2000; ++i)
        link.a().port->progress();
    const Data written = copy.target.in_order();
    const Data source = copy.source.in_order();
    CHECK(is_zero(std::span(written).first(400'000)));
    CHECK(std::equal(written.begin() + 500'000, written.end(), source.begin() + 500'000));
    REQUIRE(ends(link.b(), copy.waiter));
    CHECK(copy.arrived());
}

TEST_CASE("a read of a withdrawn window is cancelled, even if the window's place is reused") {
    FOR_EACH_SUBJECT;
    const Link link(subject);
    if (!has_bulk(link) || has_device(link))
        return;
    const bool begun = GENERATE(false, true);
    Copy copy(link, 2'000'000);
    REQUIRE(copy.read(can_assist(link) ? Sharing::assisted : Sharing::alone) == uct::posted);
    if (begun)
        link.b().port->progress();
    copy.owner.withdraw(copy.window);
    Copy next(link, 10'000);
    REQUIRE(ends(link.b(), copy.waiter));
    CHECK(copy.waiter.status == UCS_ERR_CANCELED);
    REQUIRE(next.read(Sharing::alone) == uct::posted);
    REQUIRE(ends(link.b(), next.waiter));
    CHECK(next.arrived());
}

TEST_CASE("after a cancel nobody touches the target, and no completion comes") {
    FOR_EACH_SUBJECT;
    const Link link(subject);
    if (!has_bulk(link))
        return;
    // Once a device has what it needs for one read, it begins the next inside the call, and could
    // finish that in one progress.
    Copy first(link, 100);
    REQUIRE(first.read(Sharing::alone) == uct::posted);
    REQUIRE(ends(link.b(), first.waiter));
    Copy copy(link, 2'000'000);
    REQUIRE(copy.read(can_assist(link) ? Sharing::assisted : Sharing::alone) == uct::posted);
    if (can_assist(link))
        copy.assist();
    if (!has_device(link))
        link.progress();
    REQUIRE(copy.waiter.calls == 0);
    copy.reader.cancel(copy.waiter);
    std::fill(copy.target.bytes.begin(), copy.target.bytes.end(), std::byte{});
    for (int i = 0; i < 1000; ++i)
        link.progress();
    CHECK(copy.waiter.calls == 0);
    CHECK(is_zero(copy.target.bytes));
}

TEST_CASE("a flush ends after the reads before it, and a port with copies to do can't be armed") {
    FOR_EACH_SUBJECT;
    const Link link(subject, {}, {.wakeup = true});
    if (!has_bulk(link) || has_device(link))
        return;
    Copy before(link, 1'000'000);
    Copy after(link, 3'000'000);
    Waiter flushed;
    REQUIRE(before.read(Sharing::alone) == uct::posted);
    REQUIRE(link.backward().flush(flushed) == uct::posted);
    REQUIRE(after.read(Sharing::alone) == uct::posted);
    CHECK(link.b().port->arm() == uct::busy);
    REQUIRE(ends(link.b(), flushed));
    CHECK(before.arrived());
    CHECK(after.waiter.calls == 0);
    REQUIRE(ends(link.b(), after.waiter));
    link.progress();
    CHECK((!subject.can_sleep || link.b().port->arm() == uct::done));
}

TEST_CASE("a device reads no window that is closed, and the reads around such a one succeed") {
    FOR_EACH_SUBJECT;
    const Link link(subject, {{"IB_MEMORY_WINDOWS", GENERATE("y", "n")}});
    if (!has_bulk(link) || !has_device(link))
        return;
    // Not every provider of libfabric refuses a key that is closed, so there only a recall counts.
    const bool by_force = GENERATE(false, true) || is_libfabric(link);
    Copy closed(link, 100'000);
    if (by_force)
        closed.owner.withdraw(closed.window);
    else
        closed.owner.release(closed.window);
    Copy before(link, 300'000);
    Copy after(link, 5'000);
    REQUIRE(before.read(Sharing::alone) == uct::posted);
    const uct::Status status = closed.read(Sharing::alone);
    REQUIRE(after.read(Sharing::alone) == uct::posted);
    Waiter unused;
    REQUIRE(eventually(
        [&] { return link.b().poll_and_tick(), link.backward().flush(unused) == uct::done; }));
    CHECK(UCS_STATUS_IS_ERR(status == uct::posted ? closed.waiter.status : status));
    CHECK(is_zero(closed.target.bytes));
    CHECK((before.arrived() && after.arrived()));
}

TEST_CASE("a device's window opens its own bytes, and not their neighbours on the page") {
    FOR_EACH_SUBJECT;
    // Soft-RoCE checks a memory window's key, but the bounds only of the region below it.
    const Link link(subject, {{"IB_MEMORY_WINDOWS", "n"}});
    if (!has_bulk(link) || !has_device(link) || is_libfabric(link))
        return;
    Copy copy(link, 50'000);
    Data longer(50'001);
    REQUIRE(copy.reader.read(copy.window, {longer.data(), 0, longer.size()}, 50'000, copy.waiter) ==
            uct::posted);
    REQUIRE(ends(link.b(), copy.waiter));
    CHECK(copy.waiter.status == UCS_ERR_CANCELED);
}

TEST_CASE("a device uses registered memory as far as its rights go, and while it is registered") {
    FOR_EACH_SUBJECT;
    const Link link(subject);
    // Other devices may give the error of a put later, and libfabric's need not check.
    if (!is_module() || !has_bulk(link))
        return;
    Data memory(5000);
    auto both = link.domain().register_memory(memory, {});
    const auto read_only = link.domain().register_memory(memory, {.write = false});
    REQUIRE((both && read_only));
    const Data key(both->key().begin(), both->key().end());
    uct::RemoteAccess& access = *link.forward().remote_access();
    const auto transfer = [&](uct::Direction direction, Data& local, ucs::Bytes with) {
        Waiter waiter;
        Waiter flushed;
        const uct::Status status =
            access.transfer(direction, {local.data(), 0, local.size()},
                            ucs::address_of(memory.data()), access.open(with).value(), waiter);
        if (status != uct::posted)
            return status;
        REQUIRE(link.forward().flush(flushed) == uct::posted);
        REQUIRE(ends(link.a(), flushed));
        REQUIRE(waiter.calls == 1);
        return waiter.status;
    };
    Data written = pattern(5000, 1);
    Data other = pattern(5000, 2);
    Data longer = pattern(5001, 3);
    Data got(5000);
    CHECK(transfer(uct::Direction::write, written, key) == UCS_OK);
    CHECK(transfer(uct::Direction::write, other, read_only->key()) == UCS_ERR_INVALID_ADDR);
    CHECK(transfer(uct::Direction::write, longer, key) == UCS_ERR_INVALID_ADDR);
    both.reset();
    both = link.domain().register_memory(memory, {});
    CHECK(transfer(uct::Direction::write, other, key) == UCS_ERR_INVALID_ADDR);
    CHECK(transfer(uct::Direction::read, got, key) == UCS_ERR_INVALID_ADDR);
    CHECK(is_zero(got));
    CHECK(transfer(uct::Direction::read, got, read_only->key()) == UCS_OK);
    CHECK((got == written && memory == written));
}

TEST_CASE("single copy turns busy when its pool is at its limit") {
    const Link link(shared_memory, {{"CMA_TX_BUFS_GROW", "1"}, {"CMA_TX_MAX_BUFS", "2"}});
    Copy first(link, 100);
    Copy second(link, 200);
    Copy third(link, 300);
    REQUIRE(first.read(Sharing::alone) == uct::posted);
    REQUIRE(second.read(Sharing::alone) == uct::posted);
    REQUIRE(third.read(Sharing::alone) == uct::busy);
    REQUIRE(ends(link.b(), first.waiter));
    REQUIRE(third.read(Sharing::alone) == uct::posted);
    REQUIRE(ends(link.b(), third.waiter));
    CHECK((first.arrived() && second.arrived() && third.arrived()));
}

TEST_CASE("each peer gets its quota of segments in each poll") {
    const Link link(shared_memory, {{"CMA_SEG_SIZE", "16K"}, {"CMA_TX_QUOTA", "3"}});
    Copy large(link, 4'000'000);
    REQUIRE(large.read(Sharing::alone) == uct::posted);

    Station other(link.domain());
    Data small = pattern(40'000, 3);
    Data copied(small.size());
    uct::RemoteAccess& owner = *other.port->connect(link.b().port->address()).remote_access();
    uct::RemoteAccess& reader = *link.b().port->connect(other.port->address()).remote_access();
    Waiter waiter;
    REQUIRE(reader.read(owner.expose({small.data(), 0, small.size()}).value(),
                        {copied.data(), 0, copied.size()}, 0, waiter) == uct::posted);

    link.b().port->progress();
    CHECK(waiter.status == UCS_OK);
    CHECK((copied == small));
    const ucs::Bytes so_far = large.target.bytes;
    CHECK(std::equal(so_far.begin(), so_far.begin() + 48 * 1024, large.source.bytes.begin()));
    CHECK(is_zero(so_far.subspan(48 * 1024)));
    REQUIRE(ends(link.b(), large.waiter));
    CHECK(large.arrived());
}
