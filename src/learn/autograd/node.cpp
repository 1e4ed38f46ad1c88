// The bindings that tch lacks. They only forward calls, and mod.rs holds the logic.
#include <torch/csrc/autograd/function.h>

using torch::autograd::variable_list;

// Appends a gradient for each input to `results`. Returns null, or why it could not.
using Backward = const char* (*)(void* state, at::Tensor* output_gradient, variable_list* results);
using Drop = void (*)(void* state);

namespace {
struct RustNode final : torch::autograd::Node {
    std::unique_ptr<void, Drop> state;
    Backward backward;

    RustNode(void* state, Backward backward, Drop drop) : state(state, drop), backward(backward) {}

    variable_list apply(variable_list&& gradients) override {
        variable_list results;
        const char* failure = backward(state.get(), &gradients[0], &results);
        TORCH_CHECK(!failure, failure);
        return results;
    }
};
}  // namespace

extern "C" bool towerctl_is_grad_enabled() noexcept { return at::GradMode::is_enabled(); }

extern "C" void towerctl_push_gradient(variable_list* results, const at::Tensor* gradient) noexcept {
    results->push_back(*gradient);
}

extern "C" void towerctl_set_backward(const at::Tensor* output, const at::Tensor* const* inputs,
                                      size_t count, void* state, Backward backward,
                                      Drop drop) noexcept {
    auto node = std::make_shared<RustNode>(state, backward, drop);
    for (size_t index = 0; index < count; index++) {
        node->add_next_edge(torch::autograd::impl::gradient_edge(*inputs[index]));
    }
    torch::autograd::create_gradient_edge(const_cast<at::Tensor&>(*output), std::move(node));
}
