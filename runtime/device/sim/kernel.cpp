#include "runtime/device/sim/kernel.hpp"

#include "runtime/binaries.hpp"
#include "runtime/device/sim/hooks.hpp"
#include "runtime/device/sim/machine.hpp"
#include "runtime/linker/link.hpp"
#include "runtime/user/registry.hpp"

namespace rudajit::sim {
namespace {

constexpr std::string_view shared_variable_prefix = "__emutls_v.";
constexpr std::size_t gap_bytes = 64;

/// What every `extern __shared__` array is bound to.
const SharedVariable dynamic_shared{};

void* address_of_shared(Thread& thread, const SharedVariable* variable) {
  const Kernel& kernel = thread.grid->kernel;
  return thread.block->shared + (variable == &dynamic_shared ? kernel.dynamic_shared_offset : variable->offset);
}

Imports all_imports() {
  Imports imports{{"__emutls_get_address", hook<address_of_shared>},
                  {"rj_sim_line", static_cast<const void*>(&calling_line)}};
  for (const Imports& part :
       {memory_calls(), grid_calls(), barrier_calls(), warp_calls(), pipeline_calls(), mma_calls(), wgmma_calls()}) {
    imports.insert(imports.end(), part.begin(), part.end());
  }
  imports.insert(imports.end(), host_imports().begin(), host_imports().end());
  imports.emplace_back("__emutls_v.*", &dynamic_shared);
  return imports;
}

}  // namespace

Kernel load_kernel(const Variant& variant) {
  const Binary object = obtain_binary(variant);
  const LinkedObject linked = link_object(variant, object.code, all_imports());
  Kernel kernel;
  if (variant.kernel->user != nullptr) kernel.signature = signature_in(object.code);
  kernel.exported = *static_cast<const Export*>(linked.symbols.at("rj_sim_kernel"));
  for (const auto& [name, section] : linked.sections) kernel.sections.push_back(section);

  std::size_t end = shared_alignment;
  for (const auto& [name, address] : linked.symbols) {
    if (!name.starts_with(shared_variable_prefix)) continue;
    auto* variable = static_cast<SharedVariable*>(address);
    variable->offset = round_up(end, variable->alignment);
    end = variable->offset + variable->bytes + gap_bytes;
    kernel.static_shared_bytes += static_cast<int>(variable->bytes);
    kernel.shared_variables.push_back(variable);
  }
  kernel.dynamic_shared_offset = round_up(end, shared_alignment);
  return kernel;
}

}  // namespace rudajit::sim
