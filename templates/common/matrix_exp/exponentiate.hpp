// Scaling and squaring, for every kernel. An engine holds the matrices of `Slot`, with A in the first, and has:
//
//   Real                        one float for each matrix that it works on at once
//   adaptive                    whether it has one matrix, and so can choose a degree for it
//   any(mask)                   over those matrices
//   squares()                   the sum of A's squared entries
//   scale(factor)               multiplies A, and returns the same sum
//   multiply<Stage>(feed)       the product of product_of(); for a power, it returns that one's sum
//   line_norm()                 if adaptive, after the second power: A's largest column or row sum of |re| + |im|
//   mix<Degree>(scale)          applies Mixer to every entry
//   square(mask)                squares the `result` of those matrices
#pragma once

#include "common/matrix_exp/number.hpp"
#include "common/matrix_exp/schemes.hpp"

namespace rudajit::expm {

enum class Stage : int { second_power, third_power, sixth_power, inner_product, outer_product };

struct Product {
  enum Mode : int {
    stores,
    measures,  ///< also sums the squares of what it stores
    adds,
    feeds,  ///< adds, and then adds a multiple of the sum to `outer`
  };
  int to;
  int left;
  int right;
  Mode mode;
};

template <class Float>
RJ_FN constexpr Product product_of(Stage stage) {
  switch (stage) {
    case Stage::second_power:
      return {1, 0, 0, Product::measures};
    case Stage::third_power:
      return {2, 1, 0, Product::measures};
    case Stage::sixth_power:
      return {3, 2, 2, Product::measures};
    case Stage::inner_product:
      return {middle, left, slot_count(sizeof(Float)) - 1, Product::feeds};
    default:
      return {result, outer, middle, Product::adds};
  }
}

/// Turns one entry of each power into that entry of each term, for the matrix `scale` A.
template <int Degree, class Real>
class Mixer {
  using Float = typename Math<Real>::Float;

 public:
  static constexpr int powers = scheme_of(Degree).powers;
  static constexpr int terms =
      scheme_of(Degree).products == 2 ? slot_count(sizeof(Float)) : 1 + 2 * scheme_of(Degree).products;

  RJ_FN explicit Mixer(Real scale) : scales_{scale, scale * scale, scale * scale * scale} {
    scales_[3] = scales_[2] * scales_[2];
  }

  /// `identity` is I's entry. Where that is a constant, -0 in place of 0 lets the compiler drop the addition.
  RJ_FN void operator()(Real (&entries)[5], Real identity) const {
    Real scaled[powers];
    RJ_UNROLL
    for (int k = 0; k < powers; ++k) scaled[k] = scales_weights ? entries[k] : entries[k] * scales_[k];
    static_for<terms>([&](auto term) RJ_LAMBDA {
      constexpr int t = decltype(term)::value;
      Real sum = Math<Real>::all(-0.0);
      // The smallest terms first.
      static_for<powers + 1>([&](auto step) RJ_LAMBDA {
        constexpr int k = powers - decltype(step)::value;
        constexpr auto weight = static_cast<Float>(scheme_of(Degree).terms[t].weight[k]);
        if constexpr (weight != 0 && k > 0)
          sum += scaled[k - 1] * (scales_weights ? scales_[k - 1] * weight : Math<Real>::all(weight));
        if constexpr (weight != 0 && k == 0) sum += identity * weight;
      });
      entries[t] = sum;
    });
  }

  template <int Parts>
  RJ_FN void operator()(Number<Real, Parts> (&entries)[5], bool on_diagonal) const {
    RJ_UNROLL
    for (int p = 0; p < Parts; ++p) {
      Real parts[5];
      RJ_UNROLL
      for (int k = 0; k < powers; ++k) parts[k] = entries[k].part[p];
      (*this)(parts, Math<Real>::all(on_diagonal && p == 0 ? Float{1} : -Float{0}));
      RJ_UNROLL
      for (int t = 0; t < terms; ++t) entries[t].part[p] = parts[t];
    }
  }

 private:
  /// The scaled weights are the same for every entry, but a GPU's thread has no room for them.
  static constexpr bool scales_weights = !same_type<Real, Float>;

  Real scales_[4];
};

/// Calls `body` with the degree as a Constant.
template <class Float, class Body>
RJ_FN void with_degree(int degree, const Body& body) {
  static_for<sizeof(Float) == 8 ? 6 : 5>([&](auto index) RJ_LAMBDA {
    constexpr int degrees[] = {1, 2, 4, 8, 12, 18};
    constexpr int candidate = degrees[decltype(index)::value];
    if (degree == candidate) body(Constant<candidate>{});
  });
}

template <class Engine>
class Exponential {
  using Real = typename Engine::Real;
  using M = Math<Real>;
  using Float = typename M::Float;
  static constexpr int top = top_degree(sizeof(Float));
  /// Up to a norm of 2 to this, the highest power's sum of squares is finite.
  static constexpr int safe_log = M::wide ? 80 : 20;
  static constexpr Float safe_squares = M::wide ? 0x1p160 : 0x1p40;

