// matrix_exp of larger matrices on a CPU: one at a time, with vectors along its rows.
#pragma once

#include "host/matrix_exp/panel_product.hpp"

namespace rudajit::expm {

/// The engine. `Order` is 0 where it is given at run time.
template <class Kind, int Order, int Vectors>
class PanelMatrices {
  using T = Transfer<Kind>;
  using Float = typename Kind::Float;
  using Vector = typename T::Real;
  using Multiplier = PanelProduct<Kind, Order, Vectors>;
  static constexpr int parts = Kind::parts;
  static constexpr int vector_columns = T::lanes / parts;

 public:
  using Real = Float;
  static constexpr bool adaptive = true;

  RJ_FN PanelMatrices(const HostArguments& arguments, void* scratch)
      : arguments_(arguments), given_order_(arguments.batch.order), scratch_(static_cast<Vector*>(scratch)) {}

  RJ_FN void run(i64 index) {
    index_ = index;
    result_ = result;
    const Batch& batch = arguments_.batch;
    lookahead_.aim(batch, index, 1, 4 * layout().panels() * (order() / Multiplier::tile_rows));
    exponentiate(*this);
    const Place<Kind> place(batch, batch.out, index);
    for_bands([&](Band band) RJ_LAMBDA {
      move<false>(batch.out, place, slot(result_), band);
      return 0;
    });
  }

  static RJ_FN bool any(bool mask) { return mask; }

  /// Loads A too.
  RJ_FN Float squares() {
    const Batch& batch = arguments_.batch;
    const Place<Kind> place(batch, batch.in, index_);
    return for_bands([&](Band band) RJ_LAMBDA { return move<true>(batch.in, place, slot(0), band); });
  }

  RJ_FN Float scale(Float factor) {
    return for_bands([&](Band band) RJ_LAMBDA {
      Vector squares{};
      Vector* const matrix = slot(0);
      RJ_LOOP
      for (i64 at = offset(band.panel, band.first); at < offset(band.panel, band.end); ++at) {
        matrix[at] *= factor;
        squares += matrix[at] * matrix[at];
      }
      return Multiplier::total(squares);
    });
  }

  [[nodiscard]] RJ_FN Float line_norm() const {
    Vector largest{};
    const Vector* at = slot(0);
    RJ_LOOP
    for (int panel = 0; panel < layout().panels(); ++panel) {
      Vector sums[Vectors] = {};
      for (int row = 0; row < order(); ++row) {
        RJ_UNROLL
        for (Vector& sum : sums) sum += Math<Vector>::magnitude(*at++);
      }
      RJ_UNROLL
      for (Vector sum : sums) {
        if constexpr (parts == 2) sum += host::shuffle(sum, sum, [](int j) { return j ^ 1; });
        largest = Math<Vector>::most(largest, sum);
      }
    }
    return Multiplier::template total<true>(largest);
  }

  template <Stage Which>
  RJ_FN Float multiply(Float feed) {
    return multiply(product_of<Float>(Which), feed);
  }

  template <int Degree>
  RJ_FN void mix(Float scale) {
    for_bands([&](Band band) RJ_LAMBDA {
      const Mixer<Degree, Vector> mixer(host::splat(scale));
      Vector* at = scratch_ + offset(band.panel, band.first);
      const i64 slot_vectors = layout().slot_vectors();
      auto diagonal = T::lane_numbers() + (band.panel * Multiplier::panel_columns - band.first) * parts;
      RJ_LOOP
      for (int row = band.first; row < band.end; ++row, diagonal -= parts) {
        RJ_UNROLL
        for (int v = 0; v < Vectors; ++v, ++at) {
          Vector entries[5];
          RJ_UNROLL
          for (int k = 0; k < mixer.powers; ++k) entries[k] = at[k * slot_vectors];
          mixer(entries, diagonal == -v * T::lanes ? Math<Vector>::all(1) : Vector{});
          RJ_UNROLL
          for (int t = 0; t < mixer.terms; ++t) at[t * slot_vectors] = entries[t];
        }
      }
      return 0;
    });
  }

  RJ_FN void square(bool /*active*/) {
    multiply({1 - result_, result_, result_, Product::stores}, 0);
    result_ = 1 - result_;
  }

 private:
  [[nodiscard]] RJ_FN int order() const { return Order == 0 ? given_order_ : Order; }
  [[nodiscard]] RJ_FN PanelLayout layout() const {
    return {order(), parts, sizeof(Float), host::vector_bytes, host::vector_registers, Vectors};
  }
  [[nodiscard]] RJ_FN Vector* slot(int index) const { return scratch_ + index * layout().slot_vectors(); }
  [[nodiscard]] RJ_FN i64 offset(i64 panel, int row) const { return (panel * order() + row) * Vectors; }
  [[nodiscard]] RJ_FN bool shared() const { return Order == 0 && arguments_.share != nullptr; }

