#include "runtime/user/registry.hpp"

#include <cstring>
#include <mutex>
#include <set>

#include "rudajit/error.hpp"
#include "runtime/fork_guard.hpp"

namespace rudajit {
namespace {

struct Registry {
  struct Entry {
    std::string name;
    KernelTemplate kernel;
  };

  std::mutex mutex;
  std::set<UserSource> sources;
  std::map<UserKernel, Entry> kernels;

  const KernelTemplate& add(UserKernel user) {
    const auto [place, is_new] = kernels.try_emplace(std::move(user));
    Entry& entry = place->second;
    if (is_new) {
      entry.name = place->first.source->name();
      entry.kernel.name = entry.name;
      entry.kernel.cuda = true;
      entry.kernel.user = &place->first;
    }
    return entry.kernel;
  }
};

Registry& registry() {
  static auto& only = *new Registry;
  return only;
}

/// Where the path ends, or 0.
std::size_t end_of_path(std::string_view name) {
  if (name.ends_with(".cu")) return name.size();
  const std::size_t colon = name.rfind(".cu:");
  return colon == std::string_view::npos ? 0 : colon + 3;
}

}  // namespace

const KernelTemplate& user_template(UserSource source) {
  const ForkGuard guard;
  const std::scoped_lock lock(registry().mutex);
  return registry().add({&*registry().sources.insert(std::move(source)).first, {}});
}

const KernelTemplate& specialized(const KernelTemplate& kernel, const std::map<std::string, std::string>& values) {
  UserKernel user = *kernel.user;
  for (const auto& [name, text] : values) user.values.insert_or_assign(name, ComptimeValue::parse(name, text));
  const ForkGuard guard;
  const std::scoped_lock lock(registry().mutex);
  return registry().add(std::move(user));
}

bool names_user_file(std::string_view name) { return end_of_path(name) != 0; }

const KernelTemplate& user_template_named(std::string_view name, const std::filesystem::path& folder,
                                          const std::optional<std::string>& text) {
  const std::size_t end = end_of_path(name);
  const std::string entry(name.substr(std::min(end + 1, name.size())));
  return user_template(UserSource::read(folder / name.substr(0, end), text, entry));
}

Signature signature_in(std::string_view binary) {
  Signature signature;
  const std::size_t at = binary.find(std::string_view(signature.mark, sizeof signature.mark));
  if (at == std::string_view::npos || binary.size() - at < sizeof signature)
    throw Error("a kernel's binary lacks its signature");
  std::memcpy(&signature, binary.data() + at, sizeof signature);
  return signature;
}

}  // namespace rudajit