 public:
  RJ_FN explicit Exponential(Engine& engine) : engine_(engine) {}

  RJ_FN void run() {
    const Real squares = make_safe(engine_.squares());
    const auto finite = squares <= safe_squares;
    logs_[1] = M::log_of_root(squares);
    int degree = 1;
    if constexpr (Engine::adaptive) {
      if (finite && logs_[1] > reach<1>()) degree = raise();
    } else {
      raise();
    }
    const Real halvings = M::most(M::whole_above(excess_), Real{});
    const Real scale = finite ? M::two_to(-halvings) : M::nan();
    evaluate(degree, scale);
    RJ_LOOP
    for (Real todo = finite ? halvings + early_halvings_ : Real{}; engine_.any(todo > 0); todo -= 1) {
      engine_.square(todo > 0);
    }
  }

 private:
  template <int Degree>
  static RJ_FN Float reach() {
    constexpr auto value = static_cast<Float>(scheme_of(Degree).log_reach[M::wide ? 1 : 0]);
    return value;
  }

  /// Halves A just until its powers cannot overflow: more would flush the small entries of a graded matrix. While the
  /// sum itself overflows, a round takes a fixed step, and three get any finite matrix there.
  RJ_FN Real make_safe(Real squares) {
    RJ_LOOP
    for (int round = 0; round < 3 && engine_.any(!(squares <= safe_squares)); ++round) {
      const Real log = M::log_of_root(M::least(squares, M::two_to(M::all(M::bias))));
      const Real halvings = squares <= safe_squares ? Real{} : M::whole_above(log - safe_log);
      squares = engine_.scale(M::two_to(-halvings));
      early_halvings_ += halvings;
    }
    return squares;
  }

  /// The truncation depends on |A^k|^(1/k) for k from the degree on (Al-Mohy and Higham, 2009). This bounds its
  /// logarithm by splitting A^k into powers `Power` and one rest, and returns how far that is beyond the degree's
  /// reach.
  template <int Degree, int Power>
  [[nodiscard]] RJ_FN Real excess() const {
    const Real whole = logs_[Power] * Float{Degree / Power};  // NOLINT(bugprone-integer-division)
    Real bound = (whole + logs_[1]) * (Float{1} / (Degree + 1));
    RJ_UNROLL
    for (int rest = 2; rest < Power; ++rest)
      bound = M::most(bound, (whole + logs_[rest]) * (Float{1} / (Degree + rest)));
    if constexpr (Engine::adaptive) bound = M::least(bound, line_log_);
    return bound - reach<Degree>();
  }

  /// Makes powers until some degree needs no scaling, or the top one has all of its own. Returns that degree.
  RJ_FN int raise() {
    logs_[2] = M::log_of_root(engine_.template multiply<Stage::second_power>(0));
    if constexpr (Engine::adaptive) {
      const Real norm = engine_.line_norm();
      line_log_ = M::log_of_root(norm * norm);
      if (excess<2, 2>() <= 0) return 2;
      if (excess<4, 2>() <= 0) return 4;
      if (excess<8, 2>() <= 0) return 8;
    }
    logs_[3] = M::log_of_root(engine_.template multiply<Stage::third_power>(0));
    const Real beyond_12 = M::least(excess<12, 2>(), excess<12, 3>());
    if constexpr (top == 12) {
      excess_ = beyond_12;
    } else {
      if constexpr (Engine::adaptive) {
        if (beyond_12 <= 0) return 12;
      }
      logs_[4] = logs_[2] + logs_[2];
      logs_[5] = logs_[2] + logs_[3];
      logs_[6] = M::log_of_root(engine_.template multiply<Stage::sixth_power>(0));
      excess_ = excess<18, 6>();
    }
    return top;
  }

  RJ_FN void evaluate(int degree, Real scale) {
    int products = 0;
    Float feed = 0;
    const auto mix = [&](auto chosen) RJ_LAMBDA {
      constexpr Scheme scheme = scheme_of(decltype(chosen)::value);
      engine_.template mix<scheme.degree>(scale);
      products = scheme.products;
      feed = static_cast<Float>(scheme.feed);
    };
    if constexpr (Engine::adaptive) {
      with_degree<Float>(degree, mix);
    } else {
      mix(Constant<top>{});
    }
    if (products == 2) engine_.template multiply<Stage::inner_product>(feed);
    if (products >= 1) engine_.template multiply<Stage::outer_product>(0);
  }

  Engine& engine_;
  Real logs_[7];  ///< bounds on log2 of the Frobenius norm of each power
  /// Near a diagonal or sparse matrix, those are up to sqrt(n) too large, and this norm is not.
  Real line_log_{};
  Real excess_ = M::all(-1);
  Real early_halvings_{};
};

template <class Engine>
RJ_FN void exponentiate(Engine& engine) {
  Exponential<Engine>(engine).run();
}

}  // namespace rudajit::expm
