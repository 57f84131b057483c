#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

namespace weft::ucs {

enum class SysvId : std::int32_t {};

/// An attached System V segment. It is marked for removal from birth, so the kernel frees it with
/// its last attachment, however the processes end. Only its owner's user can attach it.
class SysvMapping {
public:
    /// Both throw `ucs::Error`. New memory is zeroed, and takes room only once it is touched. With
    /// `fixed`, it replaces whatever is there.
    static SysvMapping create(std::size_t size, void* fixed = nullptr);
    static SysvMapping attach(SysvId id);

    /// Whether any process still has the segment attached.
    static bool exists(SysvId id) noexcept;

    SysvMapping(SysvMapping&& other) noexcept
        : id_(other.id_), base_(std::exchange(other.base_, nullptr)), size_(other.size_) {}
    SysvMapping& operator=(SysvMapping&&) = delete;
    ~SysvMapping();

    SysvId id() const noexcept { return id_; }
    std::byte* base() const noexcept { return base_; }
    std::size_t size() const noexcept { return size_; }

private:
    SysvMapping(SysvId id, void* base, std::size_t size) noexcept
        : id_(id), base_(static_cast<std::byte*>(base)), size_(size) {}

    SysvId id_;
    std::byte* base_;
    std::size_t size_;
};

/// A one-page segment that only its creator ever attaches, so that it exists exactly as long as
/// its owner does. Peers ask the kernel about it to learn whether the owner is alive. That works
/// across PID namespaces, takes no descriptor, and doesn't mistake a stopped process for a dead
/// one. The page holds the owner's cookie, by which a peer proves that a PID names this process.
class LifeToken {
public:
    explicit LifeToken(std::uint64_t cookie);

    SysvId id() const noexcept { return page_.id(); }
    const void* cookie_address() const noexcept { return page_.base(); }

private:
    SysvMapping page_;
};

} // namespace weft::ucs
