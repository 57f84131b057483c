#include "uct/registration_cache.hpp"

#include "ucs/config/table.hpp"
#include "ucs/host.hpp"
#include "ucs/log.hpp"

#include <algorithm>

namespace weft::uct {

namespace {

const ucs::config::Table<CacheSettings>& cache_table() {
    namespace config = ucs::config;
    static const config::Table<CacheSettings> table{
        "Registration cache",
        "RCACHE_",
        {
            config::ternary(
                "ENABLE", &CacheSettings::enabled, "try",
                "Keep buffers pinned for a network device between transfers. It needs "
                "userfaultfd; with y, its absence gets a warning. With auto, it is off where "
                "it would keep a GPU or a forked child from the buffers."),
            config::count("MAX_REGIONS", &CacheSettings::max_regions, "4096",
                          "Buffers that a process keeps pinned."),
            config::size("MAX_SIZE", &CacheSettings::max_size, "8G",
                         "Bytes that a process keeps pinned, and at most half of `ulimit -l`."),
        }};
    return table;
}

} // namespace

CacheSettings CacheSettings::read(const ucs::config::Source& source) {
    return cache_table().read(source);
}

const ucs::config::TableBase& CacheSettings::table() {
    return cache_table();
}

RegistrationCache& RegistrationCache::of_process() {
    // A forked child has neither the pins nor the monitor's thread, and starts afresh.
    struct Instance {
        std::uint64_t process;
        const Instance* inherited;
        RegistrationCache cache;
    };
    static std::mutex mutex;
    static Instance* instance = nullptr;
    const std::lock_guard lock(mutex);
    if (instance == nullptr || instance->process != ucs::process_id())
        instance = new Instance{ucs::process_id(), instance};
    return instance->cache;
}

std::string RegistrationCache::problem() const {
    return monitor_.problem() == 0
               ? std::string()
               : ucs::format("userfaultfd is not available ({}); it needs Linux 5.11, or 6.10 on "
                             "aarch64, and a container's filter must allow it",
                             ucs::errno_text(monitor_.problem()));
}

std::shared_ptr<Pin> RegistrationCache::acquire(Pinner& pinner, std::span<std::byte> bytes,
                                                const CacheSettings& limits) {
    const std::lock_guard lock(mutex_);
    Pages pages = Pages::around(bytes);
    apply_changes();
    if (find(pages) != nullptr) {
        if (!monitor_.vouches_for(pages.begin))
            invalidate(pages);
        apply_changes();
    }
    if (Entry* entry = find(pages)) {
        by_age_.push_back(*entry);
        for (const auto& [owner, pin] : entry->pins) {
            if (owner == &pinner) {
                ++pinner.hits;
                return pin;
            }
        }
        pages = entry->pages;
    }

    ++pinner.misses;
    const bool fits = pages.size() <= limits.max_size && limits.max_regions != 0;
    while (fits && !by_age_.empty() &&
           (size_ + pages.size() > limits.max_size ||
            (entries_.size() >= limits.max_regions && find(pages) == nullptr)))
        evict(by_age_.front());
    if (find(pages) == nullptr)
        pages = Pages::around(bytes);
    std::shared_ptr<Pin> pin = pinner.pin(pages);
    if (!pin && errno == ENOMEM && evict_all())
        pin = pinner.pin(pages = Pages::around(bytes));
    Entry* entry = find(pages);
    if (!pin || !fits)
        return pin;
    if (const std::optional<Pages> mappings =
            entry == nullptr ? monitor_.watch(pages) : std::nullopt)
        entry = &insert(pages, *mappings);
    if (entry != nullptr) {
        entry->pins.emplace_back(&pinner, pin);
        size_ += pages.size();
    }
    return pin;
}

RegistrationCache::Entry* RegistrationCache::find(Pages pages) noexcept {
    auto after = entries_.upper_bound(pages.begin);
    if (after == entries_.begin())
        return nullptr;
    Entry& entry = (--after)->second;
    return entry.pages.end >= pages.end ? &entry : nullptr;
}

bool RegistrationCache::has_entry_in(Pages pages) const noexcept {
    const auto after = entries_.lower_bound(pages.end);
    return after != entries_.begin() && std::prev(after)->second.pages.end > pages.begin;
}

RegistrationCache::Entry& RegistrationCache::insert(Pages pages, Pages mappings) {
    auto next = entries_.lower_bound(pages.begin);
    while (next != entries_.end() && next->second.pages.end <= pages.end)
        next = erase(next);
    Entry& entry = entries_.try_emplace(next, pages.begin)->second;
    entry.pages = pages;
    entry.mappings = mappings;
    by_age_.push_new(entry);
    return entry;
}

void RegistrationCache::apply_changes() noexcept {
    UnmapMonitor::Log room;
    for (const Pages& pages : monitor_.take_changes(room))
        invalidate(pages);
}

void RegistrationCache::invalidate(Pages pages) noexcept {
    for (auto after = entries_.lower_bound(pages.end);
         after != entries_.begin() && std::prev(after)->second.pages.end > pages.begin;)
        erase(std::prev(after)); // What is mapped there now may be another watcher's.
}

void RegistrationCache::evict(Entry& entry) noexcept {
    const Pages pages = entry.pages;
    const Pages watched = entry.mappings;
    erase(entries_.find(pages.begin));
    if (has_entry_in(watched))
        return;
    // The mappings may have grown since, or merged with watched neighbours.
    if (const std::optional<Pages> mappings = pages.whole_mappings();
        mappings && !has_entry_in(*mappings))
        monitor_.unwatch(*mappings);
}

bool RegistrationCache::evict_all() noexcept {
    const bool any = !by_age_.empty();
    while (Entry* entry = by_age_.first())
        evict(*entry);
    return any;
}

RegistrationCache::Entries::iterator RegistrationCache::erase(Entries::iterator entry) noexcept {
    entry->second.unlink();
    size_ -= entry->second.pages.size() * entry->second.pins.size();
    return entries_.erase(entry);
}

void RegistrationCache::sweep() noexcept {
    // Whoever holds the lock sweeps too, and may be pinning for a long time.
    if (const std::unique_lock lock{mutex_, std::try_to_lock})
        apply_changes();
}

bool RegistrationCache::clear() noexcept {
    const std::lock_guard lock(mutex_);
    apply_changes();
    return evict_all();
}

void RegistrationCache::forget(const Pinner& pinner) noexcept {
    const std::lock_guard lock(mutex_);
    apply_changes();
    for (auto next = entries_.begin(); next != entries_.end();) {
        Entry& entry = (next++)->second;
        size_ -= entry.pages.size() *
                 std::erase_if(entry.pins, [&](const auto& pin) { return pin.first == &pinner; });
        if (entry.pins.empty())
            evict(entry);
    }
}

CachingPinner::CachingPinner(const CacheSettings& settings, std::size_t device_regions)
    : limits_(settings) {
    if (!limits_.enabled.has_value() && gpu_needs_unwatched_memory()) {
        WEFT_LOG(diag, "buffers are pinned for each transfer, so that a GPU can still use them");
        limits_.enabled = false;
    }
    limits_.max_size = std::min(limits_.max_size, ucs::lockable_memory() / 2);
    limits_.max_regions = std::min<std::size_t>(limits_.max_regions, device_regions / 2);
}

std::shared_ptr<Pin> CachingPinner::pin_through_cache(std::span<std::byte> bytes) noexcept {
    if (limits_.enabled == false)
        return nullptr;
    try {
        if (cache_.load() == nullptr) {
            cache_ = &RegistrationCache::of_process();
            if (const std::string problem = cache_.load()->problem(); !problem.empty()) {
                const std::string text = "buffers are pinned for each transfer: " + problem;
                if (limits_.enabled)
                    ucs::log::warn_once(text);
                else
                    WEFT_LOG(diag, "{}", text);
            }
        }
        return cache_.load()->acquire(*this, bytes, limits_);
    } catch (const std::bad_alloc&) {
        return nullptr;
    }
}

void CachingPinner::explain_failure(std::string_view device, const ucs::Error& cause) {
    if (cause.status() == UCS_ERR_NO_MEMORY)
        ucs::log::warn_once(ucs::format(
            "large transfers go through bounce buffers, which is slower: {}", cause.what()));
    else
        WEFT_LOG(diag, "{} can't reach a buffer: {}", device, cause.what());
}

} // namespace weft::uct
