#pragma once

#include "ucs/slow_path.hpp"

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace weft::ucs::config {
class Source;
class TableBase;
} // namespace weft::ucs::config

/// Records where the library spends its time, for the whole process and from any thread.
namespace weft::ucs::profile {

enum class Category : unsigned char {
    call,     ///< a function of the API
    message,  ///< likewise, and its bytes count in the histogram of sizes
    protocol, ///< sending or handling one piece of a transfer
    pack,
    staging,
};

/// Something that is timed, with its totals. It has static storage. Steps may share a name.
struct Step {
    const char* name;
    Category category;

    std::atomic<std::uint64_t> count{0};
    std::atomic<std::uint64_t> bytes{0};
    std::atomic<std::uint64_t> nanoseconds{0};
    std::atomic<std::uint64_t> own_nanoseconds{0}; ///< without the steps inside it
    Step* next = nullptr;                          ///< among those that have run
};

inline bool enabled() noexcept {
    return has_slow_path_reason(SlowPathReason::profile);
}

/// Times a step until the end of its scope.
class Span {
public:
    [[gnu::always_inline]] Span(Step& step, std::size_t bytes) noexcept {
        if (enabled()) [[unlikely]]
            begin(step, bytes);
    }
    [[gnu::always_inline]] ~Span() {
        if (step_ != nullptr) [[unlikely]]
            end();
    }
    Span(const Span&) = delete;
    Span& operator=(const Span&) = delete;

    /// For a step that turned out to have nothing to do.
    void discard() noexcept { kept_ = false; }
    void set_bytes(std::size_t bytes) noexcept { bytes_ = bytes; }

    /// Sets the bytes of this thread's innermost span, if that span is an API call.
    static void set_bytes_of_call(std::size_t bytes) noexcept;

private:
    [[gnu::cold]] void begin(Step& step, std::size_t bytes) noexcept;
    [[gnu::cold]] void end() noexcept;

    Step* step_ = nullptr;

    // Set only while there is a step.
    Span* outer_;
    std::size_t bytes_;
    std::uint64_t start_;
    std::uint64_t inner_time_;
    bool kept_;
};

/// Starts recording if PROFILE is set and this process isn't yet. Throws `ucs::Error`, and then has
/// changed nothing.
void configure(const config::Source& source);

/// Brings the file up to date, if there is one. The end of the process does so too, and a thread
/// does now and then.
void save() noexcept;

const config::TableBase& settings_table();

} // namespace weft::ucs::profile

/// Declares `profiled`, a span for the rest of the scope.
#define WEFT_PROFILE(category, name, bytes)                                                        \
    static constinit ::weft::ucs::profile::Step profiled_step{                                     \
        name, ::weft::ucs::profile::Category::category};                                           \
    ::weft::ucs::profile::Span profiled(profiled_step, bytes)
