// The five ways in which a chunk's rows are scaled as they are loaded.
//
// With S the state before a chunk, D[i][j] the decay from after token j to after token i, and rows for tokens:
//
//   (I + L) U = [v]beta - [k]beta_decay S      L[i][j] = beta[i] D[i][j] k[i].k[j], for j < i
//   out       = [q]decay S + M U               M[i][j] = D[i][j] q[i].k[j], for j <= i
//   S after   = the chunk's decay S + [k]remaining' U
//
// L and M take plain rows. A row's factor commutes with these products, so kernels apply it to the f32 sums.
#pragma once

#include "common/base.hpp"

namespace rudajit::delta_rule {

struct TokenGates {
  float beta;
  float decay;      ///< from before the chunk to after this token
  float remaining;  ///< from after this token to the end of the chunk, or of its prefix
};

namespace modes {

struct plain {
  static RJ_FN float factor(const TokenGates& /*token*/) { return 1; }
};

struct beta {
  static RJ_FN float factor(const TokenGates& token) { return token.beta; }
};

struct beta_decay {
  static RJ_FN float factor(const TokenGates& token) { return token.beta * token.decay; }
};

struct decay {
  static RJ_FN float factor(const TokenGates& token) { return token.decay; }
};

struct remaining {
  static RJ_FN float factor(const TokenGates& token) { return token.remaining; }
};

}  // namespace modes
}  // namespace rudajit::delta_rule
