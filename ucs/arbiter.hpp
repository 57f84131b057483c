#pragma once

#include "ucs/list.hpp"

namespace weft::ucs {

/// Shares one thread's time among queues of work, round-robin, each up to a quota per round.
class Arbiter {
public:
    enum class Step {
        worked,  ///< did one unit of work
        blocked, ///< has work that can't be done now; ask again next round
        idle,    ///< has no work; it is dropped until scheduled again
    };

    /// A queue of work. It must not be destroyed inside `dispatch`.
    class Group : public ListHook<Arbiter> {
    public:
        bool scheduled() const noexcept { return linked(); }

        /// Does one unit of work. It may schedule any group, itself included.
        virtual Step serve() noexcept = 0;

    protected:
        Group() = default;
        ~Group() { unlink(); }
    };

    bool empty() const noexcept { return groups_.empty(); }

    void schedule(Group& group) noexcept {
        if (!group.scheduled())
            groups_.push_back(group);
    }

    /// Runs one round over the groups scheduled so far, and returns the units of work done.
    unsigned dispatch(unsigned quota) noexcept {
        List<Group, Arbiter> round;
        round.splice(groups_);
        unsigned done = 0;
        while (Group* group = round.first()) {
            groups_.push_back(*group);
            Step step = Step::worked;
            for (unsigned left = quota; left > 0 && step == Step::worked; --left) {
                step = group->serve();
                done += step == Step::worked ? 1 : 0;
            }
            if (step == Step::idle)
                group->unlink();
        }
        return done;
    }

private:
    List<Group, Arbiter> groups_;
};

} // namespace weft::ucs
