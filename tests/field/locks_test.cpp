// What the data path does not do.

#include "tests/field/interposer.hpp"
#include "tests/protocol/support/link.hpp"
#include "tests/protocol/support/region.hpp"
#include "tests/support/catch.hpp"

#include <future>
#include <latch>

using namespace weft::test;

TEST_CASE("Short messages on shared memory take no allocation or lock") {
    const ucp_params_t tags{.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG};
    const Link link({"", {{"TLS", "sm"}}}, {.context = tags, .errors = UCP_ERR_HANDLING_MODE_PEER});
    interposer::Record warming;
    interposer::Record steady;
    for (interposer::Record* record : {&warming, &steady}) {
        interposer::record_into(record);
        for (int i = 0; i < 1000; ++i)
            expect(link.carries(8) && link.carries(KiB), "whole messages");
    }
    interposer::record_into(nullptr);
    CHECK(warming.allocations > 0);
    CHECK(steady.allocations == 0);
    CHECK(steady.locks.empty());
}

TEST_CASE("Threads with workers of their own share no lock on the data path") {
    const Settings settings = GENERATE(Settings(), over_tcp());
    const Context context(settings);
    std::latch warm(2);
    const auto work = [&] {
        const Worker sender(context);
        const Worker receiver(context);
        const Endpoint endpoint(sender, receiver.address());
        const MappedMemory memory(context, Owner::caller, MiB);
        const RemoteMemory remote(endpoint, memory.pack());
        const Driver driver{&sender, &receiver};
        const auto traffic = [&] {
            for (const std::size_t size : typical_sizes) {
                const Buffer out = Buffer::pattern(size, 1);
                const Buffer in = Buffer::blank(size);
                Operations all;
                for (int i = 0; i < 8; ++i)
                    all.push_back(send(endpoint, out, 1));
                for (int i = 0; i < 8; ++i)
                    expect_ok(driver.finish(receive(receiver, in, 1)));
                all.push_back(remote.put(out));
                all.push_back(flush(endpoint));
                expect_ok(driver.finish(all));
            }
        };
        traffic();
        warm.arrive_and_wait();
        interposer::Record record;
        interposer::record_into(&record);
        for (int i = 0; i < 20; ++i)
            traffic();
        interposer::record_into(nullptr);
        warm.wait();
        return record.locks;
    };
    auto other = std::async(std::launch::async, work);
    const std::set<const void*> ours = work();
    for (const void* lock : other.get())
        CHECK_FALSE(ours.contains(lock));
    // Each TCP port has one of its own, against the service thread.
    CHECK((settings.empty() || !ours.empty()));
}
