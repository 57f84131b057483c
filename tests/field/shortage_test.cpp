// Memory, descriptors and segments run out at every point of a little job in turn.

#include "tests/field/census.hpp"
#include "tests/field/interposer.hpp"
#include "tests/field/socket_faults.hpp"
#include "tests/protocol/support/inbox.hpp"
#include "tests/protocol/support/listener.hpp"
#include "tests/protocol/support/output.hpp"
#include "tests/protocol/support/process.hpp"
#include "tests/protocol/support/region.hpp"
#include "tests/support/catch.hpp"

#include <execinfo.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <climits>
#include <csignal>
#include <cstdlib>
#include <deque>
#include <fstream>
#include <iostream>
#include <list>

using namespace weft::test;
using namespace std::chrono_literals;

namespace {

/// The job ends at its first error. A hang, a crash or a wrong byte ends the process.
class LittleJob {
public:
    /// What waits for the shortage to end gets that from `relieve`, after a moment.
    LittleJob(Settings settings, std::function<void()> relieve)
        : settings_(std::move(settings)), relieve_(std::move(relieve)) {}

    /// Whether it got to its end.
    bool run(const std::function<void()>& after_init) {
        try {
            context_.emplace(settings_);
            after_init();
            const Worker& first = workers_.emplace_back(*context_);
            const Worker& second = workers_.emplace_back(*context_);
            const Endpoint& out = endpoints_.emplace_back(first, second.address(), handled);
            const Endpoint& back = endpoints_.emplace_back(second, first.address(), handled);
            pass_messages(out, back);
            access_memory(out);
            meet_through_listener(first, second);
            return true;
        } catch (const std::runtime_error&) {
            return false;
        }
    }

    /// Each worker that came to be must work with a new one.
    void check_workers_go_on() {
        if (!context_)
            context_.emplace(settings_);
        const Worker fresh(*context_);
        for (const Worker& old : workers_) {
            const Endpoint to(fresh, old.address(), handled);
            const Endpoint from(old, fresh.address(), handled);
            const Driver driver{&fresh, &old};
            for (const auto& [endpoint, receiver] :
                 {std::pair(&to, &old), std::pair(&from, &fresh)}) {
                const Buffer out = Buffer::pattern(100 * KiB, 9);
                const Buffer in = Buffer::blank(100 * KiB);
                const Operation receiving = receive(*receiver, in, 9);
                expect_ok(driver.finish(send(*endpoint, out, 9)));
                expect(driver.finish(receiving) == UCS_OK && in.holds(9), "a whole message");
            }
        }
    }

private:
    static constexpr auto handled = UCP_ERR_HANDLING_MODE_PEER;

    /// Unlike `expect`, it can't be taken for a call that has failed.
    static void insist(bool condition, const char* what, int line = __builtin_LINE()) {
        if (condition)
            return;
        std::cout << std::unitbuf << "line " << line << ": expected " << what
                  << ", after this log:\n"
                  << std::ifstream("/proc/self/fd/2").rdbuf();
        std::abort();
    }

    void await(const std::function<bool()>& condition, int line = __builtin_LINE()) {
        const auto start = std::chrono::steady_clock::now();
        while (!condition()) {
            for (const Worker& worker : workers_)
                if (ucp_worker_progress(worker) == 0)
                    ::sched_yield();
            for (const Endpoint& endpoint : endpoints_)
                expect(endpoint.errors().empty(), "no failure");
            for (const Operation& operation : operations_)
                expect(!UCS_STATUS_IS_ERR(operation.status()), "no error");
            const auto waited = std::chrono::steady_clock::now() - start;
            if (waited > 20ms)
                relieve_();
            insist(waited < 10s, "an end to the wait", line);
        }
    }

    void await_all(int line = __builtin_LINE()) {
        await([&] { return count_with(operations_, UCS_OK) == operations_.size(); }, line);
        operations_.clear();
    }

