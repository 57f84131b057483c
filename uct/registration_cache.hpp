#pragma once

#include "ucs/config/table_base.hpp"
#include "ucs/error.hpp"
#include "ucs/list.hpp"
#include "uct/unmap_monitor.hpp"

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace weft::uct {

/// Memory that a device can reach, for as long as this lives.
class Pin {
public:
    virtual ~Pin() = default;
};

struct CacheSettings {
    std::optional<bool> enabled;
    unsigned max_regions = 0;
    std::size_t max_size = 0;

    /// Throws `ucs::Error` on a bad value.
    static CacheSettings read(const ucs::config::Source& source);
    static const ucs::config::TableBase& table();
};

/// One device's way into the cache. It calls `RegistrationCache::forget` before it goes.
class Pinner {
public:
    /// For writing, since a page that is pinned for reading may be replaced when it is written.
    /// Null on failure, with `errno` set.
    virtual std::shared_ptr<Pin> pin(Pages pages) noexcept = 0;

    std::atomic<std::uint64_t> hits = 0;
    std::atomic<std::uint64_t> misses = 0;

protected:
    ~Pinner() = default;
};

/// Keeps the application's buffers pinned between transfers, up to a bound, and drops the least
/// recently used first. It keeps only what its monitor can watch, so it is never stale.
///
/// A page can have one watcher, and `ulimit -l` is for the whole process, so there is one cache for
/// all devices and contexts. Any thread may use it.
class RegistrationCache {
public:
    /// Throws `std::bad_alloc`.
    static RegistrationCache& of_process();

    /// Why nothing is cached, or empty.
    std::string problem() const;

    /// A pin of at least these bytes, which outlives its place in the cache for as long as it is
    /// held. Null if they can't be pinned, with `errno` set. Throws `std::bad_alloc`.
    std::shared_ptr<Pin> acquire(Pinner& pinner, std::span<std::byte> bytes,
                                 const CacheSettings& limits);

    /// Lets go of what has been unmapped.
    void sweep() noexcept;

    /// Lets go of everything, to make room under `ulimit -l`. False if there was nothing.
    bool clear() noexcept;

    void forget(const Pinner& pinner) noexcept;

private:
    struct Entry : ucs::ListHook<> {
        Pages pages{};
        Pages mappings{}; ///< around the pages, when they were first watched
        std::vector<std::pair<const Pinner*, std::shared_ptr<Pin>>> pins;
    };

    /// By first page. Entries may overlap, but none holds another, so their ends are in order too.
    using Entries = std::map<std::uintptr_t, Entry>;

    Entry* find(Pages pages) noexcept;
    bool has_entry_in(Pages pages) const noexcept;
    Entry& insert(Pages pages, Pages mappings);
    void apply_changes() noexcept;
    void invalidate(Pages pages) noexcept;
    void evict(Entry& entry) noexcept;
    bool evict_all() noexcept;
    Entries::iterator erase(Entries::iterator entry) noexcept;

    std::mutex mutex_;
    UnmapMonitor& monitor_ = *new UnmapMonitor;
    Entries entries_;
    ucs::List<Entry> by_age_;
    std::size_t size_ = 0; ///< of all pins
};

/// A pinner that uses the process's cache from its first transfer on, if the settings allow that.
/// Its subclass calls `forget_all` before it goes. Any thread may use it.
class CachingPinner : public Pinner {
public:
    /// Null if the cache is off, or the bytes can't be pinned.
    std::shared_ptr<Pin> pin_through_cache(std::span<std::byte> bytes) noexcept;

    /// Whether pins will outlast their transfers.
    bool caches() const noexcept {
        return limits_.enabled != false && UnmapMonitor::is_available();
    }

    /// As in `RegistrationCache`.
    void sweep() noexcept {
        if (RegistrationCache* cache = cache_.load())
            cache->sweep();
    }
    bool clear_cache() noexcept { return cache_.load() != nullptr && cache_.load()->clear(); }
    void forget_all() noexcept {
        if (RegistrationCache* cache = cache_.load())
            cache->forget(*this);
    }

protected:
    /// The cache gets half of `ulimit -l`, and of the regions that the device can have. Throws
    /// `std::bad_alloc`.
    CachingPinner(const CacheSettings& settings, std::size_t device_regions);
    ~CachingPinner() = default;

    /// Says why a buffer could not be pinned at all. Throws `std::bad_alloc`.
    static void explain_failure(std::string_view device, const ucs::Error& cause);

private:
    CacheSettings limits_;
    std::atomic<RegistrationCache*> cache_ = nullptr;
};

} // namespace weft::uct
