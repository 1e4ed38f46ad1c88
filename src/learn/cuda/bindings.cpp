// The bindings that tch lacks. They only forward calls, and need no CUDA header.
#include <ATen/Context.h>
#include <ATen/DeviceAccelerator.h>
#include <ATen/ops/convolution_backward.h>
#include <ATen/ops/empty.h>
#include <c10/core/Event.h>

#include "../attempt.h"

namespace {
c10::impl::VirtualGuardImpl cuda() { return c10::impl::VirtualGuardImpl(c10::kCUDA); }
}  // namespace

extern "C" {
using Function = size_t (*)(size_t, size_t, size_t, size_t);

const char* towerctl_call(Function function, const size_t* words, size_t* result) noexcept {
    return attempt([&] { *result = function(words[0], words[1], words[2], words[3]); });
}

const char* towerctl_use_new_stream(int8_t index) noexcept {
    return attempt([&] {
        c10::Device device(c10::kCUDA, index);
        cuda().setDevice(device);
        cuda().exchangeStream(cuda().getNewStream(device));
    });
}

// Changes to this thread's other stream. If it `waits`, that first lets the present one catch up.
const char* towerctl_swap_streams(int8_t index, bool waits) noexcept {
    return attempt([&] {
        thread_local c10::Stream other = cuda().getNewStream(c10::Device(c10::kCUDA, index));
        c10::Stream present = cuda().exchangeStream(other);
        if (waits) {
            c10::Event event(c10::kCUDA);
            event.record(present);
            event.block(other);
        }
        other = present;
    });
}

const char* towerctl_use_deterministic_cudnn() noexcept {
    return attempt([] { at::globalContext().setDeterministicCuDNN(true); });
}

const char* towerctl_empty_cache() noexcept { return attempt(at::accelerator::emptyCache); }

const char* towerctl_pinned_bytes(int64_t count, at::Tensor** result) noexcept {
    return attempt([&] {
        *result = new at::Tensor(at::empty({count}, at::dtype(at::kByte).pinned_memory(true)));
    });
}

// Of a 3x3 convolution that keeps the image's size.
const char* towerctl_filter_gradient(const at::Tensor* of_output, const at::Tensor* image,
                                     const at::Tensor* filter, at::Tensor** result) noexcept {
    return attempt([&] {
        *result = new at::Tensor(std::get<1>(
            at::convolution_backward(*of_output, *image, *filter, std::nullopt, {1, 1}, {1, 1},
                                     {1, 1}, false, {0, 0}, 1, {false, true, false})));
    });
}

const char* towerctl_record_event(int8_t index, c10::Event** result) noexcept {
    return attempt([&] {
        c10::Event event(c10::kCUDA);
        event.record(cuda().getStream(c10::Device(c10::kCUDA, index)));
        *result = new c10::Event(std::move(event));
    });
}

const char* towerctl_wait_for_event(const c10::Event* event) noexcept {
    return attempt([&] { event->synchronize(); });
}

void towerctl_free_event(c10::Event* event) noexcept { delete event; }
}
