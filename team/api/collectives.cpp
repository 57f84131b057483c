// A team's collectives that move or combine data.

#include "team/api/call.hpp"
#include "ucs/profile/profile.hpp"

using namespace weft;

namespace {

ucs_status_t post_collective(const char* function, weft_team_h handle,
                             const weft_collective_t* collective, const weft_member_t* members,
                             size_t count, weft_how_t* how) noexcept {
    WEFT_PROFILE(call, "team collective", 0);
    return team::with_team(function, handle, [&](team::Team& self) {
        ucs::require(collective, "collective");
        return self.collectives.post(self.groups.group(members, count), *collective, how);
    });
}

ucs_status_t post_on_all(const char* function, weft_team_h handle,
                         const weft_collective_t& collective, weft_how_t* how) noexcept {
    return post_collective(function, handle, &collective, nullptr, 0, how);
}

ucs_status_t move_bytes(const char* function, weft_team_h handle, weft_collective_kind_t kind,
                        weft_member_t root, void* target, const void* source, size_t size,
                        weft_how_t* how) noexcept {
    return post_on_all(
        function, handle,
        {.kind = kind, .root = root, .source = source, .target = target, .count = size}, how);
}

} // namespace

WEFT_API ucs_status_t weft_team_collective(weft_team_h team, const weft_collective_t* collective,
                                           const weft_member_t* members, size_t count,
                                           weft_how_t* how) {
    return post_collective(__func__, team, collective, members, count, how);
}

WEFT_API ucs_status_t weft_team_broadcast(weft_team_h team, weft_member_t root, void* data,
                                          size_t size, weft_how_t* how) {
    return move_bytes(__func__, team, WEFT_BROADCAST, root, data, nullptr, size, how);
}

WEFT_API ucs_status_t weft_team_gather(weft_team_h team, weft_member_t root, void* target,
                                       const void* source, size_t size, weft_how_t* how) {
    return move_bytes(__func__, team, WEFT_GATHER, root, target, source, size, how);
}

WEFT_API ucs_status_t weft_team_scatter(weft_team_h team, weft_member_t root, void* target,
                                        const void* source, size_t size, weft_how_t* how) {
    return move_bytes(__func__, team, WEFT_SCATTER, root, target, source, size, how);
}

WEFT_API ucs_status_t weft_team_allgather(weft_team_h team, void* target, const void* source,
                                          size_t size, weft_how_t* how) {
    return move_bytes(__func__, team, WEFT_ALLGATHER, 0, target, source, size, how);
}

WEFT_API ucs_status_t weft_team_alltoall(weft_team_h team, void* target, const void* source,
                                         size_t size, weft_how_t* how) {
    return move_bytes(__func__, team, WEFT_ALLTOALL, 0, target, source, size, how);
}

WEFT_API ucs_status_t weft_team_reduce(weft_team_h team, weft_member_t root, void* target,
                                       const void* source, size_t count, weft_type_t type,
                                       weft_op_t op, weft_how_t* how) {
    return post_on_all(__func__, team, {WEFT_REDUCE, type, op, root, source, target, count}, how);
}

WEFT_API ucs_status_t weft_team_allreduce(weft_team_h team, void* target, const void* source,
                                          size_t count, weft_type_t type, weft_op_t op,
                                          weft_how_t* how) {
    return post_on_all(__func__, team, {WEFT_ALLREDUCE, type, op, 0, source, target, count}, how);
}

WEFT_API ucs_status_t weft_team_reduce_scatter(weft_team_h team, void* target, const void* source,
                                               size_t count, weft_type_t type, weft_op_t op,
                                               weft_how_t* how) {
    return post_on_all(__func__, team, {WEFT_REDUCE_SCATTER, type, op, 0, source, target, count},
                       how);
}
