#include "tools/info/profile.hpp"

#include "ucs/error.hpp"

#include <filesystem>
#include <fstream>
#include <map>

namespace weft::info {

namespace {

/// Reads a profile's summary and skips its events, which may not fit in memory.
Json read_summary(const std::string& path) {
    std::ifstream file(path);
    if (!file)
        throw ucs::Error(UCS_ERR_INVALID_PARAM, "can't open {}: {}", ucs::quoted(path),
                         ucs::errno_text(errno));
    return Json::parse(file, [](int depth, Json::parse_event_t event, const Json& parsed) {
        return depth != 1 || event != Json::parse_event_t::key || parsed != "traceEvents";
    });
}

void add_up(Json& sum, const Json& entry, std::initializer_list<const char*> keys) {
    const Json before = std::exchange(sum, entry);
    for (const char* key : keys)
        sum[key] = entry.at(key).get<std::uint64_t>() +
                   (before.is_null() ? 0 : before[key].get<std::uint64_t>());
}

} // namespace

Json profile(std::span<const std::string> paths) {
    std::map<std::string, Json> steps;
    std::map<std::uint64_t, Json> sizes;
    std::uint64_t dropped = 0;
    for (const std::string& path : paths) {
        const auto not_a_profile = [&] {
            return ucs::Error(UCS_ERR_INVALID_PARAM,
                              "{} is not a whole profile; give a file that WEFT_PROFILE named, "
                              "once its process has ended",
                              ucs::quoted(path));
        };
        if (std::error_code error; std::filesystem::is_regular_file(path, error) &&
                                   std::filesystem::is_empty(path, error)) {
            std::fprintf(stderr, "weft_info: %s is empty; its process has recorded nothing yet\n",
                         ucs::quoted(path).c_str());
            continue;
        }
        try {
            const Json file = read_summary(path);
            dropped += file.at("droppedEvents").get<std::uint64_t>();
            for (const Json& step : file.at("summary"))
                add_up(steps[step.at("step")], step, {"count", "bytes", "ns", "own_ns"});
            for (const Json& range : file.at("messageSizes"))
                add_up(sizes[range.at("first")], range, {"count"});
        } catch (const Json::exception&) {
            throw not_a_profile();
        } catch (const std::ios::failure&) {
            throw not_a_profile();
        }
    }
    std::multimap<std::uint64_t, Json, std::greater<>> by_time;
    for (const auto& [name, step] : steps)
        by_time.emplace(step["own_ns"], step);
    Json all{{"files", paths.size()},
             {"dropped_events", dropped},
             {"steps", Json::array()},
             {"message_sizes", Json::array()}};
    for (const auto& [time, step] : by_time)
        all["steps"].push_back(step);
    for (const auto& [first, range] : sizes)
        all["message_sizes"].push_back(range);
    return all;
}

} // namespace weft::info
