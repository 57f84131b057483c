#include "tests/field/exchange.hpp"

#include "tests/protocol/support/region.hpp"

namespace weft::test {

void exchange_everything(const Rank& rank, bool side) {
    for (const std::size_t size : {std::size_t{8}, 20 * KiB, 3 * MiB}) {
        const Buffer out = Buffer::pattern(size, size + side);
        const Buffer in = Buffer::blank(size);
        const Operation sending = send(rank.endpoint, out, 1);
        expect_ok(rank.finish(receive(rank.worker, in, 1)));
        expect_ok(rank.finish(sending));
        expect(in.holds(size + !side) && out.holds(size + side), "the other side's message");
    }
    for (const Owner owner : {Owner::caller, Owner::library}) {
        const MappedMemory own(rank.context, owner, 300 * KiB);
        rank.barrier();
        rank.channel.tell(own.pack());
        const RemoteMemory theirs(rank.endpoint, rank.channel.hear());
        const Buffer out = Buffer::pattern(300 * KiB, side);
        const Buffer back = Buffer::blank(300 * KiB);
        expect_ok(rank.finish(theirs.put(out)));
        expect_ok(rank.finish(flush(rank.endpoint)));
        expect_ok(rank.finish(theirs.get(back)));
        rank.barrier();
        expect(back.holds(side) && is_pattern(own.data(), 300 * KiB, !side),
               "each put in its place");
    }
    rank.barrier();
}

} // namespace weft::test
