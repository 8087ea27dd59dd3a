// Users' kernels as templates. Equal ones are one object, which lives until the process ends, as loaded kernels do.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "codegen/user_source.hpp"
#include "codegen/variant.hpp"
#include "common/signature.hpp"

namespace rudajit {

const KernelTemplate& user_template(UserSource source);
const KernelTemplate& specialized(const KernelTemplate& kernel, const std::map<std::string, std::string>& values);

/// Whether a kernel's name on the command line or in a manifest is FILE.cu or FILE.cu:ENTRY.
bool names_user_file(std::string_view name);
/// Of such a name. A relative path starts from `folder`, and `text` stands for the file.
const KernelTemplate& user_template_named(std::string_view name, const std::filesystem::path& folder = {},
                                          const std::optional<std::string>& text = {});

/// From a cubin or an object of a user's kernel.
Signature signature_in(std::string_view binary);

}  // namespace rudajit
