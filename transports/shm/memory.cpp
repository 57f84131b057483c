#include "transports/shm/memory.hpp"

#include "ucs/host.hpp"
#include "ucs/log.hpp"

#include <sys/mman.h>

namespace weft::shm {

struct RegionKey {
    std::uint64_t process;
    std::uint64_t registry;
    std::uint64_t open_state; ///< random, so that no other table or later region has it
    ucs::SysvId table;
    ucs::SysvId segment;
    std::uint64_t word;
};

namespace {

using Word = std::atomic<std::uint64_t>;

constexpr std::uint32_t table_words = 1U << 20;
constexpr ucs::SysvId no_segment{-1};

Word& word_of(const ucs::SysvMapping& table, std::size_t index) noexcept {
    return reinterpret_cast<Word*>(table.base())[index];
}

void note_fallback(const ucs::Error& error) {
    WEFT_LOG(diag, "peers on this host will reach some mapped memory more slowly: {}",
             error.what());
}

} // namespace

class MemoryRegistry::Region final : public uct::Registration {
public:
    Region(MemoryRegistry& registry, std::span<std::byte> memory, std::uint32_t word,
           std::optional<ucs::SysvMapping> segment) noexcept
        : registry_(registry), memory_(memory),
          segment_(std::move(segment)), key_{ucs::process_id(),
                                             registry.id_,
                                             ucs::random_id(),
                                             registry.table_->id(),
                                             segment_ ? segment_->id() : no_segment,
                                             word} {
        word_of(*registry_.table_, key_.word).store(key_.open_state, std::memory_order_release);
    }

    ~Region() override {
        word_of(*registry_.table_, key_.word).store(0);
        // Peers that keep their keys must not keep the pages.
        if (segment_)
            ::madvise(segment_->base(), segment_->size(), MADV_REMOVE);
        const std::lock_guard lock(registry_.mutex_);
        registry_.free_words_.push_back(static_cast<std::uint32_t>(key_.word));
    }

    std::span<std::byte> memory() const noexcept override { return memory_; }
    ucs::Bytes key() const noexcept override { return ucs::bytes_of(key_); }

private:
    MemoryRegistry& registry_;
    std::span<std::byte> memory_;
    std::optional<ucs::SysvMapping> segment_;
    RegionKey key_;
};

std::unique_ptr<uct::Registration> MemoryRegistry::add(std::span<std::byte> memory) {
    return add(memory, std::nullopt);
}

std::unique_ptr<uct::Registration> MemoryRegistry::allocate(std::size_t length, void* fixed) {
    std::optional<ucs::SysvMapping> segment;
    try {
        segment.emplace(ucs::SysvMapping::create(length, fixed));
    } catch (const ucs::Error& error) {
        note_fallback(error);
        return nullptr;
    }
    const std::span memory(segment->base(), length);
    return add(memory, std::move(segment));
}

std::unique_ptr<uct::Registration> MemoryRegistry::add(std::span<std::byte> memory,
                                                       std::optional<ucs::SysvMapping> segment) {
    const std::lock_guard lock(mutex_);
    try {
        if (!table_)
            table_.emplace(ucs::SysvMapping::create(table_words * sizeof(Word)));
    } catch (const ucs::Error& error) {
        note_fallback(error);
        return nullptr;
    }
    if (free_words_.empty()) {
        if (words_used_ == table_words)
            return nullptr;
        // Room for every word, so that giving one back can't fail.
        if (free_words_.capacity() <= words_used_)
            free_words_.reserve(2 * words_used_ + 16);
        free_words_.push_back(words_used_++);
    }
    auto region = std::make_unique<Region>(*this, memory, free_words_.back(), std::move(segment));
    free_words_.pop_back();
    return region;
}

uct::RemoteMemory PeerMemory::open(ucs::Bytes packed, const PortCard& peer, std::uint64_t address,
                                   std::size_t length) {
    const std::optional<RegionKey> key = ucs::read_as<RegionKey>(packed);
    if (!key || key->process != peer.process || key->word >= table_words)
        return {};
    const std::shared_ptr<ucs::SysvMapping> table = attach(key->table);
    if (!table || table->size() != table_words * sizeof(Word))
        return {};
    last_table_ = table;

    uct::RemoteMemory memory{.state = &word_of(*table, key->word),
                             .open_state = key->open_state,
                             .is_known_to_peer = key->registry == peer.registry,
                             .keep_state = table};
    if (key->process == ucs::process_id()) {
        memory.mapped = reinterpret_cast<std::byte*>(address);
    } else if (key->segment != no_segment) {
        // While the region is open, its owner has the segment attached and its id can't be reused.
        const std::shared_ptr<ucs::SysvMapping> segment = attach(key->segment);
        if (segment && segment->size() >= length && memory.is_open()) {
            memory.mapped = segment->base();
            memory.keep_mapped = segment;
        }
    }
    return memory;
}

std::shared_ptr<ucs::SysvMapping> PeerMemory::attach(ucs::SysvId id) {
    if (attached_.size() >= sweep_at_) {
        std::erase_if(attached_, [](const auto& entry) { return entry.second.expired(); });
        sweep_at_ = 2 * attached_.size() + 16;
    }
    std::weak_ptr<ucs::SysvMapping>& known = attached_[id];
    std::shared_ptr<ucs::SysvMapping> mapping = known.lock();
    try {
        if (!mapping)
            known = mapping = std::make_shared<ucs::SysvMapping>(ucs::SysvMapping::attach(id));
    } catch (const ucs::Error& error) {
        WEFT_LOG(debug, "a peer's memory can't be mapped: {}", error.what());
    }
    return mapping;
}

} // namespace weft::shm
