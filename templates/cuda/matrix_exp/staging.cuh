// Moves matrices between a caller's array and shared memory, with neighbouring threads at neighbouring addresses.
#pragma once

#include "common/matrix_exp/number.hpp"
#include "cuda/matrix_exp/arguments.hpp"
#include "cuda/ptx.cuh"

namespace rudajit::expm {

template <class Kind>
using EntryOf = Number<typename Kind::Float, Kind::parts>;

template <class Kind>
inline constexpr EntryType entry_type{sizeof(typename Kind::Float), Kind::parts};

/// Values that move in the widest accesses that their size allows.
template <class T, int Count>
struct alignas(sizeof(T) * Count < 16 ? sizeof(T) * Count : 16) Pack {
  T at[Count];
};

template <class Kind>
RJ_FN EntryOf<Kind> load_entry(const Operand& operand, const Place<Kind>& place, int row, int column) {
  EntryOf<Kind> entry;
  RJ_UNROLL
  for (int p = 0; p < Kind::parts; ++p) entry.part[p] = Kind::widen(*Kind::at(operand, place.planes, row, column, p));
  return entry;
}

template <class Kind>
RJ_FN void store_entry(const Operand& operand, const Place<Kind>& place, int row, int column, EntryOf<Kind> entry) {
  RJ_UNROLL
  for (int p = 0; p < Kind::parts; ++p) *Kind::at(operand, place.planes, row, column, p) = Kind::narrow(entry.part[p]);
}

/// `Threads` threads move `Matrices` matrices. With `Order` 0, there is one, of any order up to `Span`.
template <class Kind, int Order, int Span, int Threads, int Matrices, int RowPitch, int MatrixPitch>
struct Staging {
  using Entry = EntryOf<Kind>;

  const Batch& batch;
  i64 first;
  Entry* shared;
  int thread;

  /// Where the batch ends early, the other matrices are zeros.
  RJ_FN void load() const {
    if (!is_plain(batch.in)) {
      load_any();
      return;
    }
    // Many loads are in flight before the first is used.
    constexpr int burst = lesser(rounds, 16);
    RJ_UNROLL
    for (int done = 0; done < rounds; done += burst) {
      Stored stored[burst][Kind::planes] = {};
      for_accesses(done, lesser(rounds, done + burst), [&](int round, int from, int /*to*/) RJ_LAMBDA {
        RJ_UNROLL
        for (int p = 0; p < Kind::planes; ++p) stored[round - done][p] = *global(batch.in, p, from);
      });
      for_accesses(done, lesser(rounds, done + burst), [&](int round, int /*from*/, int to) RJ_LAMBDA {
        Entries entries;
        RJ_UNROLL
        for (int i = 0; i < width * Kind::parts; ++i) {
          entries.at[i / Kind::parts].part[i % Kind::parts] =
              Kind::widen(stored[round - done][i % Kind::planes].at[i / Kind::planes]);
        }
        *reinterpret_cast<Entries*>(shared + to) = entries;
      });
    }
  }

  RJ_FN void store() const {
    if (!is_plain(batch.out)) {
      for_entries([&](int matrix, int row, int column, const Entry& entry) RJ_LAMBDA {
        if (first + matrix >= batch.count) return;
        store_entry(batch.out, Place<Kind>(batch, batch.out, first + matrix), row, column, entry);
      });
      return;
    }
    for_accesses(0, rounds, [&](int /*round*/, int to, int from) RJ_LAMBDA {
      const Entries entries = *reinterpret_cast<const Entries*>(shared + from);
      Stored stored[Kind::planes];
      RJ_UNROLL
      for (int i = 0; i < width * Kind::parts; ++i) {
        stored[i % Kind::planes].at[i / Kind::planes] = Kind::narrow(entries.at[i / Kind::parts].part[i % Kind::parts]);
      }
      RJ_UNROLL
      for (int p = 0; p < Kind::planes; ++p) *global(batch.out, p, to) = stored[p];
    });
  }

 private:
  /// An access stays within a stretch of entries that are neighbours on both sides.
  static constexpr int stretch = RowPitch == Order ? Order * Order : Span;
  static constexpr int width = lesser(entry_type<Kind>.per_access(), stretch & -stretch);
  static constexpr int accesses = Matrices * Span * Span / width;
  static constexpr int rounds = divide_up(accesses, Threads);
  using Stored = Pack<typename Kind::Storage, width * Kind::plane_parts>;
  using Entries = Pack<Entry, width>;

  [[nodiscard]] RJ_FN int order() const { return Order == 0 ? batch.order : Order; }

  [[nodiscard]] RJ_FN bool is_plain(const Operand& operand) const {
    const u64 starts =
        reinterpret_cast<u64>(operand.planes[0].data) | reinterpret_cast<u64>(operand.planes[Kind::planes - 1].data);
    return operand.dense && starts % alignof(Stored) == 0 && first + Matrices <= batch.count &&
           (Order != 0 || batch.order % width == 0);
  }

  [[nodiscard]] RJ_FN Stored* global(const Operand& operand, int plane, int access) const {
    return reinterpret_cast<Stored*>(operand.planes[plane].data) + first * (order() * order() / width) + access;
  }

  /// Calls `body(round, access in the array, entry in shared memory)`.
  template <class Body>
  RJ_FN void for_accesses(int from, int end, const Body& body) const {
    RJ_UNROLL
    for (int round = from; round < end; ++round) {
      const u32 access = round * Threads + thread;
      if (accesses % Threads != 0 && round == rounds - 1 && access >= accesses) return;
      const u32 matrix = Matrices == 1 ? 0 : access / (Span * Span / width);
      const u32 within = access - matrix * (Span * Span / width);
      const int line = within / (stretch / width);
      const int column = within % (stretch / width) * width;
      const int entry = matrix * MatrixPitch + line * RowPitch + column;
      if constexpr (Order != 0) {
        body(round, access, entry);
      } else if (line < order() && column < order()) {
        body(round, line * (order() / width) + column / width, entry);
      }
    }
  }

  template <class Body>
  RJ_FN void for_entries(const Body& body) const {
    RJ_UNROLL_BY(4)
    for (u32 index = thread; index < Matrices * Span * Span; index += Threads) {
      const int matrix = Matrices == 1 ? 0 : index / (Span * Span);
      const int row = index / Span % Span;
      const int column = index % Span;
      if (row < order() && column < order()) {
        body(matrix, row, column, shared[matrix * MatrixPitch + row * RowPitch + column]);
      }
    }
  }

  RJ_FN void load_any() const {
    for_entries([&](int matrix, int row, int column, Entry& entry) RJ_LAMBDA {
      entry = first + matrix >= batch.count
                  ? Entry{}
                  : load_entry(batch.in, Place<Kind>(batch, batch.in, first + matrix), row, column);
    });
  }
};

}  // namespace rudajit::expm
