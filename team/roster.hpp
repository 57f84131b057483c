#pragma once

#include "team/member.hpp"
#include "team/removal_notices.hpp"
#include "ucs/clock.hpp"

#include <deque>
#include <unordered_map>
#include <unordered_set>
#include <utility>

namespace weft::team {

/// Who is in the team, as this member sees it, and the control messages between them. It owns
/// the members and their endpoints, and passes collectives' messages to `Groups`.
///
/// Every call needs the team's lock. Those that are not `noexcept` may throw `ucs::Error` or
/// `std::bad_alloc`.
class Roster {
public:
    /// A member as a table, a launcher or another member describes it.
    struct Entry {
        weft_member_t id;
        std::vector<std::byte> address;
        bool lost = false;
    };

    explicit Roster(Team& team);

    /// In ascending order of id.
    const Members& members() const noexcept { return members_; }
    Member& self() const noexcept { return *self_; }

    /// Null if no member has that id.
    [[gnu::always_inline]] const std::shared_ptr<Member>* find(weft_member_t id) const noexcept {
        return id < members_.size() && members_[id]->id == id ? &members_[id] : search(id);
    }

    [[gnu::always_inline]] const std::shared_ptr<Member>& get(weft_member_t id) const {
        const std::shared_ptr<Member>* member = find(id);
        return member != nullptr ? *member : throw_unknown(id);
    }

    /// Some member that is lost, or null.
    const Member* any_lost() const noexcept;

    /// Admits those that are not here yet. One that can't be reached is lost from the start.
    void admit(std::span<const Entry> entries);

    /// The result of adding member `id`, or nothing until the member that contacted it has
    /// announced one. On success the newcomer is admitted. With `accept_hello`, the newcomer's own
    /// hello also admits it, in case the announcing member has died.
    std::optional<Status> take_admission(weft_member_t id, bool accept_hello);
    void announce_admission(weft_member_t id, Status status);

    /// Once it returns, the member begins no access to our regions. It may give up the lock.
    void remove(weft_member_t id);

    /// Ends all operations with the member, and fails later ones, with that status.
    void lose(Member& member, Status status) noexcept;

    /// Loses the members on this host that have removed this one. It comes before every operation
    /// and every poll.
    void check_notices() noexcept {
        if (notices.has_unread()) [[unlikely]]
            read_notices();
    }

    /// Called before an operation that may go by RDMA. It polls the worker if it has not lately, so
    /// that a member that was stopped learns of its removal first.
    void poll_if_overdue() noexcept;

    RemovalNotices notices;

    /// The member that has called the newcomers sends them the roster, and each takes it. One that
    /// joins a running team then says hello to all.
    void send_roster(std::span<const Entry> newcomers);
    std::optional<std::vector<Entry>> take_roster() { return std::exchange(received_, {}); }
    void say_hello();

    /// Never waits. A member that a control message can't reach is lost.
    void send_control(Member& member, ControlHeader header, ucs::Bytes payload = {}) noexcept;

private:
    /// A control message that UCP is sending, with the bytes that it needs until then.
    struct Outgoing : ucs::ListHook<> {
        std::shared_ptr<Member> to;
        std::vector<std::byte> payload;
    };

    static Status on_message(void* roster, const void* header_bytes, std::size_t header_size,
                             void* data, std::size_t size,
                             const ucp_am_recv_param_t* param) noexcept;
    static void on_sent(void* request, Status status, void* outgoing) noexcept;

    const std::shared_ptr<Member>* search(weft_member_t id) const noexcept;
    [[noreturn, gnu::cold]] static const std::shared_ptr<Member>& throw_unknown(weft_member_t id);
    const std::shared_ptr<Member>& record_of(Incarnation incarnation);
    void connect(Member& member);
    [[gnu::cold]] void read_notices() noexcept;
    void drain() noexcept;
    void revoke(Member& member);
    void on_control(const ControlHeader& header, ucs::Bytes payload);
    void report_removals(Member& newcomer) noexcept;
    void on_hello(Member& sender, ucs::Bytes payload);

    Team& team_;
    Members members_;
    Member* self_ = nullptr;
    std::size_t lost_count_ = 0;
    ucs::Time drained_at_{};
    std::unordered_map<Incarnation, std::shared_ptr<Member>> known_;
    std::unordered_set<Incarnation> removed_;
    std::map<weft_member_t, Incarnation> hello_senders_;
    std::multimap<weft_member_t, std::pair<Status, std::vector<std::byte>>> admissions_;
    std::optional<std::vector<Entry>> received_;
    std::deque<Outgoing> outgoing_;
    ucs::List<Outgoing> spare_outgoing_;
};

} // namespace weft::team
