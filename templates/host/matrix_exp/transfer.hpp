// Vectors of the compute type from and to a caller's matrices, at any address.
#pragma once

#include "common/matrix_exp/number.hpp"
#include "host/matrix_exp/arguments.hpp"
#include "host/matrix_io.hpp"

namespace rudajit::expm {

template <class Kind>
struct Transfer {
  using Float = typename Kind::Float;
  using Storage = typename Kind::Storage;
  static constexpr int lanes = host::vector_bytes / sizeof(Float);
  using Real = host::Vector<Float>;
  using Stored = host::Vector<Storage, lanes>;

  static RJ_FN Real widen(Stored stored) {
    if constexpr (sizeof(Storage) == 2) {
      return host::convert<Real>(resized<lanes>(host::widen<typename Kind::Stored>(resized<host::lanes>(stored))));
    } else {
      return host::convert<Real>(stored);
    }
  }

  static RJ_FN Stored narrow(Real values) {
    if constexpr (sizeof(Storage) == 2) {
      const auto singles = host::convert<host::Vector<float, lanes>>(values);
      return resized<lanes>(host::narrow<typename Kind::Stored>(resized<host::lanes>(singles)));
    } else {
      return host::convert<Stored>(values);
    }
  }

  /// Touches only the first `count` values. The others read as zero.
  static RJ_FN Real load(const void* from, int count) {
    if (count >= lanes) return widen(host::load<Stored>(from));
    return widen(host::as<Stored>(__builtin_masked_load(first(count), static_cast<const Storage*>(from), Masked{})));
  }

  static RJ_FN void store(void* to, int count, Real values) {
    if (count >= lanes) {
      host::store(to, narrow(values));
    } else {
      __builtin_masked_store(first(count), host::as<Masked>(narrow(values)), static_cast<Storage*>(to));
    }
  }

  /// The same where the elements lie `stride` bytes apart. `count` may be more than a vector has, or none.
  __attribute__((noinline)) static Real load(const void* from, i64 stride, int count) {
    if (count <= 0) return Real{};
    const Real values = widen(host::load_strided<Stored, element_bytes>(from, stride, count / Kind::plane_parts));
    return lane_numbers() < count ? values : Real{};
  }

  __attribute__((noinline)) static void store(void* to, i64 stride, int count, Real values) {
    host::store_strided<Stored, element_bytes>(to, stride, narrow(values), count / Kind::plane_parts);
  }

  static RJ_FN auto lane_numbers() {
    using Bits = typename Math<Real>::Bits;
    return []<int... Index>(host::Indices<int, Index...>) { return Bits{Index...}; }(host::IndicesTo<lanes>{});
  }

 private:
  static constexpr int element_bytes = Kind::plane_parts * sizeof(Storage);
  using Masked = Storage __attribute__((ext_vector_type(lanes)));
  using Mask = bool __attribute__((ext_vector_type(lanes)));

  /// Its front, or itself twice.
  template <int Count, class V>
  static RJ_FN auto resized(V values) {
    return [&]<int... Index>(host::Indices<int, Index...>)
               RJ_LAMBDA { return __builtin_shufflevector(values, values, Index...); }(host::IndicesTo<Count>{});
  }

  static RJ_FN Mask first(int count) { return host::convert<Mask>(lane_numbers() < count); }
};

/// Brings a task's next input, and the place of its current output, to the cache while the products run.
template <class Kind>
class Lookahead {
 public:
  /// For `count` matrices from `first` on, in about `steps` steps.
  RJ_FN void aim(const Batch& batch, i64 first, i64 count, i64 steps) {
    const i64 next = lesser(first + count, batch.count - 1);
    const i64 bytes = count * batch.order * batch.order * Kind::plane_parts * i64{sizeof(typename Kind::Storage)};
    RJ_UNROLL
    for (int plane = 0; plane < Kind::planes; ++plane) {
      in_[plane] = batch.matrix(batch.in.planes[plane], next);
      out_[plane] = batch.matrix(batch.out.planes[plane], first);
    }
    done_ = 0;
    end_ = bytes <= most_bytes ? bytes : 0;
    stride_ = round_up(bytes / steps + 1, host::line_bytes);
  }

  RJ_FN void step() {
    RJ_LOOP
    for (const i64 end = lesser(end_, done_ + stride_); done_ < end; done_ += host::line_bytes) {
      RJ_UNROLL
      for (int plane = 0; plane < Kind::planes; ++plane) {
        __builtin_prefetch(in_[plane] + done_, 0, 2);
        __builtin_prefetch(out_[plane] + done_, 1, 2);
      }
    }
  }

 private:
  static constexpr i64 most_bytes = 128 << 10;  // larger ones would push the working matrices out of the cache

  const u8* in_[Kind::planes];
  const u8* out_[Kind::planes];
  i64 done_ = 0;
  i64 end_ = 0;
  i64 stride_ = 0;
};

}  // namespace rudajit::expm
