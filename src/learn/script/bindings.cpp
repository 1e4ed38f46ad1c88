// The bindings that tch lacks. They only forward calls, and mod.rs holds the logic.
#include <torch/csrc/jit/api/module.h>

#include "../attempt.h"

using torch::jit::Module;

extern "C" {
const char* towerctl_add_buffer(Module* module, const char* name, const at::Tensor* tensor) noexcept {
    return attempt([&] { module->register_buffer(name, *tensor); });
}

const char* towerctl_add_flag(Module* module, const char* name, bool value) noexcept {
    return attempt([&] { module->register_attribute(name, c10::BoolType::get(), value); });
}

const char* towerctl_define(Module* module, const char* source) noexcept {
    return attempt([&] { module->define(source); });
}
}