    void pass_messages(const Endpoint& out, const Endpoint& back) {
        Inbox& inbox = inbox_.emplace(back.worker());
        inbox.listen(1);
        ucp_tag_t tag = 100;
        for (const std::size_t size : {std::size_t{8}, 40 * KiB, 700 * KiB}) {
            const Buffer& sent = buffers_.emplace_back(Buffer::pattern(size, size, Layout::iov));
            const Buffer& tagged = buffers_.emplace_back(Buffer::blank(size));
            const Buffer& streamed = buffers_.emplace_back(Buffer::blank(size));
            // The second passes the first over, which then has to be indexed.
            operations_.push_back(send(out, sent, ++tag));
            operations_.push_back(send_sync(out, {}, tag + 100));
            await([&] { return probe(back.worker(), tag + 100).has_value(); });
            operations_.push_back(receive(back.worker(), {}, tag + 100));
            operations_.push_back(receive(back.worker(), tagged, tag));
            operations_.push_back(send_bytes(out, sent));
            operations_.push_back(receive_bytes(back, streamed, wait_all));
            await_all();
            insist(tagged.holds(size) && streamed.holds(size), "whole messages");

            const std::size_t index = inbox.size();
            operations_.push_back(
                send_am(out, 1, "header", sent, {.flags = UCP_AM_SEND_FLAG_REPLY}));
            await([&] { return inbox.has(index + 1); });
            if (inbox[index].fetch)
                expect_ok(inbox[index].fetch->status());
            insist(inbox[index].payload.holds(size), "a whole active message");
        }
    }

    void access_memory(const Endpoint& out) {
        const Buffer& sent = buffers_.emplace_back(Buffer::pattern(100 * KiB, 5));
        for (const Owner owner : {Owner::caller, Owner::library}) {
            const Buffer& got = buffers_.emplace_back(Buffer::blank(100 * KiB));
            const Buffer& fetched = buffers_.emplace_back(Buffer::blank(8));
            const MappedMemory& memory = memories_.emplace_back(*context_, owner, 200 * KiB);
            const RemoteMemory& remote = keys_.emplace_back(out, memory.pack());
            operations_.push_back(remote.put(sent));
            operations_.push_back(
                remote.atomic(UCP_ATOMIC_OP_ADD, 1, 8, fetched.data(), 100 * KiB));
            operations_.push_back(flush(out.worker()));
            await_all();
            operations_.push_back(remote.get(got));
            await_all();
            insist(got.holds(5) && memory.data()[100 * KiB] == 1, "the right bytes in memory");
        }
    }

    void meet_through_listener(const Worker& client, const Worker& server) {
        Listener& listener = listener_.emplace(server);
        const Loopback address = listener.address();
        const Endpoint& calls = endpoints_.emplace_back(client, calling(address));
        operations_.push_back(send_sync(calls, {}, 7));
        await([&] { return !listener.requests.empty(); });
        endpoints_.emplace_back(server, accepting(listener.requests.front()));
        operations_.push_back(receive(server, {}, 7));
        await_all();
    }

    Settings settings_;
    std::function<void()> relieve_;
    std::list<Buffer> buffers_;
    std::optional<Context> context_;
    std::list<MappedMemory> memories_;
    std::list<Worker> workers_;
    std::optional<Inbox> inbox_;
    std::optional<Listener> listener_;
    Operations operations_;
    std::list<Endpoint> endpoints_;
    std::list<RemoteMemory> keys_;
};

struct Outcome {
    bool finished;
    bool starved;
    std::string log;
};

void show_stack(int /*number*/) {
    std::array<void*, 32> frames{};
    ::backtrace_symbols_fd(frames.data(), ::backtrace(frames.data(), frames.size()), STDOUT_FILENO);
    ::_exit(1);
}

/// `begin` runs before or after `ucp_init`.
Outcome run_short(const Settings& settings, bool from_the_start, const std::function<void()>& begin,
                  const std::function<void()>& relieve) {
    Child child([&](const SideChannel& test) {
        for (const int number : {SIGABRT, SIGSEGV})
            std::signal(number, show_stack);
        bool finished = false;
        const std::string log = stderr_of([&] {
            LittleJob job(settings, relieve);
            if (from_the_start)
                begin();
            finished = job.run(from_the_start ? [] {} : begin);
            relieve();
            job.check_workers_go_on();
        });
        test.tell(std::string{static_cast<char>(finished),
                              static_cast<char>(interposer::has_failed_any())} +
                  log.substr(0, 4000));
    });
    REQUIRE(child.succeeded());
    const std::string said = child.hear();
    return {said[0] != 0, said[1] != 0, said.substr(2)};
}

Variants short_variants() {
    return {{"shared memory", {{"TLS", "sm"}}}, {"TCP", over_tcp()}};
}

} // namespace

TEST_CASE("Whichever allocation fails, the caller gets a status, and the worker goes on") {
    const Variant variant = GENERATE(from_range(short_variants()));
    const long count = GENERATE(1L, LONG_MAX);
    // Reading the settings takes most of them, and is the same for all.
    const bool from_the_start = variant.is_network() && count == 1;
    // Each attempt is a whole job in a new process, so only the long run tries every allocation.
    const long stride = std::getenv("WEFT_TEST_LONG") != nullptr ? 1 : 5;
    long granted = 0;
    for (bool starved = true; starved; granted += stride) {
        CAPTURE(variant.name, count, granted);
        const Outcome outcome = run_short(
            variant.settings, from_the_start, [&] { interposer::fail_allocations(granted, count); },
            [] { interposer::fail_allocations(0, 0); });
        starved = outcome.starved;
        REQUIRE((starved || outcome.finished));
    }
    CHECK(granted > 50);
}

