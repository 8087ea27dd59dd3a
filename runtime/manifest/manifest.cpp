#include "runtime/manifest/manifest.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <functional>
#include <optional>

#include "runtime/ops/catalog.hpp"
#include "runtime/user/registry.hpp"

namespace rudajit {
namespace {

using manifest::Mistake;
using manifest::Table;

// Each is hours of compiling, and under a second of reading.
constexpr int max_combinations = 10'000;
constexpr std::size_t max_variants = 100'000;

void check_keys(const manifest::Values& values, std::span<const std::string_view> known, std::string_view owner) {
  for (const auto& [key, value] : values) {
    if (std::ranges::find(known, key) != known.end()) continue;
    throw Mistake{value.line, known.empty()
                                  ? fmt::format("{} has no {:?}, nor any other", owner, key)
                                  : fmt::format("{} has no {:?}, only {}", owner, key, fmt::join(known, ", "))};
  }
}

/// What `read` makes of each text of a key, without repeats.
template <class Read>
auto each_of(const Table& table, std::string_view key, const Read& read) {
  std::vector<decltype(read(std::string()))> results;
  ManifestEntry entry(table.values, table.line);
  do {
    const auto result = entry.at(key, [&] { return read(entry.text(key)); });
    if (std::ranges::find(results, result) == results.end()) results.push_back(result);
  } while (entry.advance());
  return results;
}

const Operation* operation_named(const std::string& name) {
  std::vector<std::string_view> names;
  for (const Operation& operation : operations()) {
    if (operation.add_entry_variants == nullptr) continue;
    if (operation.name == name) return &operation;
    names.push_back(operation.name);
  }
  throw ArgumentError(fmt::format("operation: {:?} is none of {}", name, fmt::join(names, ", ")));
}

/// One table, for every target that it is meant for.
class Expansion {
 public:
  /// A user's file is looked for from `folder`.
  Expansion(const Table& table, const ManifestScope& scope, std::filesystem::path folder = {})
      : table_(table), scope_(scope), folder_(std::move(folder)) {
    if (table.values.contains("target")) own_targets_ = each_of(table, "target", Target::named);
  }

  /// Returns why it adds nothing, if no target fits.
  std::optional<std::string> add_to(VariantSet& variants) {
    if (table_.kind == Table::Kind::operation) {
      for (const Operation* operation : each_of(table_, "name", operation_named)) add(*operation);
    } else {
      const auto known = [](const std::string& name) {
        return names_user_file(name) ? name : std::string(template_named(name, false).name);
      };
      for (const std::string& name : each_of(table_, "name", known))
        names_user_file(name) ? add_user_file(name) : add(name);
    }
    variants.add(variants_.list());
    if (variants.list().size() > max_variants) {
      throw Mistake{table_.line, fmt::format("this makes more than {} variants, which is the limit", max_variants)};
    }
    return left_out_;
  }

 private:
  using AddVariants = std::function<void(ManifestEntry&, const Target&, std::vector<Variant>&)>;

  /// What was recorded on the simulator is also for the real GPU.
  [[nodiscard]] std::vector<Target> chosen_targets() const {
    if (own_targets_.empty()) return {scope_.targets.begin(), scope_.targets.end()};
    if (!scope_.targets_are_named) return own_targets_;
    std::vector<Target> chosen;
    for (const Target& own : own_targets_) {
      for (Target named : scope_.targets) {
        named.arch_specific = own.arch_specific;
        if (own.is_cuda() ? named.sm == own.sm : named == own) chosen.push_back(named);
      }
    }
    return chosen;
  }

  void add(const Operation& operation) {
    std::vector<std::string_view> keys{"name", "target"};
    keys.insert(keys.end(), operation.keys.begin(), operation.keys.end());
    check_keys(table_.values, keys, operation.name);
    const auto add_variants = [&](ManifestEntry& entry, const Target& target, std::vector<Variant>& variants) {
      operation.add_entry_variants(entry, device_target(target), variants);
    };
    expand(operation.name, table_.values, chosen_targets(), {}, add_variants);
  }

  void add(std::string_view name) {
    check_keys(table_.values, std::array<std::string_view, 3>{"name", "target", "parameters"}, "[[kernel]]");
    const auto fits = [&](const Target& target) {
      return template_named(name, target.is_cuda()).cuda == target.is_cuda();
    };
    const Target fitting{.sm = template_named(name, false).cuda ? 90 : 0};
    if (const auto other = std::ranges::find_if_not(own_targets_, fits); other != own_targets_.end()) {
      throw Mistake{table_.values.at("target").line,
                    fmt::format("target: {} has no kernel for {}", name, other->name())};
    }
    check_parameters(name);
    std::vector<Target> targets = chosen_targets();
    std::erase_if(targets, std::not_fn(fits));
    const auto add_variant = [&](ManifestEntry& entry, const Target& target, std::vector<Variant>& variants) {
      const KernelTemplate& kernel = template_named(name, target.is_cuda());
      std::vector<int> values;
      for (const Parameter& parameter : kernel.parameters) {
        const auto read = [&] { return parameter.parse(entry.word(parameter.name)); };
        values.push_back(entry.has(parameter.name) ? entry.at(parameter.name, read) : parameter.default_value);
      }
      variants.emplace_back(kernel, target, values);
    };
    expand(name, table_.parameters, targets, fitting, add_variant);
  }

