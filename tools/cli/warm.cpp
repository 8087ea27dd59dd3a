// rudajit warm: compiles, with no GPU, every variant that models and manifests can need.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <functional>
#include <map>
#include <nlohmann/json.hpp>

#include "rudajit/error.hpp"
#include "rudajit/kernels.hpp"
#include "tools/cli/command.hpp"
#include "tools/cli/models.hpp"
#include "tools/cli/terminal.hpp"
#include "tools/support/statistics.hpp"

namespace rudajit::cli {
namespace {

using Outcome = WarmedVariant::Outcome;

std::string_view name_of(Outcome outcome) {
  constexpr std::array names{"compiled", "found", "missing", "failed"};
  return names.at(static_cast<std::size_t>(outcome));
}

std::vector<double> seconds_of(const WarmReport& report, Outcome outcome) {
  std::vector<double> seconds;
  for (const WarmedVariant& variant : report.variants) {
    if (variant.outcome == outcome) seconds.push_back(variant.seconds);
  }
  return seconds;
}

auto count_of(const WarmReport& report, Outcome outcome) {
  return std::ranges::count(report.variants, outcome, &WarmedVariant::outcome);
}

auto count_spilling(const WarmReport& report) {
  return std::ranges::count_if(report.variants, [](const WarmedVariant& variant) { return variant.spill_bytes > 0; });
}

std::atomic<bool> interrupted{false};

/// The compiles under way then end, so that they are kept and leave no lock behind. A second signal ends all at once.
void catch_interrupts() {
  struct sigaction action{};
  action.sa_handler = [](int /*signal*/) { interrupted = true; };
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
}

void add_model(const std::string& path, WarmInputs& inputs) {
  for (const GgufTensor& tensor : inputs.models.emplace_back(open_model(path, Device::open("cpu"))).tensors()) {
    if (!tensor.format) {
      report_unknown_type(tensor);
    } else if (tensor.shape.size() > 3) {
      // `run` takes all its rows as one matrix.
      inputs.weights.push_back({*tensor.format, matrix_shape(tensor), tensor.big_endian});
    }
  }
}

/// A missing compiler or a full disk fails every variant alike, and is told once.
void print_failures(const WarmReport& report) {
  std::map<std::string_view, std::vector<std::string_view>> by_error;
  for (const WarmedVariant& variant : report.variants) {
    if (variant.outcome == Outcome::failed) by_error[variant.error].push_back(variant.description);
  }
  for (const auto& [error, variants] : by_error) {
    const std::string others = variants.size() > 1 ? fmt::format(", and {} more", variants.size() - 1) : "";
    fmt::print("failed: {}{}\n{}\n", variants.front(), others, error);
  }
}

void print_report(const WarmReport& report) {
  if (!report.left_out.empty()) {
    fmt::print("left out {} of the manifests' tables, which fit no target; the first is {}\n", report.left_out.size(),
               report.left_out.front());
  }
  for (const WarmedVariant& variant : report.variants) {
    if (variant.outcome == Outcome::missing && !interrupted) fmt::print("missing: {}\n", variant.description);
    if (variant.spill_bytes > 0) fmt::print("spills {} bytes: {}\n", variant.spill_bytes, variant.description);
  }
  print_failures(report);
  fmt::print("targets: {}\n", fmt::join(report.targets, ", "));
  if (std::ranges::none_of(report.targets, [](const std::string& name) { return name.starts_with("sm_"); })) {
    fmt::print("no target is a GPU; name one with --target, such as sm_90\n");
  } else if (report.oldest_driver != 0) {
    fmt::print("the cubins need NVIDIA driver {} or later; {} of them spill registers\n", report.oldest_driver,
               count_spilling(report));
  }
  fmt::print("{} variants", report.variants.size());
  for (const Outcome outcome : {Outcome::compiled, Outcome::found}) {
    const std::vector<double> seconds = seconds_of(report, outcome);
    fmt::print(", {} {}", seconds.size(), name_of(outcome));
    if (!seconds.empty()) fmt::print(" (median {:.2f} ms)", support::median(seconds) * 1e3);
  }
  fmt::print(", {} missing, {} failed\n", count_of(report, Outcome::missing), count_of(report, Outcome::failed));
}

Json json_of(const WarmReport& report) {
  Json variants = Json::array();
  for (const WarmedVariant& variant : report.variants) {
    variants.push_back({{"variant", variant.description},
                        {"outcome", name_of(variant.outcome)},
                        {"seconds", variant.seconds},
                        {"registers", variant.registers},
                        {"spill_bytes", variant.spill_bytes},
                        {"error", variant.error}});
  }
  return {{"targets", report.targets},
          {"oldest_driver", report.oldest_driver == 0 ? Json() : Json(report.oldest_driver)},
          {"compiled", count_of(report, Outcome::compiled)},
          {"disk_hits", count_of(report, Outcome::found)},
          {"missing", count_of(report, Outcome::missing)},
          {"failed", count_of(report, Outcome::failed)},
          {"spilling", count_spilling(report)},
          {"left_out", report.left_out},
          {"variants", variants}};
}

class Warm final : public Command {
 public:
  Usage usage() override {
    return {
        "warm",
        "Compile ahead of time, with no GPU, every kernel that models and manifests can need",
        {{"MODEL", &paths_, "GGUF files, or your own FILE.cu[:ENTRY] (with no other input: the sample model)"},
         {"--manifest", &inputs_.manifests,
          "A TOML file of operations and kernels, or what RUDAJIT_RECORD wrote; may repeat"},
         {"--kernel", &kernel_, "One template that `rudajit kernels` lists"},
         {"--set", &settings_, "A parameter of that template or file, as NAME=VALUE; may repeat"},
         {"--target", &options_.targets, "native, sm_90, x86-64-v3 and so on; may repeat (default: this machine's)"},
         {"--dtype", &dtypes_, "An activation type: f32, f16 or bf16; may repeat (default: all)"},
         {"--precision", &precisions_, "exact or fast; may repeat (default: both)"},
         {"--jobs", &options_.jobs, "Compiles at a time (default: one for each core)"},
         {"--check", &check_, "Compile nothing, and fail if anything is missing"},
         {"--rebuild", &rebuild_, "Also replace what another compiler version built"}}};
  }