TEST_CASE("A shortage of memory that passes fails no endpoint, and loses no accepted message") {
    const Variant variant = GENERATE(from_range(short_variants()));
    long granted = 0;
    for (bool starved = true; starved; ++granted) {
        CAPTURE(variant.name, granted);
        Child child([&](const SideChannel& test) {
            const Link link(variant.with({{"LOG_LEVEL", "fatal"}}),
                            {.errors = UCP_ERR_HANDLING_MODE_PEER});
            expect(link.carries(8), "a connection");
            std::size_t handled = 0;
            const auto count = [](void* total, void*, std::size_t, ucp_ep_h, unsigned) {
                return ++*static_cast<std::size_t*>(total), UCS_OK;
            };
            expect_ok(ucp_worker_set_am_handler(link.receiver, 0, count, &handled, 0));
            const auto accepted = [](const std::function<Operation()>& post) {
                for (;;)
                    if (Operation operation = post(); operation.status() != UCS_ERR_NO_MEMORY)
                        return operation;
            };
            constexpr std::array<std::size_t, 4> sizes{8, 1500, 40'000, 200'000};
            constexpr std::size_t messages = 3 * sizes.size();
            std::deque<Buffer> out;
            std::deque<Buffer> in;
            Operations all;

            interposer::fail_allocations(granted, 3);
            for (std::size_t i = 0; i < messages; ++i) {
                out.push_back(Buffer::pattern(sizes[i % sizes.size()], i + 1));
                all.push_back(accepted([&] { return send(link.endpoint, out[i], i); }));
            }
            all.push_back(accepted([&] {
                return send_am(link.endpoint, 0, "", out.back(),
                               {.flags = UCP_AM_SEND_FLAG_RNDV | UCP_AM_SEND_FLAG_REPLY});
            }));
            link.until([&] { return handled == 1; });
            for (std::size_t i = 0; i < messages; ++i) {
                in.push_back(Buffer::blank(out[i].size()));
                expect(link.finish(accepted([&] { return receive(link.receiver, in[i], i); })) ==
                               UCS_OK &&
                           in[i].holds(i + 1),
                       "each message");
            }
            expect_ok(link.finish(all));
            interposer::fail_allocations(0, 0);
            expect(link.endpoint.errors().empty() && link.carries(8), "the endpoint to live");
            test.tell(interposer::has_failed_any() ? "starved" : "had enough");
        });
        REQUIRE(child.succeeded());
        starved = child.hear() == "starved";
    }
    CHECK(granted > 5);
}

TEST_CASE("Whichever allocation fails, a worker with unsent bytes can be destroyed") {
    long granted = 0;
    for (bool starved = true; starved; ++granted) {
        CAPTURE(granted);
        Child child([&](const SideChannel& test) {
            const Context context(over_tcp());
            const Worker receiver(context);
            Worker sender(context);
            const Endpoint endpoint(sender, receiver.address());
            const Operation greeted = receive(receiver, {}, 1);
            expect_ok(Driver{&sender, &receiver}.finish(send_sync(endpoint, {}, 1)));
            const Buffer out = Buffer::blank(KiB);
            Operations sends;
            while (sends.size() < 4000)
                sends.push_back(send(endpoint, out, 2));
            interposer::fail_allocations(granted, LONG_MAX);
            sender.destroy();
            interposer::fail_allocations(0, 0);
            test.tell(interposer::has_failed_any() ? "starved" : "had enough");
        });
        REQUIRE(child.succeeded());
        starved = child.hear() == "starved";
    }
    CHECK(granted > 1);
}

TEST_CASE("However few descriptors are left, it works or names the limit") {
    const Variant variant = GENERATE(from_range(short_variants()));
    rlimit usual{};
    REQUIRE(::getrlimit(RLIMIT_NOFILE, &usual) == 0);
    std::size_t refusals = 0;
    for (rlim_t spare = 0; spare < 40; ++spare) {
        CAPTURE(variant.name, spare);
        const auto lower = [&] {
            const std::set<int> open = open_descriptors();
            rlimit low{0, usual.rlim_max};
            for (rlim_t unused = 0; unused < spare; ++low.rlim_cur)
                unused += open.contains(static_cast<int>(low.rlim_cur)) ? 0 : 1;
            ::setrlimit(RLIMIT_NOFILE, &low);
        };
        const Outcome outcome =
            run_short(variant.settings, true, lower, [&] { ::setrlimit(RLIMIT_NOFILE, &usual); });
        CAPTURE(outcome.log);
        CHECK((outcome.finished || mentions(outcome.log, "ulimit -n")));
        refusals += outcome.finished ? 0 : 1;
    }
    CHECK((refusals > 0 && refusals < 40));
}

