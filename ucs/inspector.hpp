#pragma once

#include "ucs/fd.hpp"
#include "ucs/list.hpp"

#include <memory>
#include <mutex>
#include <string>
#include <thread>

namespace weft::ucs {

/// Tells `weft_info --pid` what this process's subjects are doing. A process has one while it has
/// any subject.
///
/// Its thread sleeps on an abstract socket whose name starts with `socket_prefix`. It reads
/// nothing. A caller of the process's own user gets a JSON array with an element for each subject.
class Inspector {
public:
    static constexpr std::string_view socket_prefix = "weft-inspector-";

    class Subject : public ListHook<Inspector> {
    public:
        /// A JSON value. It is called on the inspector's thread, and may throw `std::bad_alloc`.
        virtual std::string inspect() = 0;

    protected:
        ~Subject() = default;
    };

    /// Keeps a subject known for its lifetime. Its end waits for a call that is under way.
    class Registration {
    public:
        /// Throws `ucs::Error`.
        explicit Registration(Subject& subject);
        ~Registration();
        Registration(const Registration&) = delete;
        Registration& operator=(const Registration&) = delete;

    private:
        std::shared_ptr<Inspector> inspector_;
        Subject& subject_;
    };

    Inspector();
    ~Inspector();

private:
    void run() noexcept;
    void answer(int socket);

    std::uint64_t process_;
    Fd socket_;
    std::mutex mutex_;
    List<Subject, Inspector> subjects_;
    std::thread thread_;
};

} // namespace weft::ucs
