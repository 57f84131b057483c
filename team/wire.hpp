#pragma once

#include "ucs/bytes.hpp"

#include <weft/team.h>

#include <algorithm>
#include <vector>

/// The control messages between members, which are active messages. The program's own messages are
/// tagged with their sender: `Member::tag`.
namespace weft::team {

/// A member's worker id. Unlike its id in the team, it is never used again.
using Incarnation = std::uint64_t;

/// A hash of a group's incarnations.
using GroupId = std::uint64_t;

constexpr std::uint32_t team_version = 4;
constexpr std::size_t most_members = 1U << 20;

/// It is set in the tags of `Collectives`, and in none of the program's messages.
constexpr std::uint64_t collective_tag_bit = std::uint64_t{1} << 63;

/// The header of every control message.
struct ControlHeader {
    enum class Kind : std::uint16_t {
        roster,    ///< to a new member: a `MemberInfo` of each, with its address behind it
        hello,     ///< from a newcomer: the same, with no address but its own
        admission, ///< an addition's status, and the newcomer's `MemberInfo`; on success, its
                   ///< address
        dropped,   ///< the sender has removed `subject`: an `Outcome` of each group that had it
        arrival,   ///< a round of a barrier
        records,   ///< a round of an allgather, and its records
        question,  ///< whether a collective that failed for the sender has succeeded here
        answer,
        revoked, ///< one of `Collectives` has failed for the sender, with the status
    };

    Incarnation sender;
    Incarnation subject; ///< with a status, the member whose loss it is, or zero
    GroupId group;
    std::uint64_t serial; ///< of the collective, in its group, from one
    Kind kind;
    std::uint16_t round;
    std::int32_t status;
};

/// One entry in a list of members.
struct MemberInfo {
    Incarnation incarnation;
    weft_member_t id;
    std::uint32_t address_size;
};

/// The serial of the last collective that succeeded for the sender, in a group that it has left.
struct Outcome {
    GroupId group;
    std::uint64_t last_success;
};

/// Turns a number from the wire that is no status into `UCS_ERR_IO_ERROR`.
inline ucs_status_t status_from(std::int64_t number) noexcept {
    return number <= 0 && number > UCS_ERR_LAST ? static_cast<ucs_status_t>(number)
                                                : UCS_ERR_IO_ERROR;
}

template <ucs::Plain T>
void append(std::vector<std::byte>& bytes, const T& value) {
    bytes.insert(bytes.end(), ucs::bytes_of(value).begin(), ucs::bytes_of(value).end());
}

/// Nothing if too few bytes are left.
template <ucs::Plain T>
std::optional<T> take(ucs::Bytes& bytes) noexcept {
    const ucs::Bytes first = bytes.first(std::min(bytes.size(), sizeof(T)));
    bytes = bytes.subspan(first.size());
    return ucs::read_as<T>(first);
}

} // namespace weft::team
