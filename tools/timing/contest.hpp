// Finds the best plan for one matmul.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "rudajit/tuning.hpp"
#include "tools/timing/race.hpp"

namespace rudajit::timing {

struct Candidate {
  NamedPlan plan;
  std::optional<Figure> figure{};  ///< empty if it did not run
  std::string failure{};           ///< why not
  bool wrong = false;
};

struct Contest {
  std::vector<Candidate> candidates;  ///< the default first
  std::size_t winner = 0;
  double default_seconds = 0;  ///< these two are from the final
  double winner_seconds = 0;

  [[nodiscard]] const NamedPlan& best() const { return candidates[winner].plan; }
};

/// The winner and every candidate.
nlohmann::ordered_json json_of(const Contest& contest);

/// Times every plan that runs and is right. The fastest few then meet the default again, since the best of many noisy
/// timings flatters itself, and one wins only by more than the noise. Throws if the default does not run or is wrong.
Contest hold_contest(const std::vector<NamedPlan>& plans, const std::function<Contender(const NamedPlan&)>& enter,
                     double allowed_error);

}  // namespace rudajit::timing
