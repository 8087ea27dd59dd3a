#include "tools/timing/contest.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "rudajit/error.hpp"

namespace rudajit::timing {
namespace {

constexpr int heat_rounds = 3;
constexpr int final_rounds = 9;
constexpr std::size_t finalists = 3;
/// A smaller gain seldom survives another day's timing, and is not worth another variant.
constexpr double least_gain = 0.02;

struct Entrant {
  std::size_t candidate;
  Contender contender;
};

std::vector<Figure> race_of(const std::vector<Entrant>& entrants, int rounds) {
  std::vector<Contender> contenders(entrants.size());
  std::ranges::transform(entrants, contenders.begin(), &Entrant::contender);
  return race(contenders, rounds);
}

bool clearly_faster(const Figure& challenger, const Figure& holder) {
  return holder.seconds - challenger.seconds > std::max(least_gain * holder.seconds, holder.spread + challenger.spread);
}

}  // namespace

Contest hold_contest(const std::vector<NamedPlan>& plans, const std::function<Contender(const NamedPlan&)>& enter,
                     double allowed_error) {
  Contest contest;
  std::vector<Entrant> entrants;
  for (const NamedPlan& plan : plans) {
    Candidate& candidate = contest.candidates.emplace_back(Candidate{.plan = plan});
    try {
      const Contender contender = enter(plan);
      candidate.wrong = !(contender.error <= allowed_error);
      if (candidate.wrong)
        throw Error(fmt::format("its error is {:.1e}, above {:.1e}", contender.error, allowed_error));
      entrants.push_back({contest.candidates.size() - 1, contender});
    } catch (const Error& error) {
      if (entrants.empty()) throw Error(std::string("the default plan failed: ") + error.what());
      candidate.failure = error.what();
    }
  }

  const std::vector<Figure> heats = race_of(entrants, heat_rounds);
  std::vector<double> heat_seconds(plans.size());
  for (std::size_t i = 0; i < entrants.size(); ++i) {
    contest.candidates[entrants[i].candidate].figure = heats[i];
    heat_seconds[entrants[i].candidate] = heats[i].seconds;
  }
  const auto seconds_of = [&](const Entrant& entrant) { return heat_seconds[entrant.candidate]; };
  std::erase_if(entrants, [&](const Entrant& entrant) { return seconds_of(entrant) > heats[0].seconds; });
  std::ranges::sort(entrants.begin() + 1, entrants.end(), {}, seconds_of);
  entrants.resize(std::min(entrants.size(), 1 + finalists));

  const std::vector<Figure> finals = entrants.size() > 1 ? race_of(entrants, final_rounds) : heats;
  contest.default_seconds = contest.winner_seconds = finals[0].seconds;
  for (std::size_t i = 1; i < entrants.size(); ++i) {
    if (clearly_faster(finals[i], finals[0]) && finals[i].seconds < contest.winner_seconds) {
      contest.winner = entrants[i].candidate;
      contest.winner_seconds = finals[i].seconds;
    }
  }
  return contest;
}

nlohmann::ordered_json json_of(const Contest& contest) {
  nlohmann::ordered_json candidates;
  for (const Candidate& candidate : contest.candidates) {
    auto& json = candidates.emplace_back();
    json["plan"] = candidate.plan.description;
    if (candidate.figure) {
      json.update({{"seconds", candidate.figure->seconds}, {"error", candidate.figure->error}});
    } else {
      json["failure"] = candidate.failure;
    }
  }
  return {{"plan", contest.best().description},
          {"seconds", contest.winner_seconds},
          {"default_seconds", contest.default_seconds},
          {"candidates", candidates}};
}

}  // namespace rudajit::timing
