#include "runtime/tuning/lookup.hpp"

#include <atomic>
#include <deque>
#include <map>
#include <mutex>
#include <string>

#include "codegen/nvrtc.hpp"
#include "rudajit/error.hpp"
#include "runtime/binaries.hpp"
#include "runtime/device/cuda/gpus.hpp"
#include "runtime/fork_guard.hpp"
#include "runtime/log.hpp"
#include "runtime/tuning/store.hpp"

namespace rudajit::tuning {
namespace {

/// A stored plan, which the first call that needs it finds usable or not, once and for all.
class StoredPlan {
 public:
  explicit StoredPlan(std::string description) : description_(std::move(description)) {}

  const PlanChoices* choices(const Case& call, const Target& target) {
    if (!decided_) {
      const ForkGuard guard;
      const std::scoped_lock lock(deciding_);
      if (!decided_) choices_ = if_usable(call.on(target));
      decided_ = true;
    }
    return choices_ ? &*choices_ : nullptr;
  }

 private:
  [[nodiscard]] std::optional<PlanChoices> if_usable(const MatmulProblem& problem) const try {
    const std::optional<PlanChoices> choices = choices_described(problem, description_);
    if (!choices) return std::nullopt;
    std::vector<Variant> variants;
    gguf_kernels(problem.target).add_chosen_variants(problem, *choices, variants);
    const int max_cuda = needs_nvrtc(problem.target) ? driver_cuda_major().value_or(newest_cuda) : newest_cuda;
    for (const Variant& variant : variants) obtain_binary(variant, max_cuda);
    return choices;
  } catch (const Error& error) {
    log_info(std::string("a tuned plan gives way to the default: ") + error.what());
    return std::nullopt;
  }

  std::string description_;
  std::optional<PlanChoices> choices_;
  std::atomic<bool> decided_{false};
  std::mutex deciding_;
};

struct DevicePlans {
  const Backend* backend = nullptr;
  DevicePlans* next = nullptr;
  std::map<Case, StoredPlan> plans;
};

/// Calls walk a list that changes only at its head. A list that was forgotten is never freed: a call may be on it.
struct LoadedPlans {
  std::atomic<DevicePlans*> head{nullptr};
  std::mutex loading;
  std::deque<DevicePlans> storage;

  [[nodiscard]] DevicePlans* find(const Backend& backend) const {
    DevicePlans* device = head;
    while (device != nullptr && device->backend != &backend) device = device->next;
    return device;
  }

  DevicePlans& of(const Backend& backend) {
    if (DevicePlans* device = find(backend)) return *device;
    const ForkGuard guard;
    const std::scoped_lock lock(loading);
    if (DevicePlans* device = find(backend)) return *device;
    DevicePlans& device = storage.emplace_back();
    device.backend = &backend;
    device.next = head;
    const std::string model = backend.model();
    for (const Record& record : read_records(backend.target())) {
      if (record.device_model == model) device.plans.try_emplace(record.tuned_for, record.plan);
    }
    head = &device;
    return device;
  }
};

LoadedPlans& loaded_plans() {
  static auto& plans = *new LoadedPlans;
  return plans;
}

}  // namespace

const PlanChoices* choose_plan(const Backend& backend, const Case& call, const PlanChoices* asked_for) {
  if (asked_for != nullptr) {
    check_plan(call.on(backend.target()), *asked_for);
    return *asked_for == default_choices ? nullptr : asked_for;
  }
  std::map<Case, StoredPlan>& plans = loaded_plans().of(backend).plans;
  const auto found = plans.find(call);
  return found == plans.end() ? nullptr : found->second.choices(call, backend.target());
}

void forget_loaded_plans() {
  const ForkGuard guard;
  const std::scoped_lock lock(loaded_plans().loading);
  loaded_plans().head = nullptr;
}

}  // namespace rudajit::tuning
