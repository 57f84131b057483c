#include "ucs/bytes.hpp"
#include "ucs/fd.hpp"
#include "ucs/host.hpp"
#include "ucs/profile/record.hpp"

#include <unistd.h>

#include <map>

namespace weft::ucs::profile {

namespace {

/// Writes a file in pieces, so that memory stays bounded.
class TraceFile {
public:
    explicit TraceFile(int fd) noexcept : fd_(fd) {
        // Seeking and truncating fail on a pipe, where they are not needed.
        if (::lseek(fd, 0, SEEK_SET) == 0 && ::ftruncate(fd, 0) != 0 && errno != EINVAL)
            error_ = errno;
    }

    template <class... Args>
    void add(FormatString<Args...> text, Args&&... args) {
        pending_ += ucs::format(text, std::forward<Args>(args)...);
        if (pending_.size() >= 64 * KiB)
            flush();
    }

    int flush() noexcept {
        if (error_ == 0)
            error_ = write_all(fd_, pending_);
        pending_.clear();
        return error_;
    }

private:
    int fd_;
    int error_ = 0;
    std::string pending_;
};

const char* name_of(Category category) noexcept {
    return std::array{"call", "call", "protocol", "pack",
                      "staging"}[static_cast<std::size_t>(category)];
}

void add_events(TraceFile& file, const Record& record, std::uint64_t first, std::uint64_t end) {
    const pid_t process = ::getpid();
    file.add(
        R"({{"name":"process_name","ph":"M","pid":{},"args":{{"name":{}}}}})", process,
        json_string(ucs::format("{} on {}", program_invocation_short_name, short_host_name())));
    for (std::uint64_t index = first; index != end; ++index) {
        const Event& event = record.events[index % record.events.size()];
        const Step* step = event.step;
        if (step == nullptr)
            continue;
        const std::uint64_t start = event.start;
        const std::uint64_t duration = event.duration;
        file.add(",\n"
                 R"({{"name":"{}","cat":"{}","ph":"X","pid":{},"tid":{},"ts":{}.{:03},)"
                 R"("dur":{}.{:03},"args":{{"bytes":{}}}}})",
                 step->name, name_of(step->category), process, event.thread.load(), start / 1000,
                 start % 1000, duration / 1000, duration % 1000, event.bytes.load());
    }
}

void add_summary(TraceFile& file, const Record& record) {
    struct Totals {
        Category category;
        std::uint64_t count, bytes, time, own_time;
    };
    std::map<std::string_view, Totals> by_name;
    for (const Step* step = record.steps; step != nullptr; step = step->next) {
        Totals& totals = by_name[step->name];
        totals = {step->category, totals.count + step->count, totals.bytes + step->bytes,
                  totals.time + step->nanoseconds, totals.own_time + step->own_nanoseconds};
    }
    const char* gap = "";
    for (const auto& [name, totals] : by_name)
        file.add(R"({}{{"step":"{}","category":"{}","count":{},"bytes":{},"ns":{},"own_ns":{}}})",
                 std::exchange(gap, ",\n"), name, name_of(totals.category), totals.count,
                 totals.bytes, totals.time, totals.own_time);
}

void add_sizes(TraceFile& file, const Record& record) {
    const char* gap = "";
    for (std::size_t bits = 0; bits < record.sizes.size(); ++bits) {
        const std::uint64_t first = bits == 0 ? 0 : std::uint64_t{1} << (bits - 1);
        if (const std::uint64_t count = record.sizes[bits]; count != 0)
            file.add(R"({}{{"first":{},"last":{},"count":{}}})", std::exchange(gap, ",\n"), first,
                     bits == 0 ? 0 : 2 * first - 1, count);
    }
}

} // namespace

// The events come first, since some viewers recognise the format only by that.
int write_trace(const Record& record, int fd) {
    const std::uint64_t end = record.count;
    const std::uint64_t first = end - std::min<std::uint64_t>(end, record.events.size());
    TraceFile file(fd);
    file.add("{{\"traceEvents\":[\n");
    add_events(file, record, first, end);
    file.add("\n],\n\"displayTimeUnit\":\"ns\",\n\"droppedEvents\":{},\n\"summary\":[\n", first);
    add_summary(file, record);
    file.add("\n],\n\"messageSizes\":[\n");
    add_sizes(file, record);
    file.add("\n]}}\n");
    return file.flush();
}

} // namespace weft::ucs::profile
