#include "tools/timing/contest.hpp"

#include <doctest/doctest.h>

#include <cmath>

#include "rudajit/error.hpp"
#include "support/system.hpp"

namespace rudajit::timing {
namespace {

/// A plan whose timings come from a list, over and over. With no timings, it does not run.
struct Scripted {
  std::vector<double> seconds;
  double error = 0;
};

Contest contest_of(const std::vector<Scripted>& scripts) {
  std::vector<NamedPlan> plans(scripts.size());
  for (int i = 0; i < std::ssize(plans); ++i) plans[i].choices[0] = i;
  const auto enter = [&](const NamedPlan& plan) {
    const Scripted& script = scripts[plan.choices[0]];
    if (script.seconds.empty()) throw Error("too much shared memory");
    const auto next = [&script, turn = std::size_t{0}]() mutable {
      return script.seconds[turn++ % script.seconds.size()];
    };
    return Contender{script.error, [next = std::make_shared<std::function<double()>>(next)] { return (*next)(); }};
  };
  return hold_contest(plans, enter, 1e-2);
}

TEST_CASE("the fastest plan wins a contest") {
  const Contest contest = contest_of({{{100}}, {{120}}, {{90}}, {{70}}, {{80}}, {{95}}});
  CHECK(contest.winner == 3);
  CHECK(contest.default_seconds == 100);
  CHECK(contest.winner_seconds == 70);
  CHECK(contest.candidates[1].figure.value_or(Figure{}).seconds == 120);
}

TEST_CASE("the default stays unless it is beaten by more than the noise") {
  CHECK(contest_of({{{100}}}).winner == 0);
  CHECK(contest_of({{{100}}, {{99}}}).winner == 0);
  CHECK(contest_of({{{80, 100, 120}}, {{90}}}).winner == 0);
  CHECK(contest_of({{{80, 100, 120}}, {{40}}}).winner == 1);
  const Scripted lucky_at_first{{50, 50, 50, 101, 101, 101, 101, 101, 101, 101, 101, 101}};
  CHECK(contest_of({{{100}}, lucky_at_first}).winner == 0);
}

TEST_CASE("a plan that is wrong or does not run never wins") {
  const Contest contest = contest_of({{{100}}, {{10}, 0.5}, {{10}, NAN}, {}, {{90}}});
  CHECK(contest.winner == 4);
  CHECK(contest.candidates[1].wrong);
  CHECK(contest.candidates[2].wrong);
  CHECK(!contest.candidates[3].wrong);
  CHECK(contest.candidates[3].failure == "too much shared memory");
  CHECK(test::error_of([] { contest_of({{{100}, 0.5}, {{10}}}); }) == test::Holds{"the default plan failed"});
}

}  // namespace
}  // namespace rudajit::timing