  /// Returns the sum of `body`'s results, added in the same order on one thread or many.
  template <class Body>
  RJ_FN Float for_bands(const Body& body) const {
    const int panels = layout().panels();
    const int rows = Order == 0 ? layout().band_rows() : Order;
    Float sum = 0;
    if constexpr (Order == 0) {
      const auto piece = [&, results = reinterpret_cast<Float*>(slot(slot_count(sizeof(Float))))](i64 index) {
        const int first = static_cast<int>(index / panels) * rows;
        return results[index] = body({static_cast<int>(index % panels), first, lesser(first + rows, order())});
      };
      static constexpr Piece call = [](const void* context, i64 index)
                                        __attribute__((noinline)) { (*static_cast<decltype(piece)*>(context))(index); };
      const i64 pieces = layout().pieces();
      if (shared()) arguments_.share(pieces, call, &piece);
      RJ_LOOP
      for (i64 index = 0; index < pieces; ++index) {
        if (!shared()) call(&piece, index);
        sum += reinterpret_cast<Float*>(slot(slot_count(sizeof(Float))))[index];
      }
    } else {
      RJ_LOOP
      for (int panel = 0; panel < panels; ++panel) sum += body({panel, 0, rows});
    }
    return sum;
  }

  RJ_FN Float multiply(Product product, Float feed) {
    const Multiplier multiplier{
        slot(product.to), slot(product.left), slot(product.right), slot(outer), feed, product.mode, order()};
    Lookahead<Kind>* const lookahead = shared() ? nullptr : &lookahead_;
    return for_bands([&](Band band) RJ_LAMBDA { return multiplier.run(band, lookahead); });
  }

  /// Between a band and the caller's matrix. Returns the sum of squares of what it loads.
  template <bool Loads>
  RJ_FN Float move(const Operand& given, const Place<Kind>& given_place, Vector* matrix, Band band) const {
    const Operand operand = given;  // copies, which no store can change
    const Place<Kind> place = given_place;
    const int first_column = band.panel * Multiplier::panel_columns;
    const int columns = lesser(Multiplier::panel_columns, order() - first_column);
    Vector* at = matrix + offset(band.panel, band.first);
    Squares<Vector> squares;
    const auto move_rows = [&]<bool Steps>() RJ_LAMBDA {
      RJ_LOOP
      for (int row = band.first; row < band.end; ++row) {
        RJ_UNROLL
        for (int v = 0; v < Vectors; ++v, ++at) {
          move_vector<Loads, Steps>(operand, place, row, first_column + v * vector_columns,
                                    columns - v * vector_columns, *at);
          if constexpr (Loads) squares.add(v, *at);
        }
      }
    };
    operand.unit_step ? move_rows.template operator()<false>() : move_rows.template operator()<true>();
    return Loads ? Multiplier::total(squares.total()) : 0;
  }

  /// `columns` may be more than the vector has, or none.
  template <bool Loads, bool Steps>
  static RJ_FN void move_vector(const Operand& operand, const Place<Kind>& place, int row, int column, int columns,
                                Vector& vector) {
    const int count = lesser(columns, vector_columns) * Kind::plane_parts;
    const auto start = [&](int plane) RJ_LAMBDA { return Kind::at(operand, place.planes, row, column, plane); };
    const auto load = [&](int plane) RJ_LAMBDA {
      return !Steps ? T::load(start(plane), count) : T::load(start(plane), operand.planes[plane].column_stride, count);
    };
    const auto store = [&](int plane, Vector values) RJ_LAMBDA {
      !Steps ? T::store(start(plane), count, values)
             : T::store(start(plane), operand.planes[plane].column_stride, count, values);
    };
    if constexpr (Kind::planes == 1) {
      if constexpr (Loads) vector = load(0);
      if constexpr (!Loads) store(0, vector);
    } else if constexpr (Loads) {
      vector = host::shuffle(load(0), load(1), [](int j) { return j / 2 + j % 2 * T::lanes; });
    } else {
      store(0, host::shuffle(vector, vector, [](int j) { return 2 * j; }));
      store(1, host::shuffle(vector, vector, [](int j) { return 2 * j + 1; }));
    }
  }

  const HostArguments& arguments_;
  int given_order_;
  Vector* scratch_;
  i64 index_ = 0;
  int result_ = result;  ///< squarings go back and forth between the first two slots
  Lookahead<Kind> lookahead_;
};

template <class Stored, class Layout, class Compute, int Order, int Vectors>
struct Panels {
  using Arguments = HostArguments;

  static void run(const Arguments& arguments, i64 task, void* scratch) {
    PanelMatrices<Kind<Stored, Layout, Compute>, Order, Vectors> engine(arguments, scratch);
    const i64 end = lesser(arguments.batch.count, (task + 1) * arguments.task_matrices);
    RJ_LOOP
    for (i64 index = task * arguments.task_matrices; index < end; ++index) engine.run(index);
  }
};

}  // namespace rudajit::expm
