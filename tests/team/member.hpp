#pragma once

#include "tests/protocol/support/expect.hpp"

#include <weft/team.h>

#include <algorithm>
#include <span>
#include <vector>

namespace weft::test {

using Ids = std::vector<weft_member_t>;

/// Owns this process's side of a team. Its helpers throw if a call fails.
class Team {
public:
    explicit Team(const weft_team_options_t& options = {}) {
        expect_ok(weft_team_create(&options, &handle_));
    }
    ~Team() { weft_team_destroy(handle_); }
    Team(const Team&) = delete;
    Team& operator=(const Team&) = delete;

    operator weft_team_h() const { return handle_; }
    weft_member_t self() const { return weft_team_self(handle_); }

    Ids members() const {
        Ids ids(weft_team_size(handle_));
        weft_team_members(handle_, ids.data(), ids.size());
        return ids;
    }

    /// The member that many places further round the ring.
    weft_member_t neighbour(std::ptrdiff_t places) const {
        const Ids ids = members();
        const std::ptrdiff_t own = std::ranges::find(ids, self()) - ids.begin();
        return ids[(own + places + std::ssize(ids)) % ids.size()];
    }

    void barrier(const char* file = __builtin_FILE(), int line = __builtin_LINE()) const {
        expect_ok(weft_team_barrier(handle_, nullptr, 0), file, line);
    }

    std::span<std::uint64_t> words(std::size_t count, const Ids& among = {}) const {
        void* base = nullptr;
        expect_ok(weft_team_alloc(handle_, count * sizeof(std::uint64_t),
                                  among.empty() ? nullptr : among.data(), among.size(), &base));
        return {static_cast<std::uint64_t*>(base), count};
    }

    /// Gives those that it has removed.
    Ids remove_lost() const {
        Ids lost = members();
        std::erase_if(lost,
                      [&](auto id) { return weft_team_member_status(handle_, id) == UCS_OK; });
        for (const weft_member_t id : lost)
            expect_ok(weft_team_remove(handle_, id));
        return lost;
    }

private:
    weft_team_h handle_ = nullptr;
};

inline std::string address_of(unsigned first_port, weft_member_t id) {
    return "127.0.0.1:" + std::to_string(first_port + id);
}

inline std::string table_of(unsigned first_port, const Ids& ids) {
    std::string table;
    for (const weft_member_t id : ids)
        table += std::to_string(id) + '=' + address_of(first_port, id) + ' ';
    return table;
}

/// Every member calls it. Throws unless all give the same value.
inline void expect_agreement(const Team& team, std::uint64_t value) {
    const Ids ids = team.members();
    for (const weft_member_t id : ids)
        expect_ok(weft_team_send(team, id, &value, sizeof value, nullptr));
    for (const weft_member_t id : ids) {
        std::uint64_t theirs = 0;
        expect_ok(weft_team_receive(team, id, &theirs, sizeof theirs, nullptr, nullptr));
        expect(theirs == value, "all members to agree");
    }
}

/// Has this process killed, wherever it is by then.
void die_after(std::chrono::microseconds delay);

/// Barriers, allocations and releases, until one fails. Gives how many have succeeded.
std::uint64_t collect_until_failure(const Team& team);

/// Random collectives on the team and on its halves, several at a time. All members call it.
void run_trials(const Team& team, unsigned count);

/// Every kind of operation, checked. All members call it.
void exercise(const Team& team);

} // namespace weft::test
