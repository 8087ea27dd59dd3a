// Loads the host compiler's objects.
#pragma once

#include <span>
#include <string_view>

#include "codegen/variant.hpp"
#include "runtime/linker/module.hpp"

namespace rudajit {

/// All that a host kernel may call: what compilers emit unasked, and some of libm.
std::span<const Import> host_imports();

/// Links the variant's object against `imports` alone, never the process. Throws Error, naming what is missing.
LinkedObject link_object(const Variant& variant, std::string_view object, std::span<const Import> imports);

}  // namespace rudajit
