// A team's members, collectives and regions.

#include "team/api/call.hpp"
#include "team/formation.hpp"
#include "ucs/profile/profile.hpp"

using namespace weft;
using team::Team, team::with_team;
using GroupLock = team::Groups::GroupLock;

WEFT_API ucs_status_t weft_team_create(const weft_team_options_t* options, weft_team_h* team_p) {
    return team::api_call(__func__, [&] {
        ucs::require(team_p, "team_p");
        *team_p = reinterpret_cast<weft_team_h>(
            team::create_team(options != nullptr ? *options : weft_team_options_t{}).release());
    });
}

WEFT_API void weft_team_destroy(weft_team_h team) {
    if (team != nullptr && !Team::from(team).is_inherited())
        delete &Team::from(team);
}

WEFT_API weft_member_t weft_team_self(weft_team_h team) {
    weft_member_t id = WEFT_ANY_MEMBER;
    with_team(__func__, team, [&](Team& self) { id = self.roster.self().id; });
    return id;
}

WEFT_API size_t weft_team_size(weft_team_h team) {
    return weft_team_members(team, nullptr, 0);
}

WEFT_API size_t weft_team_members(weft_team_h team, weft_member_t* ids, size_t capacity) {
    size_t size = 0;
    with_team(__func__, team, [&](Team& self) {
        const team::Members& members = self.roster.members();
        size = members.size();
        for (size_t i = 0; ids != nullptr && i < std::min(size, capacity); ++i)
            ids[i] = members[i]->id;
    });
    return size;
}

WEFT_API ucs_status_t weft_team_member_status(weft_team_h team, weft_member_t member) {
    return with_team(__func__, team, [&](Team& self) {
        const auto* found = self.roster.find(member);
        return found != nullptr ? (*found)->status : UCS_ERR_NO_ELEM;
    });
}

WEFT_API size_t weft_team_inject_size(weft_team_h team) {
    return team != nullptr ? Team::from(team).transfers.inject_size() : 0;
}

WEFT_API size_t weft_team_max_message_size(weft_team_h /*team*/) {
    return PTRDIFF_MAX;
}

WEFT_API ucs_status_t weft_team_add(weft_team_h team, weft_member_t member, const char* address) {
    return with_team(__func__, team, [&](Team& self) {
        ucs::require(address, "address");
        team::add_member(self, member, address);
    });
}

WEFT_API ucs_status_t weft_team_remove(weft_team_h team, weft_member_t member) {
    return with_team(__func__, team, [&](Team& self) { self.roster.remove(member); });
}

WEFT_API ucs_status_t weft_team_barrier(weft_team_h team, const weft_member_t* members,
                                        size_t count) {
    WEFT_PROFILE(call, "team barrier", 0);
    return with_team(__func__, team, [&](Team& self) {
        self.barrier(*GroupLock(self.groups.group(members, count)));
    });
}

WEFT_API ucs_status_t weft_team_sync(weft_team_h team, weft_member_t member) {
    WEFT_PROFILE(call, "team barrier", 0);
    return with_team(__func__, team, [&](Team& self) {
        const std::array pair{self.roster.self().id, member};
        self.barrier(*GroupLock(self.groups.group(pair.data(), pair.size())));
    });
}

WEFT_API ucs_status_t weft_team_alloc(weft_team_h team, size_t size, const weft_member_t* members,
                                      size_t count, void** base_p) {
    WEFT_PROFILE(call, "team allocation", size);
    return with_team(__func__, team, [&](Team& self) {
        ucs::require(base_p, "base_p");
        *base_p = self.regions.add(*GroupLock(self.groups.group(members, count)),
                                   {.size = size, .allocate = true});
    });
}

WEFT_API ucs_status_t weft_team_register(weft_team_h team, void* base, size_t size,
                                         const weft_member_t* members, size_t count) {
    WEFT_PROFILE(call, "team allocation", size);
    return with_team(__func__, team, [&](Team& self) {
        self.regions.add(*GroupLock(self.groups.group(members, count)), {base, size});
    });
}

WEFT_API ucs_status_t weft_team_share(weft_team_h team, void* base, const weft_member_t* members,
                                      size_t count) {
    return with_team(__func__, team, [&](Team& self) {
        self.regions.share(*GroupLock(self.groups.group(members, count)), base);
    });
}

WEFT_API ucs_status_t weft_team_release(weft_team_h team, void* base) {
    return with_team(__func__, team, [&](Team& self) { self.regions.release(base); });
}

WEFT_API ucs_status_t weft_team_translate(weft_team_h team, weft_member_t member, const void* local,
                                          uint64_t* remote_p) {
    return with_team(__func__, team, [&](Team& self) {
        ucs::require(remote_p, "remote_p");
        *remote_p = self.regions.target(*self.roster.get(member), local, 1).address;
    });
}

WEFT_API ucs_status_t weft_team_translate_back(weft_team_h team, weft_member_t member,
                                               uint64_t remote, void** local_p) {
    return with_team(__func__, team, [&](Team& self) {
        ucs::require(local_p, "local_p");
        *local_p = self.regions.local_address(*self.roster.get(member), remote);
    });
}
