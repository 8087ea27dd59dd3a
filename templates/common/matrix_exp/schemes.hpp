// The Taylor polynomials of exp, factored to need few matrix products, after Bader, Blanes and Casas (2019).
//
// Every degree has one form. Five terms are mixed from I, A, A^2, A^3 and A^6, and then
//
//   middle += left * right;   outer += feed * middle;   result += outer * middle.
//
// Only `result` and `outer` have a part of I, so exp(0) is exactly I, and a zero row of A gives exactly a row of I.
#pragma once

#include "common/base.hpp"

namespace rudajit::expm {

/// The working matrices. The first four hold A, A^2, A^3 and A^6 until they are mixed.
enum Slot : int { result, middle, outer, left, right };

/// Weights of I, A, A^2, A^3 and A^6.
struct Term {
  double weight[5];

  [[nodiscard]] constexpr Term plus(double factor, const Term& other) const {
    Term sum{};
    for (int k = 0; k < 5; ++k) sum.weight[k] = weight[k] + factor * other.weight[k];
    return sum;
  }
  [[nodiscard]] constexpr Term with_identity(double value) const {
    return {{value, weight[1], weight[2], weight[3], weight[4]}};
  }
};

struct Scheme {
  int degree;
  int powers;    ///< how many of A, A^2, A^3 and A^6 it reads
  int products;  ///< after the mix: 0, only the last, or both
  /// Up to a norm of 2 to this, the truncation is a backward error below the unit roundoff: in f32, in f64.
  double log_reach[2];
  Term terms[5];  ///< by Slot
  double feed = 1;

  /// Moves the published schemes' multiple of I out of `middle`.
  [[nodiscard]] constexpr Scheme centred() const {
    Scheme scheme = *this;
    const double shift = terms[middle].weight[0];
    scheme.terms[result] = terms[result].plus(shift, terms[outer]).with_identity(1);
    scheme.terms[middle] = terms[middle].with_identity(0);
    scheme.terms[outer] = terms[outer].with_identity(terms[outer].weight[0] + 2 * shift);
    return scheme;
  }
};

/// The published (x1 A + x2 A^2) A^2 is rewritten as a square, since x1 = 4 x2.
constexpr Scheme degree_8() {
  constexpr double x2 = 2.709116419630695213076e-2;
  constexpr double x3 = 2.0 / 3;
  constexpr double x4 = 5.467614579707240525055e-1;
  constexpr double x5 = 1.611255733954175928279e-1;
  constexpr double x6 = 1.409091715837820773079e-2;
  constexpr double x7 = 3.379279701087050414061e-2;
  constexpr double y2 = 1.354923613528506316630e-1;
  return {8,
          2,
          2,
          {-0.7858, -4.3245},
          {{{1, 1, y2}}, {{0, 0, x3 / x2 - 4}}, {{x2 * x4, x2 * x5, x2 * (x6 - x3 * x7)}}, {{0, 2, 1}}, {{0, 2, 1}}},
          x2 * x2 * x7};
}

constexpr Scheme degree_12() {
  constexpr Term b1{{0, 0.46932117595418237389, -0.20099424927047284052, -0.04623946134063071740}};
  constexpr Term b2{{5.31597895759871264183, 1.19926790417132231573, 0.01179296240992997031, 0.01108844528519167989}};
  constexpr Term b3{{0.18188869982170434744, 0.05502798439925399070, 0.09351590770535414968, 0.00610700528898058230}};
  constexpr Term b4{{0, -0.13181061013830184015, -0.02027855540589259079, -0.00675951846863086359}};
  constexpr double b4_identity = -2.0861320e-13;
  return Scheme{12, 3, 2, {0.5476, -1.7389}, {b1, b3.plus(2 * b4_identity, b4), b2, b4, b4}}.centred();
}

constexpr Scheme degree_18() {
  constexpr Term b1{{0, -1.00365581030144618291e-01, -8.02924648241156932449e-03, -8.92138498045729985177e-04, 0}};
  constexpr Term b2{{0, 3.97849749499645077844e-01, 1.36783778460411720168e+00, 4.98289622525382669416e-01,
                     -6.37898194594723280150e-04}};
  constexpr Term b3{{-1.09676396052962061844e+01, 1.68015813878906206114e+00, 5.71779846478865511061e-02,
                     -6.98210122488052056106e-03, 3.34975017086070470649e-05}};
  constexpr Term b4{{-9.04316832390810593223e-02, -6.76404519071381882256e-02, 6.75961301770459654925e-02,
                     2.95552570429315521194e-02, -1.39180257516060693404e-05}};
  constexpr Term b5{{0, 0, -9.23364619367118555360e-02, -1.69364939002081722752e-02, -1.40086798182036094347e-05}};
  return Scheme{18, 4, 2, {1.5897, 0.1254}, {b2, b4, b3, b1, b5}}.centred();
}

constexpr Scheme scheme_of(int degree) {
  switch (degree) {
    case 1:
      return {1, 1, 0, {-23, -52}, {{{1, 1}}}};
    case 2:
      return {2, 2, 0, {-10.708, -25.208}, {{{1, 1, 1.0 / 2}}}};
    case 4:
      return {4, 2, 1, {-4.2887, -11.524}, {{{1, 1}}, {{0, 0, 1}}, {{1.0 / 2, 1.0 / 6, 1.0 / 24}}}};
    case 8:
      return degree_8();
    case 12:
      return degree_12();
    default:
      return degree_18();
  }
}

/// In f32, degree 12 and one more squaring reach as far as degree 18 with as many products. Degree 18 would lose
/// 8 bits to cancellation at -3 I.
constexpr int top_degree(int float_bytes) { return float_bytes == 8 ? 18 : 12; }

/// Below degree 18, `right` equals `left`.
constexpr int slot_count(int float_bytes) { return top_degree(float_bytes) == 18 ? 5 : 4; }

}  // namespace rudajit::expm
