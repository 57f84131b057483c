#pragma once

#include "ucs/config/source.hpp"
#include "ucs/config/table_base.hpp"

#include <chrono>
#include <optional>
#include <vector>

namespace weft::ucp {

/// How the data of a rendezvous moves.
enum class Scheme {
    automatic,
    read,     ///< the receiver copies it alone
    assisted, ///< both sides copy a part
    messages, ///< the sender sends fragments
};

/// Who does the atomics on the memory that a context maps.
enum class AtomicMode { cpu, device };

constexpr unsigned most_rails = 16;

/// The protocol layer's settings.
struct Settings {
    ucs::config::Threshold rendezvous_from;
    Scheme scheme = Scheme::automatic;
    AtomicMode atomics = AtomicMode::cpu;
    std::size_t unexpected_limit = 0;
    unsigned max_rails = 1;
    bool failover = false;
    std::chrono::nanoseconds failover_timeout{};
    unsigned quota = 0;
    unsigned collective_segments = 0;
    std::optional<bool> yield;
    std::optional<bool> progress_thread;
    bool proto_info = false;
    bool inspect = false;
    bool find_memory_types = false;

    /// Throws `ucs::Error` on a bad value.
    static Settings read(const ucs::config::Source& source);
};

/// Every table of settings in the library.
std::vector<const ucs::config::TableBase*> all_settings();

/// Reads the environment and the files, refuses bad values, warns of unknown names, and sets up
/// logging. Throws `ucs::Error`.
ucs::config::Source load_settings(std::string_view prefix = {}, std::string_view filename = {});

/// Throws `ucs::Error` on an unknown name or a bad value, and then has changed nothing.
void modify_setting(ucs::config::Source& source, std::string_view name, std::string_view value);

} // namespace weft::ucp
