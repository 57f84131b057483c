// The settings, and the file that belongs to a process's record.

#include "ucs/clock.hpp"
#include "ucs/config/table.hpp"
#include "ucs/host.hpp"
#include "ucs/log.hpp"
#include "ucs/profile/record.hpp"
#include "ucs/thread.hpp"

#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <mutex>

namespace weft::ucs::profile {

namespace {

struct ProfileSettings {
    std::string file;
    unsigned events;
};

const config::Table<ProfileSettings>& profile_table() {
    static const config::Table<ProfileSettings> table{
        "Profiling",
        "",
        {
            config::path("PROFILE", &ProfileSettings::file, "",
                         "Record calls and protocol steps, and write them to this file for "
                         "Perfetto and weft_info --profile. %h stands for the host and %p for the "
                         "process id."),
            config::count("PROFILE_EVENTS", &ProfileSettings::events, "262144",
                          "How many of the latest events the trace keeps, at 40 bytes each. The "
                          "summary covers them all.",
                          {1, 1U << 28}),
        }};
    return table;
}

/// The process's record and its file. It is never destroyed, since threads may still be recording
/// during exit.
struct Session {
    explicit Session(std::size_t events) : record(events) {}

    Record record;
    std::uint64_t process = process_id();
    std::string path;
    Fd file;
    std::mutex saving;
    std::atomic<bool> is_exiting = false;
    std::optional<std::uint64_t> saved; ///< the count of events at the last save
};

constinit std::atomic<Session*> current_session{nullptr};

Session* own_session() {
    Session* session = current_session;
    return session != nullptr && session->process == process_id() ? session : nullptr;
}

/// Opens, locks and empties the file. Returns false if another process is profiling to it.
bool claim_file(Session& session, const config::Source& source) {
    session.file =
        Fd(::open(session.path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY, 0666));
    if (!session.file)
        throw Error(
            UCS_ERR_INVALID_PARAM, "{}: cannot open {}: {}; expected a file that can be written",
            source.find_trusted("PROFILE")->cite(), ucs::quoted(session.path), errno_text(errno));
    struct stat kind {};
    if (::fstat(session.file.get(), &kind) == 0 && !S_ISREG(kind.st_mode))
        return true;
    if (::flock(session.file.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return false;
    // If this process is killed, an earlier one's profile must not pass for its own.
    return ::ftruncate(session.file.get(), 0) == 0;
}

/// Zeroes the totals that a forked child has inherited.
void forget_totals(Record& inherited) noexcept {
    for (Step* step = inherited.steps; step != nullptr; step = step->next)
        step->count = step->bytes = step->nanoseconds = step->own_nanoseconds = 0;
}

// A copy takes at most a twentieth of one CPU.
constexpr Duration shortest_pause = std::chrono::milliseconds(250);
constexpr int pause_per_writing_time = 20;

/// Puts a new file in the old one's place, so that a signal at any moment leaves a whole profile.
/// Gives zero or an `errno`.
int replace_file(Session& session) {
    const std::string draft = session.path + ".part";
    struct stat old {};
    ::fstat(session.file.get(), &old);
    ::unlink(draft.c_str());
    Fd file(::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, old.st_mode & 0777));
    if (!file)
        return errno;
    ::flock(file.get(), LOCK_EX | LOCK_NB);
    int error = write_trace(session.record, file.get());
    if (error == 0 && ::rename(draft.c_str(), session.path.c_str()) != 0)
        error = errno;
    if (error == 0)
        session.file = std::move(file);
    else
        ::unlink(draft.c_str());
    return error;
}

/// The library installs no signal handler, so the file is kept up to date while the process runs.
void keep_saving(Session& session) noexcept try {
    for (Duration pause = shortest_pause;;) {
        std::this_thread::sleep_for(pause);
        const std::lock_guard lock(session.saving);
        const std::uint64_t count = session.record.count;
        if (session.is_exiting || session.saved == count)
            continue;
        const Time start = now();
        if (const int error = replace_file(session))
            throw Error(UCS_ERR_IO_ERROR, "{}", errno_text(error));
        session.saved = count;
        pause = std::max(shortest_pause, (now() - start) * pause_per_writing_time);
    }
} catch (const std::exception& error) {
    WEFT_LOG(warn, "the profile {} will be written only when this process exits: {}",
             ucs::quoted(session.path), error.what());
}

void start_saving(Session& session) {
    const std::unique_ptr<char, void (*)(void*)> real(::realpath(session.path.c_str(), nullptr),
                                                      std::free);
    // A name such as /dev/stdout may lead to a file that something else writes to as well.
    struct stat kind {};
    if (!real || ::lstat(session.path.c_str(), &kind) != 0 || !S_ISREG(kind.st_mode))
        return;
    session.path = real.get(); // The program may change its folder.
    start_thread("weft-profile", [&session] { keep_saving(session); }).detach();
}

[[gnu::destructor]] void save_at_exit() noexcept {
    if (Session* session = own_session())
        session->is_exiting = true;
    save();
}

} // namespace

void configure(const config::Source& source) {
    const ProfileSettings settings = profile_table().read(source);
    // A setuid program must not write to a file of its caller's choice.
    if (settings.file.empty() || ::getauxval(AT_SECURE) != 0)
        return;
    static std::mutex starting;
    const std::lock_guard lock(starting);
    if (own_session() != nullptr)
        return;
    auto session = std::make_unique<Session>(settings.events);
    session->path = fill_in_process(settings.file);
    if (!claim_file(*session, source)) {
        const std::string taken = session->path;
        session->path += fill_in_process(".%h.%p");
        claim_file(*session, source);
        WEFT_LOG(warn,
                 "another process is profiling to {}, so this one uses {}; put %h and %p in "
                 "WEFT_PROFILE",
                 ucs::quoted(taken), ucs::quoted(session->path));
    }
    start_saving(*session);
    if (Record* inherited = current_record)
        forget_totals(*inherited);
    current_record = &session->record;
    current_session = session.release();
    set_slow_path_reason(SlowPathReason::profile, true);
}

void save() noexcept {
    try {
        Session* session = own_session();
        if (session == nullptr)
            return;
        const std::lock_guard lock(session->saving);
        const std::uint64_t count = session->record.count;
        if (std::exchange(session->saved, count) == count)
            return;
        if (const int error = write_trace(session->record, session->file.get()))
            WEFT_LOG(error, "cannot write the profile to {}: {}; choose another WEFT_PROFILE",
                     ucs::quoted(session->path), errno_text(error));
    } catch (const std::exception& error) {
        WEFT_LOG(error, "cannot write the profile: {}", error.what());
    }
}

const config::TableBase& settings_table() {
    return profile_table();
}

} // namespace weft::ucs::profile