TEST_CASE("A shortage that passes at any step of connecting loses no message") {
    using socket_faults::Call;
    const auto [call, error, limit] = GENERATE(table<Call, int, std::string>({
        {Call::socket, ENFILE, "fs.file-max"},
        {Call::socket, ENOBUFS, "tcp_mem"},
        {Call::connect, EADDRNOTAVAIL, "ip_local_port_range"},
        {Call::connect, ENOMEM, "tcp_mem"},
        {Call::accept, ENOBUFS, "tcp_mem"},
        {Call::epoll_add, ENOSPC, "max_user_watches"},
    }));
    // The caller's socket is watched first, then the one that was accepted, and then both again.
    for (long granted = 0; granted < (call == Call::epoll_add ? 4 : 1); ++granted) {
        CAPTURE(call, error, granted);
        Child child([&, failing = call, code = error](const SideChannel& test) {
            const Context context(over_tcp());
            const Worker sender(context);
            const Worker receiver(context);
            const Endpoint endpoint(sender, receiver.address());
            const Driver both{&sender, &receiver};
            test.tell(stderr_of([&] {
                socket_faults::fail(failing, code, granted);
                const Operation sending = send_sync(endpoint, {}, 1);
                const Operation receiving = receive(receiver, {}, 1);
                both.until(socket_faults::has_failed_any);
                const auto end = std::chrono::steady_clock::now() + 150ms;
                both.until([&] { return std::chrono::steady_clock::now() > end; });
                socket_faults::fail(Call::none);
                expect_ok(both.finish(receiving));
                expect_ok(both.finish(sending));
            }));
        });
        const std::string text = child.hear();
        CAPTURE(text);
        // A connection that is made already works without its watch, so nothing has to wait.
        CHECK((granted >= 2 ? text.empty() : is_one_message(text, {"warn", limit})));
        CHECK(child.succeeded());
    }
}

TEST_CASE("A client and a server meet once a shortage of epoll watches has passed") {
    const long granted = GENERATE(0, 1, 2);
    Child child([&](const SideChannel& /*test*/) {
        const Context context(over_tcp());
        const Worker client(context);
        const Worker server(context);
        const Listener own(client); // Its set-up takes watches too, and would report the shortage.
        Listener listener(server);
        const Driver both{&client, &server};
        stderr_of([&] {
            socket_faults::fail(socket_faults::Call::epoll_add, ENOSPC, granted);
            const Loopback address = listener.address();
            const Endpoint calls(client, calling(address));
            const Operation sending = send_sync(calls, {}, 1);
            both.until(
                [&] { return socket_faults::has_failed_any() || !listener.requests.empty(); });
            if (socket_faults::has_failed_any())
                socket_faults::fail(socket_faults::Call::none);
            both.until([&] { return !listener.requests.empty(); });
            const Endpoint accepted(server, accepting(listener.requests.front()));
            socket_faults::fail(socket_faults::Call::none);
            expect_ok(both.finish(receive(server, {}, 1)));
            expect_ok(both.finish(sending));
        });
        expect(socket_faults::has_failed_any(), "a shortage");
    });
    CHECK(child.succeeded());
}

TEST_CASE("However few segments are left, it works or names the limit") {
    if (!can_unshare(CLONE_NEWIPC))
        return;
    const Settings settings = GENERATE(Settings{{"TLS", "sm"}}, Settings());
    const std::string limit = "/proc/sys/kernel/shmmni";
    for (int segments = 0; segments <= 6; ++segments) {
        CAPTURE(settings.empty(), segments);
        const auto lower = [&] {
            enter_namespaces(CLONE_NEWIPC);
            write_file(limit, std::to_string(segments));
        };
        const Outcome outcome =
            run_short(settings, true, lower, [&] { write_file(limit, "4096"); });
        CAPTURE(outcome.log);
        // With TCP to fall back on it always works, and so it does with mapped memory.
        CHECK(outcome.finished == (settings.empty() || segments >= 4));
        CHECK(mentions(outcome.log, "kernel.shmmni") == (segments < 4));
    }
}