  bool execute(Json* json) override {
    if (check_ && rebuild_) throw ArgumentError("--check compiles nothing, so it cannot go with --rebuild");
    if (check_) options_.mode = WarmMode::check;
    if (rebuild_) options_.mode = WarmMode::rebuild;
    for (const std::string& name : dtypes_) options_.dtypes.push_back(activation_named(name));
    for (const std::string& name : precisions_) options_.precisions.push_back(precision_named(name));
    options_.progress = [](int done, int total) { show_progress("variants", done, total); };
    options_.interrupted = [] { return interrupted.load(); };
    const auto is_model = [](const std::string& path) {
      return !path.ends_with(".cu") && path.find(".cu:") == std::string::npos;
    };
    for (const std::string& path : paths_) {
      if (!is_model(path)) inputs_.kernels.push_back({path, parameters_of(settings_)});
    }
    std::erase_if(paths_, std::not_fn(is_model));
    if (!kernel_.empty()) inputs_.kernels.push_back({kernel_, parameters_of(settings_)});
    if (inputs_.kernels.empty() && !settings_.empty())
      throw ArgumentError("--set needs a --kernel to set a parameter of");
    std::vector<std::string> troubles = open_models();

    catch_interrupts();
    const WarmReport report = warm(inputs_, options_);
    show_progress("variants", 0, 0);
    if (json != nullptr) {
      *json = json_of(report);
    } else {
      print_report(report);
    }
    if (interrupted && count_of(report, Outcome::missing) != 0) {
      troubles.emplace_back("interrupted: the same command goes on from here");
    }
    if (!troubles.empty()) throw Error(one_error(troubles));
    return count_of(report, Outcome::missing) + count_of(report, Outcome::failed) == 0;
  }

 private:
  static std::string one_error(const std::vector<std::string>& troubles) {
    return fmt::format("{}", fmt::join(troubles, "\nrudajit: "));
  }

  /// A bad model does not keep the others from being warmed. Returns what is wrong with each.
  std::vector<std::string> open_models() {
    const bool has_tables = !inputs_.manifests.empty() || !inputs_.kernels.empty();
    if (paths_.empty() && !has_tables) paths_ = {""};
    std::vector<std::string> troubles;
    for (const std::string& path : paths_) {
      try {
        add_model(path, inputs_);
      } catch (const Error& error) {
        troubles.emplace_back(error.what());
      }
    }
    if (inputs_.models.empty() && !has_tables) throw Error(one_error(troubles));
    return troubles;
  }

  std::vector<std::string> paths_;
  std::string kernel_;
  std::vector<std::string> settings_;
  std::vector<std::string> dtypes_;
  std::vector<std::string> precisions_;
  bool check_ = false;
  bool rebuild_ = false;
  WarmInputs inputs_;
  WarmOptions options_;
};

}  // namespace

std::unique_ptr<Command> warm_command() { return std::make_unique<Warm>(); }

}  // namespace rudajit::cli