  void add_user_file(const std::string& name) {
    check_keys(table_.values, std::array<std::string_view, 4>{"name", "target", "parameters", "source"}, "[[kernel]]");
    ManifestEntry own(table_.values, table_.line);
    const auto text = own.has("source") ? std::optional(own.text("source")) : std::nullopt;
    const KernelTemplate* kernel = own.at("name", [&] { return &user_template_named(name, folder_, text); });
    const auto on_cpu = std::not_fn(&Target::is_cuda);
    if (std::ranges::any_of(own_targets_, on_cpu)) own.refuse("target", name + " is for GPUs");
    std::vector<Target> targets = chosen_targets();
    std::erase_if(targets, on_cpu);
    const auto add_variant = [&](ManifestEntry& entry, const Target& target, std::vector<Variant>& variants) {
      std::map<std::string, std::string> values;
      for (const auto& each : table_.parameters) {
        const std::string& key = each.first;
        values[key] = entry.at(key, [&] { return ComptimeValue::parse(key, entry.word(key)).text; });
      }
      variants.emplace_back(specialized(*kernel, values), target, std::span<const int>());
    };
    expand(name, table_.parameters, targets, Target{.sm = 90}, add_variant);
  }

  /// Where a CPU's template and a GPU's share the name, each takes those that it has.
  void check_parameters(std::string_view name) const {
    std::vector<std::string_view> known;
    for (const bool cuda : {false, true}) {
      for (const Parameter& parameter : template_named(name, cuda).parameters) {
        if (std::ranges::count(known, parameter.name) == 0) known.push_back(parameter.name);
      }
    }
    check_keys(table_.parameters, known, name);
  }

  /// With no target it is still checked, for one that fits.
  void expand(std::string_view name, const manifest::Values& values, const std::vector<Target>& targets,
              const Target& fitting, const AddVariants& add_variants) {
    for (const Target& target : targets) combine(values, target, add_variants, variants_);
    if (!targets.empty()) return;
    VariantSet unused;
    combine(values, own_targets_.empty() ? fitting : own_targets_.front(), add_variants, unused);
    const std::string meant_for = own_targets_.empty() ? (fitting.is_cuda() ? "GPUs" : "CPUs") : own_targets_[0].name();
    left_out_ = fmt::format("{} is for {}", name, meant_for);
  }

  void combine(const manifest::Values& values, const Target& target, const AddVariants& add_variants,
               VariantSet& variants) const {
    ManifestEntry entry(values, table_.line, scope_.dtypes, scope_.precisions);
    int combinations = 0;
    do {
      if (++combinations > max_combinations) {
        throw Mistake{table_.line, fmt::format("its lists make more than {} combinations", max_combinations)};
      }
      std::vector<Variant> more;
      try {
        add_variants(entry, target, more);
      } catch (const Error& error) {
        throw Mistake{table_.line, error.what()};
      }
      variants.add(more);
    } while (entry.advance());
  }

  const Table& table_;
  const ManifestScope& scope_;
  std::filesystem::path folder_;
  std::vector<Target> own_targets_;
  VariantSet variants_;
  std::optional<std::string> left_out_;
};

}  // namespace

std::vector<std::string> add_manifest(std::string_view name, std::string_view text, const ManifestScope& scope,
                                      VariantSet& variants) try {
  const std::vector<Table> tables = manifest::read_tables(text);
  if (tables.empty()) throw Error(fmt::format("{}: it holds no [[operation]] and no [[kernel]]", name));
  std::vector<std::string> left_out;
  for (const Table& table : tables) {
    if (const auto reason = Expansion(table, scope, std::filesystem::path(name).parent_path()).add_to(variants)) {
      left_out.push_back(fmt::format("{}:{}: {}", name, table.line, *reason));
    }
  }
  return left_out;
} catch (const Mistake& mistake) {
  throw Error(fmt::format("{}:{}: {}", name, mistake.line, mistake.reason));
}

void add_kernel(const KernelChoice& kernel, const ManifestScope& scope, VariantSet& variants) try {
  Table table{.kind = Table::Kind::kernel, .line = 0, .values = {{"name", {kernel.name}}}, .parameters = {}};
  for (const auto& [name, value] : kernel.parameters) table.parameters[name].data = value;
  if (const auto reason = Expansion(table, scope).add_to(variants)) {
    throw ArgumentError(*reason + ", and no target is one");
  }
} catch (const Mistake& mistake) {
  throw ArgumentError(mistake.reason);
}

std::vector<Variant> manifest_variants(std::string_view text, const Target& target) {
  VariantSet variants;
  add_manifest("manifest", text, {.targets = {&target, 1}, .targets_are_named = true}, variants);
  return variants.list();
}

}  // namespace rudajit
