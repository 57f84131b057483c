#include "tests/datatype/gpu.hpp"

#include "tests/datatype/driver_calls.hpp"
#include "tests/protocol/support/expect.hpp"

#include <dlfcn.h>

#include <filesystem>
#include <span>

namespace weft::test::gpu {

namespace {

// The driver compiles PTX itself, so the tests need no toolkit.
constexpr const char* kernels = R"(
.version 6.0
.target sm_50
.address_size 64

.visible .entry add(.param .u64 bytes, .param .u32 size, .param .u32 value) {
    .reg .pred %done;
    .reg .u32 %at, %size, %step, %value, %byte;
    .reg .u64 %bytes, %address;
    ld.param.u64 %bytes, [bytes];
    ld.param.u32 %size, [size];
    ld.param.u32 %value, [value];
    mov.u32 %at, %tid.x;
    mov.u32 %step, %ntid.x;
next:
    setp.ge.u32 %done, %at, %size;
    @%done ret;
    cvt.u64.u32 %address, %at;
    add.u64 %address, %address, %bytes;
    ld.u8 %byte, [%address];
    add.u32 %byte, %byte, %value;
    st.u8 [%address], %byte;
    add.u32 %at, %at, %step;
    bra next;
}

.visible .entry wait(.param .u64 bytes) {
    .reg .pred %empty, %waits;
    .reg .u32 %byte;
    .reg .u64 %bytes, %now, %deadline;
    ld.param.u64 %bytes, [bytes];
    mov.u64 %deadline, %globaltimer;
    add.u64 %deadline, %deadline, 20000000000;
again:
    ld.volatile.u8 %byte, [%bytes];
    mov.u64 %now, %globaltimer;
    setp.eq.u32 %empty, %byte, 0;
    setp.lt.and.u64 %waits, %now, %deadline, %empty;
    @%waits bra again;
    st.u8 [%bytes+1], %byte;
    ret;
}
)";

/// It lasts until the device is reset.
driver::ModuleHandle kernels_module = nullptr;

driver::DeviceHandle device() {
    static const driver::DeviceHandle started = (load(), driver::start(0));
    return started;
}

void launch(const char* name, unsigned threads, std::span<void*> arguments) {
    device();
    if (kernels_module == nullptr)
        driver::load_module(&kernels_module, kernels);
    driver::KernelHandle kernel = nullptr;
    driver::find_kernel(&kernel, kernels_module, name);
    driver::launch(kernel, 1, 1, 1, threads, 1, 1, 0, nullptr, arguments.data(), nullptr);
}

} // namespace

// Once the stand-in is loaded, it answers to the driver's name.
void load() {
    std::filesystem::path path = "libcuda.so.1";
    if (std::getenv("WEFT_TEST_GPU") == nullptr)
        path = std::filesystem::read_symlink("/proc/self/exe").parent_path() / path;
    expect(::dlopen(path.c_str(), RTLD_NOW) != nullptr, "the CUDA driver to load");
}

const stand_in::Hooks* stand_in() {
    if (std::getenv("WEFT_TEST_GPU") != nullptr)
        return nullptr;
    load();
    return static_cast<const stand_in::Hooks*>(driver::find("weft_stand_in_hooks"));
}

Allocation::Allocation(std::size_t size, Kind kind) : kind_(kind), size_(size) {
    const driver::MemoryProperties properties{.location = {.id = device()}};
    if (kind == Kind::mapped) {
        std::size_t unit = 0;
        driver::granularity(&unit, &properties, 0);
        size_ = (size + unit - 1) / unit * unit;
        driver::reserve(&address_, size_, 0, 0, 0);
    }
    allocate();
}

Allocation::~Allocation() {
    free();
    if (kind_ == Kind::mapped)
        driver::unreserve.attempt(address_, size_);
}

void Allocation::renew() {
    free();
    allocate();
}

void Allocation::allocate() {
    switch (kind_) {
    case Kind::plain: return driver::allocate(&address_, size_);
    case Kind::managed: return driver::allocate_managed(&address_, size_, driver::attach_globally);
    case Kind::pooled: driver::allocate_async(&address_, size_, nullptr); return synchronize();
    case Kind::mapped:
        const driver::MemoryProperties properties{.location = {.id = device()}};
        const driver::Access access{properties.location};
        driver::MemoryHandle memory = 0;
        driver::create(&memory, size_, &properties, 0);
        driver::map(address_, size_, 0, memory, 0);
        driver::release(memory);
        driver::set_access(address_, size_, &access, 1);
    }
}

void Allocation::free() const noexcept {
    driver::synchronize.attempt();
    if (kind_ == Kind::mapped)
        driver::unmap.attempt(address_, size_);
    else if (kind_ == Kind::pooled)
        driver::free_async.attempt(address_, nullptr);
    else
        driver::free.attempt(address_);
}

void copy(void* to, const void* from, std::size_t size) {
    device();
    driver::copy(to, from, size);
}

void synchronize() {
    device();
    driver::synchronize();
}

// A reset context starts again when it is next retained.
void reset() {
    driver::reset_context(device());
    kernels_module = nullptr;
    driver::start(0);
    driver::release_context(device());
}

void launch_add(void* bytes, std::uint32_t size, std::uint32_t value) {
    std::array<void*, 3> arguments{&bytes, &size, &value};
    launch("add", 256, arguments);
}

void launch_wait(void* two_bytes) {
    std::array<void*, 1> arguments{&two_bytes};
    launch("wait", 1, arguments);
}

} // namespace weft::test::gpu
